"""`sequantctl release`: give a taken issue back to the daemon."""

from typing import Annotated

from typer import Option

from sequantctl import arguments
from sequantctl.submission import submit
from sequantd import protocol as p


def release(
    issues: arguments.Issues,
    subject: Annotated[
        str, Option("--message", "-m", metavar="TEXT", help="Commit message for uncommitted changes.")
    ] = "",
    wait: arguments.Wait = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Hand a taken issue back to the daemon.

    Commits your uncommitted changes, then continues with the checks and the review.
    """
    request = p.ReleaseRequest(tuple(issues), arguments.cwd(), subject, protocol=p.PROTOCOL)
    submit(request, wait=wait, events="none", as_json=as_json)

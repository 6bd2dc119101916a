"""`sequantctl wait`: block until issues have finished or stopped."""

import time
from typing import Annotated

from typer import Option

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.wait import detach, report_outcomes, wait_for_issues
from sequantd import protocol as p
from sequantd.errors import UserError


def wait(
    issues: arguments.Issues,
    timeout: Annotated[
        int | None,
        Option(
            metavar="SECONDS",
            min=0,
            max=arguments.MAX_NUMBER,
            help="Stop waiting after this long, and exit 124.",
        ),
    ] = None,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Wait until issues finish or stop.

    Exits 1 unless every issue succeeded.
    """
    client = Client()
    started = time.monotonic()
    reply = client.ask(p.StatusRequest(tuple(issues), arguments.cwd(), protocol=p.PROTOCOL), p.IssuesReply)
    if timeout is not None:
        client.deadline = started + timeout
    try:
        report_outcomes(wait_for_issues(client, reply), as_json)
    except TimeoutError:
        remedy = "The work continues; see `sequantctl status`."
        raise UserError(f"not finished after {timeout} seconds", remedy, "timeout") from None
    except KeyboardInterrupt:
        raise detach() from None

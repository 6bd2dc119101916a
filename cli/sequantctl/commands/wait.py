import time
from typing import Annotated

from typer import Option

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.wait import conclude, detach, settle
from sequantd import protocol as p
from sequantd.errors import UserError


def wait(
    issues: arguments.Issues,
    timeout: Annotated[
        int | None,
        Option(
            metavar="SECONDS",
            parser=arguments.whole_number("--timeout", "seconds", least=0),
            help="Give up with exit code 124.",
        ),
    ] = None,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Block until each issue has settled. Exits 1 unless all succeeded."""
    client, started = Client(), time.monotonic()
    reply = client.ask(p.StatusRequest(tuple(issues), arguments.here(), protocol=p.PROTOCOL), p.IssuesReply)
    client.deadline = None if timeout is None else started + timeout
    try:
        conclude(settle(client, reply), as_json)
    except TimeoutError:
        remedy = "The work goes on; see `sequantctl status`."
        raise UserError(f"not settled after {timeout} seconds", remedy, "timeout") from None
    except KeyboardInterrupt:
        raise detach() from None

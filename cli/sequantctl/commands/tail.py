"""`sequantctl tail`: show and follow the log's events."""

import contextlib
import math
import sys
from typing import Annotated

from typer import Option

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import print_json
from sequantctl.render.events import print_event
from sequantd import protocol as p

MAX_SEQ = 2**62


def tail(
    issues: arguments.AnyIssues = None,
    last: Annotated[
        int,
        Option("-n", metavar="N", min=0, max=arguments.MAX_NUMBER, help="Start with the last N events. Default: 20."),
    ] = 20,
    after: Annotated[
        int | None, Option(metavar="SEQ", min=0, max=MAX_SEQ, help="Start after the event with this sequence number.")
    ] = None,
    types: Annotated[
        list[str] | None, Option("--type", metavar="TYPE", help="Only events of this type. Can be repeated.")
    ] = None,
    follow: Annotated[bool, Option(help="Keep showing new events. Default: on.")] = True,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Show events as they happen."""
    wanted = arguments.split_list(",".join(types or ()))
    request = p.TailRequest(
        tuple(issues or ()), arguments.cwd(), last=last, after=after, types=wanted, follow=follow, protocol=p.PROTOCOL
    )
    with contextlib.suppress(KeyboardInterrupt):
        for event in Client().events(request, restart_seconds=math.inf):
            if as_json:
                print_json(event)
            else:
                print_event(event, sys.stdout)

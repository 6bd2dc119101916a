import contextlib
import math
import sys
from typing import Annotated

from typer import Option

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import show_json
from sequantctl.render.events import print_event
from sequantd import protocol as p

COUNT = arguments.whole_number("-n", "the number of events", least=0)
SEQ = arguments.whole_number("--after", "an event's seq", least=0, most=2**62)


def tail(
    issues: arguments.AnyIssues = None,
    last: Annotated[int, Option("-n", metavar="N", parser=COUNT, help="Start with the last N events.")] = 20,
    after: Annotated[int | None, Option(metavar="SEQ", parser=SEQ, help="Start after this event instead.")] = None,
    types: Annotated[list[str] | None, Option("--type", metavar="T", help="Only these types of event.")] = None,
    follow: Annotated[bool, Option(help="Go on with new events, across restarts of the daemon.")] = True,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Show the latest events, then follow."""
    wanted = tuple(name for given in types or () for name in given.replace(",", " ").split())
    request = p.TailRequest(tuple(issues or ()), arguments.here(), last, after, wanted, follow, protocol=p.PROTOCOL)
    with contextlib.suppress(KeyboardInterrupt):
        for event in Client().events(request, patience=math.inf):
            if as_json:
                show_json(event)
            else:
                print_event(event, sys.stdout)

import contextlib
import math
from collections.abc import Iterator
from typing import Annotated

from typer import Option

from sequantctl import arguments
from sequantctl.connection import Client, NoDaemon
from sequantctl.render.console import say, show
from sequantctl.render.daemon import obstacles, sign_in, usage
from sequantctl.render.status import print_details, print_json
from sequantd import protocol as p


def status(
    issues: arguments.AnyIssues = None,
    everything: Annotated[bool, Option("--all", help="List every issue, however long ago it was merged.")] = False,
    watch: Annotated[bool, Option("--watch", help="Show it again whenever it changes.")] = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Show where each issue stands and what to do next. Given issues are shown in detail."""
    request = p.StatusRequest(tuple(issues or ()), arguments.here(), everything, protocol=p.PROTOCOL)
    with contextlib.suppress(KeyboardInterrupt):
        for reply in _replies(request, watch):
            if as_json:
                print_json(reply)
            else:
                _print(reply, detailed=bool(issues), everything=everything, redraw=watch)


def _replies(request: p.StatusRequest, watch: bool) -> Iterator[p.IssuesReply]:
    client = Client()
    yield (shown := client.ask(request, p.IssuesReply))
    if not watch:
        return
    follow = p.TailRequest(request.issues, request.cwd, after=shown.seq, follow=True, protocol=p.PROTOCOL)
    seen = shown.seq
    for event in client.events(follow, patience=math.inf):
        if event.seq > seen:
            with contextlib.suppress(NoDaemon):  # the next event, after the restart, makes up for it
                reply = client.ask(request, p.IssuesReply)
                seen = reply.seq
                if (reply.issues, reply.daemon) != (shown.issues, shown.daemon):
                    yield (shown := reply)


def _print(reply: p.IssuesReply, *, detailed: bool, everything: bool, redraw: bool) -> None:
    from sequantctl.render.table import console, table

    terminal = console()
    if redraw:
        terminal.clear()
    if detailed:
        for view in reply.issues:
            print_details(view)
    elif reply.issues:
        terminal.print(table(reply.issues, terminal.width, everything=everything))
    elif not reply.hidden:
        say("No issues yet. Queue one with `sequantctl enqueue 123`.")
    if reply.hidden:
        say(f"note: {reply.hidden} merged or abandoned earlier; sequantctl status --all")
    for note in (*reply.daemon.poll_faults, *obstacles(reply.daemon)):
        say(f"note: {note}")
    show(f"\n{sign_in(reply.daemon)} {usage(reply.daemon)}")

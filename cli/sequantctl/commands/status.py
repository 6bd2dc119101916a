import contextlib
import math
import shutil
import sys
from collections.abc import Iterator
from typing import Annotated

from msgspec.structs import replace
from typer import Option

from sequantctl import arguments
from sequantctl.connection import STOPPED, Client, NoDaemon, OnOutage, say_if_lost
from sequantctl.render import daemon
from sequantctl.render.board import ROWS, board, board_within, names_of, one_liner, tally
from sequantctl.render.console import draw, is_terminal, paint, say, show
from sequantctl.render.layout import width_of, wrap
from sequantctl.render.status import details, print_json
from sequantd import protocol as p

NOTHING_YET = "No issues yet. Queue one with `sequantctl enqueue 123`."


def status(
    issues: arguments.AnyIssues = None,
    everything: Annotated[bool, Option("--all", help="List every issue, however long ago it was merged.")] = False,
    watch: Annotated[bool, Option("--watch", help="Redraw it as it changes; in a pipe, a line a change.")] = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Show where each issue stands and what to do next. Given issues are shown in detail."""
    request = p.StatusRequest(tuple(issues or ()), arguments.here(), everything, protocol=p.PROTOCOL)
    if not (as_json or (watch and not is_terminal(sys.stdout))):
        request = replace(request, each=max(shutil.get_terminal_size().lines, ROWS))
    first = Client().ask(request, p.IssuesReply)
    changes = _changes(request, first) if watch else iter(())
    with contextlib.suppress(KeyboardInterrupt):
        if as_json:
            print_json(first)
            for reply in changes:
                print_json(reply)
        elif watch and is_terminal(sys.stdout):
            _redraw(request, first)
        else:
            _print(first, detailed=bool(issues), everything=everything)
            _print_changes(first, changes)


def _changes(request: p.StatusRequest, shown: p.IssuesReply, outage: OnOutage = say_if_lost) -> Iterator[p.IssuesReply]:
    client, seen = Client(), shown.seq
    request = replace(request, issues=tuple(view.ref for view in shown.issues if request.issues))
    for event in client.events(p.TailRequest(after=seen, follow=True, protocol=p.PROTOCOL), math.inf, outage):
        if event.seq > seen:
            with contextlib.suppress(NoDaemon):  # the next event, after the restart, makes up for it
                reply = client.ask(request, p.IssuesReply)
                seen = reply.seq
                if replace(reply, seq=shown.seq) != shown:
                    yield (shown := reply)


def _print(reply: p.IssuesReply, *, detailed: bool, everything: bool) -> None:
    if detailed:
        draw(_details(reply))
    elif reply.issues and is_terminal(sys.stdout) and not everything:  # or what matters most would scroll away
        height = shutil.get_terminal_size().lines - len(_notes(reply, width_of()) + _footer(reply, detailed)) - 2
        draw(board_within(reply.issues, width_of(), height, sys.stdout, sum(reply.unsent.values())))
    elif reply.issues:
        draw(board(reply.issues, width_of(), None if everything else ROWS, sum(reply.unsent.values())))
    elif not reply.hidden:
        say(NOTHING_YET)
    draw(_notes(reply, width_of(sys.stderr)), sys.stderr)
    draw(_footer(reply, detailed))


def _print_changes(shown: p.IssuesReply, changes: Iterator[p.IssuesReply]) -> None:
    for reply in changes:
        names, before = names_of(reply.issues), {view.ref: one_liner(view, "") for view in shown.issues}
        for view in reply.issues:
            if one_liner(view, "") != before.get(view.ref):
                show(one_liner(view, names[view.ref]))
        for note in daemon.notes(reply.daemon):
            if note not in daemon.notes(shown.daemon):
                say(f"note: {note}")
        shown = reply


def _redraw(request: p.StatusRequest, reply: p.IssuesReply) -> None:
    from sequantctl.render.live import redrawn

    lost = False

    def lines(height: int) -> list[str]:
        if lost:
            return [paint(STOPPED, "red")]
        below = [*_notes(reply, width_of()), *_footer(reply, bool(request.issues))]
        whole = (_details(reply) if request.issues else []) if reply.issues else [NOTHING_YET]
        if whole and len(whole + below) <= height:
            return whole + below
        return (
            board_within(reply.issues, width_of(), height - len(below), sys.stdout, sum(reply.unsent.values())) + below
        )

    def outage(began: bool) -> None:
        nonlocal lost
        lost = began

    with redrawn(lines, sys.stdout, transient=False) as update:
        for reply in _changes(request, reply, outage):  # noqa: B007, B020 (`lines` reads it)
            update()


def _details(reply: p.IssuesReply) -> list[str]:
    return [line for view in reply.issues for line in ("", *details(view))][1:]


def _notes(reply: p.IssuesReply, width: int) -> list[str]:
    hidden = [f"{reply.hidden} merged or abandoned earlier; sequantctl status --all"] if reply.hidden else []
    return [line for note in (*hidden, *daemon.notes(reply.daemon)) for line in wrap(f"note: {note}", width)]


def _footer(reply: p.IssuesReply, detailed: bool) -> list[str]:
    counts = wrap(f"{tally(reply.issues, reply.unsent)}.", width_of()) if reply.issues and not detailed else []
    account = wrap(f"{daemon.usage(reply.daemon)} {daemon.sign_in(reply.daemon)}", width_of())
    return ["", *(paint(line, "bold") for line in counts), *(paint(line, "dim") for line in account)]

"""`sequantctl status`: show the issues, once or as they change."""

import contextlib
import math
import shutil
import sys
from collections.abc import Iterator
from typing import Annotated

from msgspec.structs import replace
from typer import Option

from sequantctl import arguments
from sequantctl.connection import STOPPED, Client, NoDaemon, OnOutage, report_outage
from sequantctl.render import daemon
from sequantctl.render.board import DEFAULT_ROWS, board, board_within, display_names, group_counts, summary_line
from sequantctl.render.console import draw, is_terminal, print_stderr, print_stdout, styled
from sequantctl.render.layout import GAP, width_of, wrap
from sequantctl.render.status import details, print_issues_json
from sequantd import protocol as p

NOTHING_YET = "No issues yet. Queue one with `sequantctl enqueue 123`."


def status(
    issues: arguments.AnyIssues = None,
    everything: Annotated[bool, Option("--all", help="List every issue, including those closed long ago.")] = False,
    watch: Annotated[bool, Option("--watch", help="Keep the status up to date on screen.")] = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Show each issue's status, and what to do next.

    Name an issue to see its criteria, checks, findings and error.
    """
    request = p.StatusRequest(tuple(issues or ()), arguments.cwd(), all=everything, protocol=p.PROTOCOL)
    prints_every_change = watch and not is_terminal(sys.stdout)
    if not as_json and not prints_every_change:  # then a screenful of each status is enough
        request = replace(request, each=max(shutil.get_terminal_size().lines, DEFAULT_ROWS))
    reply = Client().ask(request, p.IssuesReply)
    with contextlib.suppress(KeyboardInterrupt):
        if as_json:
            print_issues_json(reply)
            if watch:
                for changed in _changes(request, reply):
                    print_issues_json(changed)
        elif watch and is_terminal(sys.stdout):
            _watch_in_place(request, reply)
        else:
            _print_status(reply, detailed=bool(issues), everything=everything)
            if watch:
                _print_changes(request, reply)


def _changes(
    request: p.StatusRequest, shown: p.IssuesReply, on_outage: OnOutage = report_outage
) -> Iterator[p.IssuesReply]:
    """Ask again after each event, and yield the replies that differ from the one before."""
    client = Client()
    if request.issues:
        request = replace(request, issues=tuple(view.ref for view in shown.issues))
    last_seq = shown.seq
    tail = p.TailRequest(after=last_seq, follow=True, protocol=p.PROTOCOL)
    for event in client.events(tail, math.inf, on_outage):
        if event.seq <= last_seq:
            continue
        try:
            reply = client.ask(request, p.IssuesReply)
        except NoDaemon:
            continue  # the next event, after the restart, makes up for it
        last_seq = reply.seq
        if replace(reply, seq=shown.seq) != shown:
            shown = reply
            yield reply


def _print_status(reply: p.IssuesReply, *, detailed: bool, everything: bool) -> None:
    footer = _footer(reply, detailed)
    if detailed:
        draw(_details(reply))
    elif not reply.issues:
        if not reply.hidden:
            print_stderr(NOTHING_YET)
    elif everything:
        draw(board(reply.issues, width_of(), None, _unsent(reply)))
    elif is_terminal(sys.stdout):  # fit the screen, or the top rows, which matter most, would scroll away
        height = shutil.get_terminal_size().lines - len(_notes(reply, width_of())) - len(footer) - 2
        draw(board_within(reply.issues, width_of(), height, sys.stdout, _unsent(reply)))
    else:
        draw(board(reply.issues, width_of(), DEFAULT_ROWS, _unsent(reply)))
    draw(_notes(reply, width_of(sys.stderr)), sys.stderr)
    draw(footer)


def _print_changes(request: p.StatusRequest, shown: p.IssuesReply) -> None:
    """Print a line whenever an issue changes, or the daemon has a new note."""
    for reply in _changes(request, shown):
        names = display_names(reply.issues)
        before = {view.ref: summary_line(view) for view in shown.issues}
        for view in reply.issues:
            line = summary_line(view)
            if line != before.get(view.ref):
                print_stdout(f"{names[view.ref]}{GAP}{line}")
        for note in daemon.notes(reply.daemon):
            if note not in daemon.notes(shown.daemon):
                print_stderr(f"note: {note}")
        shown = reply


def _watch_in_place(request: p.StatusRequest, reply: p.IssuesReply) -> None:
    from sequantctl.render.live import live_display  # rich's console is slow to import

    daemon_is_down = False

    def lines(height: int) -> list[str]:
        if daemon_is_down:
            return [styled(STOPPED, "red")]
        return _screen(reply, height, detailed=bool(request.issues))

    def on_outage(is_down: bool) -> None:
        nonlocal daemon_is_down
        daemon_is_down = is_down

    with live_display(lines, sys.stdout, transient=False) as live:
        for changed in _changes(request, reply, on_outage):
            reply = changed
            live.refresh()


def _screen(reply: p.IssuesReply, height: int, *, detailed: bool) -> list[str]:
    """Return what `--watch` shows. Details that do not fit give way to the board."""
    below = _notes(reply, width_of()) + _footer(reply, detailed)
    room = height - len(below)
    if not reply.issues and room > 0:
        return [NOTHING_YET, *below]
    if detailed:
        lines = _details(reply)
        if len(lines) <= room:
            return lines + below
    return board_within(reply.issues, width_of(), room, sys.stdout, _unsent(reply)) + below


def _unsent(reply: p.IssuesReply) -> int:
    return sum(reply.unsent.values())


def _details(reply: p.IssuesReply) -> list[str]:
    lines: list[str] = []
    for view in reply.issues:
        if lines:
            lines.append("")
        lines += details(view)
    return lines


def _notes(reply: p.IssuesReply, width: int) -> list[str]:
    notes = daemon.notes(reply.daemon)
    if reply.hidden:
        notes.insert(0, f"{reply.hidden} merged or abandoned earlier; sequantctl status --all")
    return [line for note in notes for line in wrap(f"note: {note}", width)]


def _footer(reply: p.IssuesReply, detailed: bool) -> list[str]:
    lines = [""]
    if reply.issues and not detailed:
        counts = f"{group_counts(reply.issues, reply.unsent)}."
        lines += [styled(line, "bold") for line in wrap(counts, width_of())]
    usage = f"{daemon.usage(reply.daemon)} {daemon.sign_in(reply.daemon)}"
    return lines + [styled(line, "dim") for line in wrap(usage, width_of())]

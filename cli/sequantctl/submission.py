"""What the commands that start runs share: send the request, report it, and perhaps wait for the runs."""

import os
import sys
from typing import Literal

from sequantctl import lifecycle
from sequantctl.connection import Client
from sequantctl.render import orchestrator
from sequantctl.render.board import board_within
from sequantctl.render.console import is_terminal, print_notes, print_stderr, print_stdout
from sequantctl.render.daemon import obstacles, sign_in, uses_claudes_sign_in
from sequantctl.render.events import BOOKKEEPING, event_line, print_event
from sequantctl.render.layout import width_of
from sequantctl.render.status import print_dry_run, print_issues_json, title_and_dependencies
from sequantctl.wait import detach, fetch_status, report_outcomes, wait_for_issues
from sequantd import protocol as p

RunRequest = p.EnqueueRequest | p.RetryRequest | p.ReadyRequest | p.ApproveRequest | p.ReleaseRequest | p.AdoptRequest
EventsShown = Literal["none", "main", "all"]  # "main" leaves out the bookkeeping


def events_to_show(default: EventsShown, *, verbose: bool, quiet: bool) -> EventsShown:
    if quiet:
        return "none"
    if verbose:
        return "all"
    return default


def submit(request: RunRequest, *, wait: bool, events: EventsShown, as_json: bool) -> None:
    """Start runs, and print which were queued. With `wait`, also follow them and print how they ended."""
    reply = send(request)
    dry_run = isinstance(request, p.EnqueueRequest) and request.dry_run
    if not as_json:
        for view in _changed(reply):
            verb = "approved and queued" if isinstance(request, p.ApproveRequest) else "queued"
            queued = f"{view.ref.short_name} {verb}: {title_and_dependencies(view)}"
            if dry_run:
                print_dry_run(view)
            elif wait:
                print_stderr(queued)  # stdout is for the outcomes
            else:
                print_stdout(queued)
    if wait and not dry_run:
        report_outcomes(follow(reply, events), as_json)
    elif as_json:
        print_issues_json(reply)


def send(request: RunRequest) -> p.IssuesReply:
    """Send the request, starting the daemon if need be, and print the daemon's notes."""
    reply = lifecycle.started_client().ask(request, p.IssuesReply)
    print_notes((*reply.notes, *obstacles(reply.daemon)))
    if any(map(_uses_sign_in, _changed(reply))):
        print_stderr(sign_in(reply.daemon))
    return reply


def _changed(reply: p.IssuesReply) -> list[p.IssueView]:
    return [view for view in reply.issues if view.ref in reply.changed]


def _uses_sign_in(view: p.IssueView) -> bool:
    return any(map(uses_claudes_sign_in, (view.agent, *view.phase_agents.values(), view.fallback_agent or "")))


def follow(reply: p.IssuesReply, events: EventsShown) -> p.IssuesReply:
    """Show events on stderr until the issues have finished or stopped, and return their final status."""
    has_orchestrator = bool(os.environ.get("SEQUANT_ORCHESTRATOR"))

    def on_event(event: p.EventView) -> None:
        if has_orchestrator:
            orchestrator.print_progress(event)
        if events == "all" or (events == "main" and event.type not in BOOKKEEPING):
            print_event(event, sys.stderr)

    if has_orchestrator:
        orchestrator.print_run_id()
    try:
        if events != "none" and is_terminal(sys.stderr) and not has_orchestrator:
            return _follow_in_place(reply, events)
        return wait_for_issues(Client(), reply, on_event)
    except KeyboardInterrupt:
        raise detach() from None


def _follow_in_place(reply: p.IssuesReply, events: EventsShown) -> p.IssuesReply:
    """Show a live board of the issues, with their events scrolling by above it."""
    from sequantctl.render.live import live_display, print_above  # rich's console is slow to import

    client = Client()
    stream = sys.stderr  # taken now, since the display replaces sys.stderr with a proxy

    def lines(height: int) -> list[str]:
        return ["", *board_within(reply.issues, width_of(stream), height // 2, stream)]

    def on_event(event: p.EventView) -> None:
        nonlocal reply
        if event.seq > reply.seq:
            reply = fetch_status(client, tuple(view.ref for view in reply.issues))
        is_main = event.type not in BOOKKEEPING and event.type != "progress"  # the board shows progress
        if events == "all" or is_main:
            print_above(live, event_line(event, stream))
        live.refresh()

    with live_display(lines, stream, transient=True) as live:
        return wait_for_issues(client, reply, on_event)

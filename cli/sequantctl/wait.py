"""Waiting until issues have finished, or have stopped for the user."""

import time
from collections.abc import Callable

import typer

from sequantctl.connection import RECONNECT_SECONDS, Client, NoDaemon
from sequantctl.render.console import print_stderr
from sequantctl.render.status import print_issues_json, print_outcomes
from sequantd import protocol as p
from sequantd.model.refs import IssueRef
from sequantd.model.statuses import LIVE, SUCCESSFUL

RESTART_SECONDS = 60


def wait_for_issues(
    client: Client, reply: p.IssuesReply, on_event: Callable[[p.EventView], None] = lambda _: None
) -> p.IssuesReply:
    """Follow the issues of a reply until none will go on by itself, and return their final status."""
    refs = tuple(view.ref for view in reply.issues)
    live = {view.ref for view in reply.issues if will_continue(view)}
    if not live:
        return reply
    request = p.TailRequest(protocol=p.PROTOCOL, issues=refs, after=reply.seq, follow=True)
    for event in client.events(request, RESTART_SECONDS):
        on_event(event)
        _update_live(live, event)
        # A forced run follows the cancelled one at once, so only the daemon knows that it is over.
        if not live:
            reply = fetch_status(client, refs)
            if not any(map(will_continue, reply.issues)):
                break
    return reply


def _update_live(live: set[IssueRef], event: p.EventView) -> None:
    """Add the event's issue to those that will continue, or remove it, if the event says which."""
    if event.ref is None:
        return
    if event.type == "issue_status_changed":
        continues = event.data["to"] in LIVE
    elif event.type in ("wait_started", "wait_ended"):
        continues = not event.data.get("behind")
    else:
        return
    if continues:
        live.add(event.ref)
    else:
        live.discard(event.ref)


def will_continue(view: p.IssueView) -> bool:
    """Return whether an issue will go on by itself. One that waits behind a stopped issue will not."""
    return view.status in LIVE and not (view.wait and view.wait.behind)


def report_outcomes(reply: p.IssuesReply, as_json: bool) -> None:
    """Print how the runs ended, and exit 1 unless all succeeded."""
    if as_json:
        print_issues_json(reply)
    else:
        print_outcomes(reply)
    if any(view.status not in SUCCESSFUL for view in reply.issues):
        raise typer.Exit(1)


def detach() -> typer.Exit:
    """Say that Ctrl-C has not stopped the work, and return the exit to raise."""
    print_stderr("Detached; the work continues. Follow it with `sequantctl tail`.")
    return typer.Exit(130)


def fetch_status(client: Client, refs: tuple[str, ...]) -> p.IssuesReply:
    """Ask for the issues' status, and wait for a daemon that is restarting."""
    deadline = time.monotonic() + RESTART_SECONDS
    while True:
        try:
            return client.ask(p.StatusRequest(protocol=p.PROTOCOL, issues=refs), p.IssuesReply)
        except NoDaemon:
            if time.monotonic() > deadline:
                raise
            time.sleep(RECONNECT_SECONDS)

"""Waiting for issues to settle."""

import time
from collections.abc import Callable

import typer

from sequantctl.connection import RECONNECT_SECONDS, Client, NoDaemon
from sequantctl.render.console import say
from sequantctl.render.status import print_json, print_outcomes
from sequantd import protocol as p
from sequantd.model.events import LIVE, SUCCESSFUL

RESTART_SECONDS = 60


def settle(
    client: Client, reply: p.IssuesReply, on_event: Callable[[p.EventView], None] = lambda _: None
) -> p.IssuesReply:
    """Follow the issues of a reply until none will go on by itself, and return how they then stand."""
    refs = tuple(view.ref for view in reply.issues)
    live = {view.ref for view in reply.issues if goes_on(view)}
    if not live:
        return reply
    request = p.TailRequest(protocol=p.PROTOCOL, issues=refs, after=reply.seq, follow=True)
    for event in client.events(request, patience=RESTART_SECONDS):
        on_event(event)
        if event.ref and event.type == "issue_status_changed":
            (live.add if event.data["to"] in LIVE else live.discard)(event.ref)
        if event.ref and event.type in ("wait_started", "wait_ended"):
            (live.discard if event.data.get("behind") else live.add)(event.ref)
        # A forced run follows the cancelled one at once, so only the daemon knows that it is over.
        if not live:
            reply = status_of(client, refs)
            if not any(map(goes_on, reply.issues)):
                break
    return reply


def goes_on(view: p.IssueView) -> bool:
    return view.status in LIVE and not (view.wait and view.wait.behind)


def conclude(reply: p.IssuesReply, as_json: bool) -> None:
    (print_json if as_json else print_outcomes)(reply)
    if any(view.status not in SUCCESSFUL for view in reply.issues):
        raise typer.Exit(1)


def detach() -> typer.Exit:
    say("Detached; the work goes on. Follow it with `sequantctl tail`.")
    return typer.Exit(130)


def status_of(client: Client, refs: tuple[str, ...]) -> p.IssuesReply:
    give_up = time.monotonic() + RESTART_SECONDS
    while True:
        try:
            return client.ask(p.StatusRequest(protocol=p.PROTOCOL, issues=refs), p.IssuesReply)
        except NoDaemon:
            if time.monotonic() > give_up:
                raise
            time.sleep(RECONNECT_SECONDS)

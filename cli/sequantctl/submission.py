"""What the commands that start work share: open runs, say so, and perhaps wait for them."""

import os
import sys
from typing import Literal

from sequantctl import lifecycle
from sequantctl.connection import Client
from sequantctl.render import orchestrator
from sequantctl.render.board import board_within
from sequantctl.render.console import is_terminal, say, say_notes, show
from sequantctl.render.daemon import obstacles, sign_in
from sequantctl.render.events import BOOKKEEPING, line, print_event
from sequantctl.render.layout import width_of
from sequantctl.render.status import after, print_json, print_plan
from sequantctl.wait import conclude, detach, settle, status_of
from sequantd import protocol as p
from sequantd.model.options import CLAUDE
from sequantd.text import one_line

Opening = p.EnqueueRequest | p.RetryRequest | p.ReadyRequest | p.ApproveRequest | p.ReleaseRequest
Shown = Literal["none", "telling", "all"]


def submit(request: Opening, *, wait: bool, events: Shown, as_json: bool) -> None:
    reply, dry_run = send(request), isinstance(request, p.EnqueueRequest) and request.dry_run
    for view in reply.issues:
        if view.ref in reply.changed and not as_json:
            if dry_run:
                print_plan(view)
            else:
                (say if wait else show)(f"{view.ref.short_name} queued: {one_line(view.title)}{after(view)}")
    if wait and not dry_run:
        conclude(follow(reply, events), as_json)
    elif as_json:
        print_json(reply)


def send(request: Opening) -> p.IssuesReply:
    client = lifecycle.running()
    reply = client.ask(request, p.IssuesReply)
    say_notes((*reply.notes, *obstacles(reply.daemon)))
    if any(view.ref in reply.changed and view.agent == CLAUDE for view in reply.issues):
        say(sign_in(reply.daemon))
    return reply


def follow(reply: p.IssuesReply, events: Shown) -> p.IssuesReply:
    def on_event(event: p.EventView) -> None:
        if driven:
            orchestrator.progress(event)
        if events == "all" or (events == "telling" and event.type not in BOOKKEEPING):
            print_event(event, sys.stderr)

    if driven := bool(os.environ.get("SEQUANT_ORCHESTRATOR")):
        orchestrator.begin()
    try:
        if events != "none" and is_terminal(sys.stderr) and not driven:
            return _follow_in_place(reply, events)
        return settle(Client(), reply, on_event)
    except KeyboardInterrupt:
        raise detach() from None


def _follow_in_place(reply: p.IssuesReply, events: Shown) -> p.IssuesReply:
    """What has happened scrolls by above the board, which shows what is happening."""
    from sequantctl.render.live import redrawn

    def lines(height: int) -> list[str]:
        return ["", *board_within(reply.issues, width_of(stream), height // 2, stream)]

    def on_event(event: p.EventView) -> None:
        nonlocal reply
        if event.seq > reply.seq:
            reply = status_of(client, tuple(view.ref for view in reply.issues))
        kept = events == "all" or event.type not in (*BOOKKEEPING, "progress")
        update(*[line(event, stream)] * kept)

    client, stream = Client(), sys.stderr
    with redrawn(lines, stream, transient=True) as update:
        return settle(client, reply, on_event)

"""What the commands that start work share: open runs, say so, and perhaps wait for them."""

import sys
from typing import Literal

from sequantctl import lifecycle
from sequantctl.connection import Client
from sequantctl.render.console import say, show
from sequantctl.render.daemon import obstacles, sign_in
from sequantctl.render.events import BOOKKEEPING, print_event
from sequantctl.render.status import print_json, print_plan
from sequantctl.settling import conclude, detach, settle
from sequantd import protocol as p
from sequantd.text import one_line
from sequantd.workflow.names import short_name


def submit(
    request: p.EnqueueRequest | p.RetryRequest | p.ApproveRequest | p.ReleaseRequest,
    *,
    wait: bool,
    events: Literal["none", "telling", "all"],
    as_json: bool,
) -> None:
    def on_event(event: p.EventView) -> None:
        if events == "all" or (events == "telling" and event.type not in BOOKKEEPING):
            print_event(event, sys.stderr)

    client = Client()
    lifecycle.ensure_running(client)
    reply = client.ask(request, p.IssuesReply)
    for note in (*reply.notes, *obstacles(reply.daemon)):
        say(f"note: {note}")
    if reply.changed:
        say(sign_in(reply.daemon))
    dry_run = isinstance(request, p.EnqueueRequest) and request.dry_run
    for view in reply.issues:
        if view.ref in reply.changed and not as_json:
            if dry_run:
                print_plan(view)
            else:
                (say if wait else show)(f"{short_name(view.ref)} queued: {one_line(view.title)}")
    if wait and not dry_run:
        try:
            conclude(settle(client, reply, on_event), as_json)
        except KeyboardInterrupt:
            raise detach() from None
    elif as_json:
        print_json(reply)

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import show, show_json
from sequantd import protocol as p


def rebuild(as_json: arguments.Json = False) -> None:
    """Recompute every derived table from the log's events."""
    reply = Client().ask(p.RebuildRequest(protocol=p.PROTOCOL), p.RebuiltReply)
    if as_json:
        show_json({"events": reply.events, "issues": reply.issues})
    else:
        show(f"Rebuilt the projections of {reply.issues} issues from {reply.events} events.")

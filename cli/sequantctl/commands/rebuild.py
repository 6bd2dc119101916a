"""`sequantctl rebuild`: recompute the projections from the log."""

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import print_json, print_stdout
from sequantd import protocol as p


def rebuild(as_json: arguments.Json = False) -> None:
    """Rebuild the status tables from the event log."""
    reply = Client().ask(p.RebuildRequest(protocol=p.PROTOCOL), p.RebuiltReply)
    if as_json:
        print_json({"events": reply.events, "issues": reply.issues})
    else:
        print_stdout(f"Rebuilt the projections of {reply.issues} issues from {reply.events} events.")

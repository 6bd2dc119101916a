from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import show
from sequantctl.render.status import print_json
from sequantd import protocol as p


def pause(as_json: arguments.Json = False) -> None:
    """Let running phases finish, and start no more. It lasts across restarts, until `resume`."""
    reply = Client().ask(p.PauseRequest(protocol=p.PROTOCOL), p.IssuesReply)
    if as_json:
        print_json(reply)
        return
    working = ", ".join(view.ref.short_name for view in reply.issues)
    show(f"Paused. Going on up to the next phase: {working}." if working else "Paused.")

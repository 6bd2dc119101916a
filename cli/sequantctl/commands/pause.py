"""`sequantctl pause`: stop the queue from starting phases."""

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import print_stdout
from sequantctl.render.status import print_issues_json
from sequantd import protocol as p


def pause(as_json: arguments.Json = False) -> None:
    """Pause the queue.

    Running phases finish, and no new ones start until `resume`. The pause survives a restart.
    """
    reply = Client().ask(p.PauseRequest(protocol=p.PROTOCOL), p.IssuesReply)
    if as_json:
        print_issues_json(reply)
        return
    working = ", ".join(view.ref.short_name for view in reply.issues)
    if working:
        print_stdout(f"Paused. These finish their current phase first: {working}.")
    else:
        print_stdout("Paused.")

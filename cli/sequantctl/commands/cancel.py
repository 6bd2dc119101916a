from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import say_notes, shorten, show
from sequantctl.render.issue_status import words
from sequantctl.render.status import print_json
from sequantd import protocol as p


def cancel(issues: arguments.Issues, as_json: arguments.Json = False, directory: arguments.Directory = None) -> None:
    """Stop the agent and keep its work. Also spelled `abort`."""
    reply = Client().ask(p.CancelRequest(tuple(issues), arguments.here(), protocol=p.PROTOCOL), p.IssuesReply)
    say_notes(reply.notes)
    if as_json:
        print_json(reply)
        return
    for view in reply.issues:
        if view.ref in reply.changed:
            kept = f"; its work is kept in {shorten(view.worktree)}" if view.worktree else ""
            show(f"{view.ref.short_name} {words(view)}{kept}")

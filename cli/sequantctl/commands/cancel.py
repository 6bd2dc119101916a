"""`sequantctl cancel`: stop runs, and keep their work."""

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import print_notes, print_stdout, short_path
from sequantctl.render.issue_status import status_text
from sequantctl.render.status import print_issues_json
from sequantd import protocol as p


def cancel(issues: arguments.Issues, as_json: arguments.Json = False, directory: arguments.Directory = None) -> None:
    """Stop work on issues, and keep their files.

    `abort` is another name for this command.
    """
    reply = Client().ask(p.CancelRequest(tuple(issues), arguments.cwd(), protocol=p.PROTOCOL), p.IssuesReply)
    print_notes(reply.notes)
    if as_json:
        print_issues_json(reply)
        return
    for view in reply.issues:
        if view.ref in reply.changed:
            text = f"{view.ref.short_name} {status_text(view.status)}"
            if view.worktree:
                text += f"; its work is kept in {short_path(view.worktree)}"
            print_stdout(text)

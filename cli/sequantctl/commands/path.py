"""`sequantctl path`: print where a worktree is."""

from pathlib import Path

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import print_stdout
from sequantctl.render.status import print_issues_json
from sequantd import protocol as p
from sequantd.errors import UserError


def path(issue: arguments.Issue, as_json: arguments.Json = False, directory: arguments.Directory = None) -> None:
    """Print the path of an issue's worktree."""
    reply = Client().ask(p.StatusRequest((issue,), arguments.cwd(), protocol=p.PROTOCOL), p.IssuesReply)
    for view in reply.issues:
        if not (view.worktree and Path(view.worktree).is_dir()):
            raise UserError(f"{view.ref.short_name} has no worktree", "It gets one when a run starts.", "failed")
    if as_json:
        print_issues_json(reply)
    else:
        print_stdout("\n".join(str(view.worktree) for view in reply.issues))

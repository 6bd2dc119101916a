from typing import Annotated

import typer

from sequantctl import arguments, lifecycle
from sequantctl.render.console import say, say_notes, show
from sequantctl.render.issue_status import words
from sequantctl.render.status import print_json
from sequantd import protocol as p
from sequantd.text import one_line


def import_(
    file: Annotated[str | None, typer.Argument(metavar="FILE", help="Default: .sequant/state.json.")] = None,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Bring the issues of sequant's state.json into the log. It starts no work, and is safe to repeat."""
    client = lifecycle.running()
    reply = client.ask(p.ImportRequest(arguments.here(), file or None, protocol=p.PROTOCOL), p.IssuesReply)
    say_notes(reply.notes)
    if as_json:
        print_json(reply)
        return
    for view in (view for view in reply.issues if view.ref in reply.changed):
        show(f"{view.ref.short_name} imported as {words(view)}: {one_line(view.title)}")
    say(f"{len(reply.changed)} imported, {len(reply.issues) - len(reply.changed)} in the log already.")

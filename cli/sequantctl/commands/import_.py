"""`sequantctl import`: take over the issues that sequant has worked on."""

from typing import Annotated

import typer

from sequantctl import arguments, lifecycle
from sequantctl.render.console import print_notes, print_stderr, print_stdout
from sequantctl.render.issue_status import status_text
from sequantctl.render.status import print_issues_json
from sequantd import protocol as p
from sequantd.text import one_line


def import_(
    file: Annotated[
        str | None, typer.Argument(metavar="FILE", help="The file to import. Default: .sequant/state.json.")
    ] = None,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Import issues from the sequant tool.

    Reads its state.json. Starts no work, and is safe to repeat.
    """
    client = lifecycle.started_client()
    reply = client.ask(p.ImportRequest(arguments.cwd(), file or None, protocol=p.PROTOCOL), p.IssuesReply)
    print_notes(reply.notes)
    if as_json:
        print_issues_json(reply)
        return
    for view in reply.issues:
        if view.ref in reply.changed:
            print_stdout(f"{view.ref.short_name} imported as {status_text(view.status)}: {one_line(view.title)}")
    print_stderr(f"{len(reply.changed)} imported, {len(reply.issues) - len(reply.changed)} in the log already.")

"""`sequantctl resume`: release a paused or held queue."""

from typing import Annotated

from typer import Option

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import print_notes, print_stdout
from sequantctl.render.daemon import obstacles
from sequantctl.render.status import print_issues_json
from sequantd import protocol as p
from sequantd.text import one_line


def resume(
    issues: arguments.AnyIssues = None,
    now: Annotated[
        bool, Option("--now", help="Try at once, before a usage limit's reset or the end of a backoff.")
    ] = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Release the queue. Re-enters the issues that were halted on a usage limit, billing or a sign-in."""
    request = p.ResumeRequest(tuple(issues or ()), arguments.cwd(), now, protocol=p.PROTOCOL)
    reply = Client().ask(request, p.IssuesReply)
    print_notes((*reply.notes, *obstacles(reply.daemon)))
    if as_json:
        print_issues_json(reply)
        return
    if not reply.daemon.paused:
        print_stdout("The queue is released.")
    for view in reply.issues:
        print_stdout(f"{view.ref.short_name} queued: {one_line(view.title)}")

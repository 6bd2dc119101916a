"""`sequantctl resume`: resume a paused or held queue."""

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
        bool, Option("--now", help="Try now, without waiting for a usage limit to reset or a delay to end.")
    ] = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Resume the queue.

    Also continues the issues that stopped on a usage limit, a billing problem or a failed sign-in.
    """
    request = p.ResumeRequest(tuple(issues or ()), arguments.cwd(), now, protocol=p.PROTOCOL)
    reply = Client().ask(request, p.IssuesReply)
    print_notes((*reply.notes, *obstacles(reply.daemon)))
    if as_json:
        print_issues_json(reply)
        return
    if not reply.daemon.paused:
        print_stdout("The queue is running.")
    for view in reply.issues:
        print_stdout(f"{view.ref.short_name} queued: {one_line(view.title)}")

"""`sequantctl triage`: say what to do with each issue."""

from datetime import UTC, datetime
from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from sequantctl import arguments, lifecycle
from sequantctl.render.console import draw, print_json, print_stderr
from sequantctl.render.layout import width_of
from sequantctl.render.triage import triage_lines
from sequantctl.run_flags import takes_run_flags
from sequantctl.wait import RESTART_SECONDS
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.model.options import Flags
from sequantd.text import one_line

ISSUES_HELP = f"{arguments.ISSUE_HELP} Default: the 30 newest open issues."
OWN_HELP = {
    "max_cost": "Stop an issue's triage, and any run that is queued, at this many US dollars. Default: run.maxCostUsd.",
    "models": "Model for all phases (opus, role:fast), or for some (triage=haiku). Triage's default is spec's model.",
}


@partial(takes_run_flags, own_help=OWN_HELP)
def triage(
    issues: Annotated[list[str] | None, Argument(metavar="ISSUE", help=ISSUES_HELP, show_default=False)] = None,
    label: Annotated[
        str | None, Option("--label", metavar="LABEL", help="Take the open issues with this label.")
    ] = None,
    post: Annotated[bool, Option("--post", help="Put each recommendation on its issue, in a comment.")] = False,
    enqueue: Annotated[
        bool, Option("--enqueue", help="Queue the issues that can proceed, and stack those that collide.")
    ] = False,
    refresh: Annotated[
        bool, Option("--refresh", help="Ask the agent again, even if an issue has not changed.")
    ] = False,
    *,
    flags: Flags,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Say what to do with each issue.

    An agent reads each issue and the code, and changes nothing. No issue is ever closed. The flags of a run are for
    those that are queued. Exits 1 if an issue could not be triaged, posted or queued.
    """
    if label is not None and not label.strip():
        raise UserError("--label is empty", "Pass the name of a label.")
    request = p.TriageRequest(
        arguments.cwd(),
        tuple(issues or ()),
        label=label and label.strip(),
        flags=flags,
        post=post,
        enqueue=enqueue,
        refresh=refresh,
        started=datetime.now(UTC),
        protocol=p.PROTOCOL,
    )
    result = _wait_for_result(request)
    if as_json:
        print_json(result)
    else:
        draw(triage_lines(result, width_of(), queued=enqueue))
    for error in result.errors:
        print_stderr(f"error: {one_line(error, 1000)}")
    if result.errors or any(each.action is None for each in result.issues):
        raise typer.Exit(1)


def _wait_for_result(request: p.TriageRequest) -> p.TriageResult:
    """Print the daemon's progress until the result comes."""
    replies = lifecycle.started_client().replies_across_restarts(request, p.TriageReply, RESTART_SECONDS)
    reply = next(replies)
    while reply.result is None:
        print_stderr(one_line(reply.doing, 1000))
        reply = next(replies)
    return reply.result

"""`sequantctl ready`: put an issue's work through the ready gate."""

from functools import partial

import typer

from sequantctl import arguments
from sequantctl.render.console import print_json
from sequantctl.render.status import print_outcomes
from sequantctl.run_flags import takes_run_flags
from sequantctl.submission import events_to_show, follow, send
from sequantd import protocol as p
from sequantd.model.options import Flags
from sequantd.model.statuses import SUCCESSFUL

# The gate has its own phases and always loops, and the change is written already.
OWN_HELP: dict[str, str | None] = {
    **dict.fromkeys(("phases", "testgen", "security_review", "ready_gate", "quality_loop", "ignore_dependencies")),
    "approve": "Pass `publish` to wait for your approval before the push.",
}


@partial(takes_run_flags, own_help=OWN_HELP)
def ready(
    issue: arguments.Issue,
    flags: Flags,
    verbose: arguments.Verbose = False,
    quiet: arguments.Quiet = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Run a stricter review of finished work.

    This is the ready gate. Work that passes is published. Otherwise the command exits 1.
    """
    reply = send(p.ReadyRequest(issue, arguments.cwd(), flags, protocol=p.PROTOCOL))
    reply = follow(reply, events_to_show("main", verbose=verbose, quiet=quiet))
    (view,) = reply.issues
    if as_json:
        print_json(_report(view))
    else:
        print_outcomes(reply)
    if view.status not in SUCCESSFUL:
        raise typer.Exit(1)


def _report(view: p.IssueView) -> dict[str, object]:
    """Return the result with the keys of `sequant ready --json`."""
    report: dict[str, object] = {
        "ref": view.ref,
        "issue": view.issue,
        "policy": None,
        "ready": view.status == "waiting_for_human_merge",
        "reason": "STOPPED",
        "status": view.status,
        "iterations": 0,
        "finalVerdict": view.verdict,
        "autoFixed": [],
        "remaining": [],
        "tokensUsed": 0,
        "pr": view.pr,
        "error": view.error,
    }
    gate = view.gate
    if gate:  # a run that was cancelled has no result from the gate
        report["policy"] = gate.policy
        report["reason"] = gate.reason
        report["iterations"] = gate.passes
        report["autoFixed"] = [finding.description for finding in gate.fixed]
        report["remaining"] = gate.remaining
        report["tokensUsed"] = gate.tokens
    return report

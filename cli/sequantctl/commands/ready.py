import typer

from sequantctl import arguments
from sequantctl.commands.enqueue import Quiet, Verbose
from sequantctl.render.console import show_json
from sequantctl.render.status import print_outcomes
from sequantctl.run_flags import takes_run_flags
from sequantctl.submission import follow, send
from sequantd import protocol as p
from sequantd.model.events import SUCCESSFUL
from sequantd.model.options import Flags


@takes_run_flags
def ready(
    issue: arguments.Issue,
    flags: Flags,
    verbose: Verbose = False,
    quiet: Quiet = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Put an issue's work through the ready gate. It is published if it passes, and else this exits 1."""
    reply = send(p.ReadyRequest(issue, arguments.here(), flags, protocol=p.PROTOCOL))
    reply = follow(reply, "none" if quiet else "all" if verbose else "telling")
    (view,) = reply.issues
    show_json(_report(view)) if as_json else print_outcomes(reply)
    raise typer.Exit(0 if view.status in SUCCESSFUL else 1)


def _report(view: p.IssueView) -> dict[str, object]:
    """With the keys of `sequant ready --json`. A run that was cancelled has no report."""
    gate = view.gate
    return {
        "ref": view.ref,
        "issue": view.issue,
        "policy": gate and gate.policy,
        "ready": view.status == "waiting_for_human_merge",
        "reason": gate.reason if gate else "STOPPED",
        "status": view.status,
        "iterations": gate.passes if gate else 0,
        "finalVerdict": view.verdict,
        "autoFixed": [finding.description for finding in (gate.fixed if gate else ())],
        "remaining": gate.remaining if gate else (),
        "tokensUsed": gate.tokens if gate else 0,
        "pr": view.pr,
        "error": view.error,
    }

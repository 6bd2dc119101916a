"""Opens a backtest's runs, through the last two stages of the enqueue pipeline."""

from msgspec.structs import replace

from sequantd.admission.gather import Gathered
from sequantd.admission.pipeline import open_runs
from sequantd.admission.preflight import Resolved, preflight
from sequantd.agents.limitations import BudgetNotKeptError
from sequantd.backtest.blindfold import Blindfold
from sequantd.backtest.clones import BASE_BRANCH
from sequantd.backtest.ledger import Pairing
from sequantd.backtest.selection import issue_of
from sequantd.engine.runtime import Runtime
from sequantd.errors import UserError
from sequantd.model.options import Flags
from sequantd.model.phases import EXEC
from sequantd.model.refs import IssueRef
from sequantd.model.statuses import Cause
from sequantd.scheduler.admission_facts import Facts, NewRun, RunRequest
from sequantd.workflow.conventions import branch_name
from sequantd.workflow.state import State


async def check_flags(runtime: Runtime, blind: Blindfold, flags: Flags) -> list[str]:
    """Raise `UserError` if no run could work with these flags. Otherwise return what the user should know."""
    ref = IssueRef.of_issue(blind.project.repo, 0).for_backtest("preflight")
    resolved = await _resolve(runtime, blind, ref, flags, labels=(), limit=1)
    if EXEC not in resolved.options.phases:
        raise UserError("a backtest judges a change, and --phases has no exec to write one", "Add exec to --phases.")
    return resolved.notes


def own_limit(blind: Blindfold, flags: Flags) -> float | None:
    """Return what one run may cost, whatever the total."""
    return flags.max_cost or blind.project.layers.settings.run.max_cost_usd


async def open_run(
    runtime: Runtime, blind: Blindfold, pairing: Pairing, ref: IssueRef, previous: State | None, limit: float
) -> None:
    """Open a stream's first run in a new clone, or else one that resumes `previous`."""
    project = blind.project
    if previous:
        issue = previous.run.issue
    else:
        issue = await issue_of(runtime, project, pairing.case)
    resolved = await _resolve(runtime, blind, ref, pairing.flags, issue.labels, limit)

    cause: Cause = "enqueue"
    states = {}
    if previous:
        cause = "resume"
        states[ref] = previous
        target = previous.run.target
    else:
        target = await pairing.clone(ref).create(project, pairing.case.before, resolved.options.copy)
        masked = replace(issue, title=runtime.log.secrets.mask(issue.title, ref))
        target = replace(target, branch=branch_name(ref.subject, masked, None))

    run = NewRun(
        ref=ref,
        previous=previous,
        issue=issue,
        target=target,
        flags=replace(pairing.flags, max_cost=own_limit(blind, pairing.flags)),
        options=blind.applied_to(resolved.options),
        base=BASE_BRANCH,
    )
    facts = Facts((run,), states=states, seq=runtime.log.seq)
    open_runs(runtime, Gathered(RunRequest(cause), facts, {ref: resolved.run_files}))


async def _resolve(
    runtime: Runtime, blind: Blindfold, ref: IssueRef, flags: Flags, labels: tuple[str, ...], limit: float
) -> Resolved:
    """Resolve a run's options. It always has a cost limit, so an agent that cannot keep one is refused."""
    try:
        return await preflight(runtime, ref, blind.project, replace(flags, max_cost=limit), labels, has_forge=False)
    except BudgetNotKeptError as error:
        message = f"a backtest has to keep to --max-total-cost, but {error.reason}"
        raise UserError(message, error.add_price or "Choose another agent.") from error

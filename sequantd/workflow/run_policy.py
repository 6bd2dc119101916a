"""Whether a run may be opened, and with what of the last one."""

from msgspec.structs import asdict, replace

from sequantd.model import events as ev
from sequantd.model.events import Cause
from sequantd.model.options import Flags, Options
from sequantd.model.phases import QA, SPEC, named
from sequantd.model.relations import Relations
from sequantd.workflow.plan import Plan
from sequantd.workflow.review.findings import acted_on
from sequantd.workflow.state import Implementation, State


def for_the_gate(state: State) -> Plan:
    """qa, after whichever of the planned reviews have not had their say, or have something open."""
    run = state.run
    open_in = {
        each.phase for each in state.evidence.inspections if not each.answered and any(map(acted_on, each.findings))
    }
    reviews = (name for name in run.phases if name not in (SPEC, QA) and not named(name).writes)
    return (
        *(
            name
            for name in reviews
            if name in run.judges or name in open_in or name not in state.implementation.phases_done
        ),
        QA,
    )


def ties_kept(state: State, flags: Flags, *, afresh: bool) -> Relations:
    """Work stays on its predecessor unless it is given a base. Only a retry keeps its place in a group."""
    ties, link = state.run.relations, state.base.parent
    if afresh:
        stays = link and state.tip.head and flags.base in (None, state.run.flags.base)
        return Relations(parent=link, stack=ties.stack) if stays else Relations()
    link = None if flags.base else link
    kinds = ("passed", "stopped", *["ready"] * bool(link))
    return replace(ties, dependencies=tuple(edge for edge in ties.dependencies if edge.until in kinds), parent=link)


def is_written(state: State | None) -> bool:
    return bool(state and (state.implementation.implemented or state.implementation.pending))


def may_open(state: State | None, run: ev.RunEnqueued, closed: ev.PrClosed | None) -> bool:
    if state is None:
        return True
    return not state.live and state.scheduling.taken == (run.cause == "release") and state.publication.closed == closed


def left_alone(state: State, flags: Flags) -> str | None:
    goes_further = state.status == "planned" and flags.phases != state.run.options.phases
    if state.live or (state.status in ev.SUCCESSFUL and not goes_further):
        return f"already {'queued' if state.status == 'not_started' else state.status.replace('_', ' ')}"
    return None


def wants_posted_plan(work: Implementation, cause: Cause, options: Options) -> bool:
    """Not if spec is to write one, nor once the change has been made from another."""
    unplanned = work.spec.questions if work.spec else not work.past_spec
    if SPEC in options.phases and (cause == "enqueue" or unplanned):
        return False
    return cause == "enqueue" or work.spec is None or not (work.implemented or work.pending)


def flags_kept(state: State, cause: Cause, flags: Flags) -> Flags:
    """The last run's, except where new ones are given."""
    kept = replace(state.run.flags, policy=None, budget=None) if cause == "ready" else state.run.flags
    return replace(kept, **{name: value for name, value in asdict(flags).items() if value is not None})


def stays_at_the_gate(state: State, flags: Flags, *, goes_back: bool) -> bool:
    gate = state.gate.progress
    return bool(gate and gate.standalone and not (gate.empty or goes_back or flags.phases))

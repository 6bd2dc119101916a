"""The rules for opening one run: which flags, relations and text it gets, and what would keep it from working.

`command_rules.py` says whether a command may open a run at all, and `carry_over.py` what the run keeps of the work.
"""

from datetime import UTC, datetime

from msgspec.structs import asdict, replace

from sequantd.model import events as ev
from sequantd.model.forge_words import DEFAULT_WORDS, ForgeWords
from sequantd.model.options import FRESH, FROM_CHECKS, FROM_GATE, FROM_SETUP, Flags, Options
from sequantd.model.phases import QA, SPEC, named
from sequantd.model.relations import Relations
from sequantd.model.reports import SpecReport
from sequantd.model.statuses import Cause
from sequantd.workflow.command_rules import Refusal
from sequantd.workflow.phase_list import PhaseList
from sequantd.workflow.review.findings import needs_action
from sequantd.workflow.state import State

NOW = datetime.max.replace(tzinfo=UTC)  # later than all that has been written, whatever the forge's clock says

# Flags and phases


def continues_plan(state: State, flags: Flags) -> bool:
    """Return whether `enqueue` takes an issue further that has only been planned. That needs no `--force`."""
    return state.status == "planned" and flags.phases != state.run.options.phases


def flags_kept(state: State, cause: Cause, given: Flags) -> Flags:
    """Return the last run's flags, with those that are given in their place."""
    kept = state.run.flags
    if cause == "ready":
        kept = replace(kept, policy=None, budget=None)
    return overridden(kept, given)


def overridden(kept: Flags, given: Flags) -> Flags:
    """Return the flags `kept`, with those that are given in their place."""
    if given.agent:
        kept = replace(kept, phase_agents=None)  # one agent for the whole run
    elif given.phase_agents:
        given = replace(given, phase_agents=(kept.phase_agents or {}) | given.phase_agents)
    changes = {name: value for name, value in asdict(given).items() if value is not None}
    return replace(kept, **changes)


def flags_for_adoption(given: Flags, base: str) -> Flags:
    """Return the flags of an adopted pull request's runs. Its change is written, and its base is chosen."""
    return replace(given, phases=given.phases or (QA,), base=base, ignore_dependencies=True)


def flags_for_run_command(state: State | None, intake: Flags, phases: PhaseList) -> Flags:
    """Return the flags for the comment `/sequant run`, which may name phases.

    An issue that has run before keeps its own, so that no comment gets past `--approve` or `--max-cost`.
    """
    flags = intake
    if state:
        flags = state.run.flags
    return replace(flags, phases=phases or intake.phases)


def gate_phases(state: State, cause: Cause, given: Flags, start: str | None) -> PhaseList | None:
    """Return the phases of a run that only goes through the ready gate, or None for any other run.

    They are the run's reviews that have not completed or have open findings, and then qa.
    """
    if cause != "ready" and not _stays_at_the_gate(state, given, start):
        return None
    with_open_findings = {
        inspection.phase
        for inspection in state.evidence.inspections
        if not inspection.worked_on_since and any(map(needs_action, inspection.findings))
    }
    phases = []
    for name in state.run.phases:
        if name in (SPEC, QA) or named(name).writes:
            continue
        if name in state.run.judges or name in with_open_findings or name not in state.implementation.phases_done:
            phases.append(name)
    return (*phases, QA)


def _stays_at_the_gate(state: State, given: Flags, start: str | None) -> bool:
    """Return whether the last run was opened by `ready`, and nothing asks for more than that."""
    progress = state.gate.progress
    if progress is None or not progress.standalone or progress.empty_reason:
        return False
    return start is None and not given.phases


def start_of(state: State | None, cause: Cause, given: str | None) -> str | None:
    """Return the step that the run goes back to, or None if it goes on where the last one stopped."""
    if cause == "ready":
        return FROM_GATE
    if cause == "prompt" and state and SPEC in state.run.phases:
        awaits_approval = state.error is not None and state.error.category == "approval"
        if awaits_approval and state.next_approval == "plan":
            return SPEC  # the message is about the plan
    return given


# Relations to other issues


def relations_after_enqueue(state: State, given: Flags) -> Relations:
    """Return what is kept when an issue is enqueued again: its commits stay on their parent, unless the base is new."""
    parent = state.base.parent
    if parent and state.tip.head and given.base in (None, state.run.flags.base):
        return Relations(parent=parent, stack=state.run.relations.stack)
    return Relations()


def relations_kept(state: State, given: Flags) -> Relations:
    """Return what any other new run keeps: its place in its group, and its parent unless it is given a base.

    The dependencies that the issue's text names are dropped, since admission reads them again.
    """
    relations = state.run.relations
    parent = state.base.parent
    if given.base:
        parent = None
    kinds = ["passed", "stopped"]
    if parent:
        kinds.append("ready")
    dependencies = tuple(each for each in relations.dependencies if each.until in kinds)
    return replace(relations, dependencies=dependencies, parent=parent)


def waits_for_dependencies(state: State | None, cause: Cause, start: str | None) -> bool:
    """Return whether the run waits for the issues that its text names. Once the change is written, it is too late."""
    if state is None or cause == "enqueue" or start == FRESH:
        return True
    return not _is_written(state)


def _is_written(state: State) -> bool:
    return bool(state.implementation.implemented or state.implementation.pending)


# The text and its plan


def accepts_edited_text(state: State, cause: Cause, *, by_comment: bool = False) -> bool:
    """Return whether the run takes the issue's text as it is now, whoever has edited it.

    That is what a person asks for by enqueueing an issue, or by retrying one that no intake had queued. A retry in a
    comment does not, since the text may have changed between the comment and the poll.
    """
    if cause == "enqueue" or state.implementation.imported:
        return True
    return cause == "retry" and not (state.feedback.from_intake or by_comment)


def queued_at(cause: Cause, command: ev.CommandReceived | None, labelled_at: datetime | None) -> datetime | None:
    """Return when a trusted person queued the issue for this run, if one did. The reporter's earlier comments count."""
    if cause not in ("enqueue", "retry"):
        return None
    if command:
        return command.comment.written
    return labelled_at or NOW


def wants_posted_plan(state: State | None, cause: Cause, options: Options) -> bool:
    """Return whether to look for a plan on the issue: not if spec will write one, nor once another is carried out."""
    if state is None or cause == "enqueue":
        return SPEC not in options.phases
    spec = state.implementation.spec
    if spec is None:
        return SPEC not in options.phases or state.implementation.skips_spec
    if spec.questions and SPEC in options.phases:
        return False
    return not _is_written(state)


# What keeps a run from being opened


def check_plan_approval(state: State | None, options: Options, posted: SpecReport | None) -> Refusal | None:
    """Refuse `--approve plan` if there will be no plan to approve."""
    if "plan" not in options.approve or SPEC in options.phases or posted:
        return None
    if state and state.implementation.spec:
        return None
    return Refusal("--approve plan needs a plan", "Add spec to --phases.")


def check_start(state: State, options: Options, start: str | None) -> Refusal | None:
    """Refuse a `retry --from` that names a step which the run does not have."""
    planned = (*options.phases, *state.run.phases)
    phases = [name for name in options.order if name in planned and options.may_run(name)]
    choices = (FROM_SETUP, FROM_CHECKS, *phases)
    if start in (None, FRESH, *choices):
        return None
    return Refusal(f"--from cannot be {start!r}, since the run has no such step", f"Choose from {', '.join(choices)}.")


def check_new_base(state: State, cause: Cause, given: Flags) -> Refusal | None:
    """Refuse another base for an adopted pull request. A reaction gives one only to follow the pull request."""
    forge = state.run.target.forge
    if state.run.target.adopted and given.base and cause != "reaction":
        return Refusal(f"an adopted {forge.pull} takes no --base, since it has one", f"Change it on {forge.name}.")
    return None


def check_adopted(options: Options, start: str | None, forge: ForgeWords = DEFAULT_WORDS) -> Refusal | None:
    """Refuse a run that would do more to a person's pull request than add commits to it."""
    if start == FRESH:
        return Refusal(f"an adopted {forge.pull} cannot be started over", "Leave out --fresh.")
    if not options.pr:
        return Refusal(f"an adopted {forge.pull} cannot be worked on without pushing", "Leave out --no-pr.")
    for name in options.phases:
        if name == SPEC or named(name).writes:
            return Refusal(f"{name} cannot run on an adopted {forge.pull}", "Pass only reviewing phases to --phases.")
    return None


def may_still_open(now: State | None, cause: Cause, closed_before: ev.PrClosed | None) -> bool:
    """Return whether a run can be opened, given what has happened while its facts were being read.

    Another request may have opened a run or taken the issue, or a poll may have seen its pull request closed.
    """
    if now is None:
        return True
    if now.live or now.publication.closed != closed_before:
        return False
    return now.scheduling.taken == (cause == "release")

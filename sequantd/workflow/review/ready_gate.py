"""The ready gate: further passes of qa and loop, under a policy and a token budget, that end in a report."""

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.options import ReadyGate
from sequantd.model.phases import LOOP, QA
from sequantd.model.reports import Finding
from sequantd.workflow.review.findings import to_fix
from sequantd.workflow.state import GateProgress, State

ACCEPTED = {"ac": ("READY_FOR_MERGE", "AC_MET_BUT_NOT_A_PLUS"), "a-plus": ("READY_FOR_MERGE",)}
REASONS: dict[str, ev.GateReason] = {
    "no_changes": "NO_IMPLEMENTATION",
    "max_iterations": "MAX_ITERATIONS",
    "no_progress": "LOOP_NO_DIFF",
    "question": "NEEDS_HUMAN",
}


def rules(state: State) -> ReadyGate:
    assert state.run.options.ready_gate
    return state.run.options.ready_gate


def accepts(state: State, review: ev.QaVerdict) -> bool:
    return review.verdict in ACCEPTED[rules(state).policy] if state.gate else review.verdict != "AC_NOT_MET"


def polish(state: State, review: ev.QaVerdict) -> tuple[Finding, ...]:
    """What loop is given beyond the findings."""
    if not (state.gate and rules(state).policy == "a-plus") or review.verdict == "NEEDS_VERIFICATION":
        return ()
    return tuple(
        Finding("repository_gap", text, "A suggestion of the review.", "fix_now") for text in review.suggestions
    )


def out_of_tokens(state: State) -> Failure | None:
    if not (state.gate and (budget := rules(state).budget)):
        return None
    used = state.gate.tokens - state.gate.uncounted_tokens
    message = f"The ready gate has used {used} tokens, and its budget is {budget}."
    return Failure("budget", message, "Raise --budget") if used >= budget else None


def report(state: State, gate: GateProgress, failure: Failure | None) -> ev.GateClosed:
    review = state.work.review
    verdict, remaining = (review.verdict, review.findings + polish(state, review)) if review else (None, ())
    passed: ev.GateReason = "READY_FOR_MERGE" if verdict == "READY_FOR_MERGE" else "AC_MET"
    reason = _reason(state, gate, failure) if failure else passed
    return ev.GateClosed(
        failure is None, reason, rules(state).policy, gate.passes, gate.tokens, verdict, gate.fixed, remaining
    )


def _reason(state: State, gate: GateProgress, failure: Failure) -> ev.GateReason:
    if gate.empty:
        return gate.empty
    if failure == out_of_tokens(state):
        return "TOKEN_BUDGET"
    if failure.category in REASONS:
        return REASONS[failure.category]
    cut_short = state.run.attempt and state.run.attempt.phase
    return "NO_VERDICT" if cut_short == QA else "LOOP_FAILED" if cut_short == LOOP else "STOPPED"


def _may_remain(finding: Finding, review: ev.QaVerdict) -> bool:
    """A fresh reviewer says the same thing in other words, so any open finding of its kind may be this one."""
    said = {each.description for each in review.findings} | set(review.suggestions)
    return finding.description in said or any(each.category == finding.category for each in to_fix(review.findings))


def progress_after(gate: GateProgress, event: ev.Event) -> GateProgress:
    """The part of the fold that follows an open gate."""
    if isinstance(event, ev.PhaseEnded) and event.usage:
        gate = replace(gate, tokens=gate.tokens + event.usage.input_tokens + event.usage.output_tokens)
    match event:
        case ev.PhaseStarted():
            return replace(gate, given=tuple(dict.fromkeys((*gate.given, *event.findings))), report=None)
        case ev.QaVerdict():
            every = dict.fromkeys((*gate.fixed, *gate.given))
            given = tuple(finding for finding in every if _may_remain(finding, event))
            return replace(gate, passes=gate.passes + 1, given=given, fixed=tuple(f for f in every if f not in given))
        case ev.ChecksCompleted(on_base=False) if not all(result.passed for result in event.results):
            return replace(gate, report=None)
        case ev.IssueReleased():
            return replace(gate, report=None, empty=None)
        case ev.ConflictFound() | ev.BranchUpdated(took_commits=True):
            return replace(gate, report=None)
        case ev.GateClosed():
            return replace(gate, report=event)
    return gate

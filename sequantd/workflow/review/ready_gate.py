"""The ready gate: further iterations of qa and loop, under a policy and a token budget, that end in a report."""

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.options import ReadyGate
from sequantd.model.phases import LOOP, QA
from sequantd.model.reports import Finding
from sequantd.model.statuses import GateReason
from sequantd.workflow.state import GateProgress, State

ACCEPTED_VERDICTS = {
    "ac": ("READY_FOR_MERGE", "AC_MET_BUT_NOT_A_PLUS"),
    "a-plus": ("READY_FOR_MERGE",),
}
REASON_BY_CATEGORY: dict[str, GateReason] = {
    "no_changes": "NO_IMPLEMENTATION",
    "max_iterations": "MAX_ITERATIONS",
    "no_progress": "LOOP_NO_DIFF",
    "question": "NEEDS_HUMAN",
    "not_needed": "NEEDS_HUMAN",
    "impossible": "NEEDS_HUMAN",
}


def review_passes(state: State, review: ev.QaVerdict) -> bool:
    """Return whether the verdict is good enough. At the gate, its policy decides."""
    if state.active_gate:
        return review.verdict in ACCEPTED_VERDICTS[_rules(state).policy]
    return review.verdict != "AC_NOT_MET"


def suggestions_to_fix(state: State, review: ev.QaVerdict) -> tuple[Finding, ...]:
    """Return the review's suggestions as findings, if the gate's policy wants them acted on."""
    if state.active_gate is None or _rules(state).policy != "a-plus":
        return ()
    if review.verdict == "NEEDS_VERIFICATION":
        return ()
    return tuple(
        Finding("repository_gap", text, "A suggestion of the review.", "fix_now") for text in review.suggestions
    )


def out_of_tokens(state: State) -> Failure | None:
    """Return why no agent may start, if the gate has used its token budget."""
    gate = state.active_gate
    if gate is None:
        return None
    budget = _rules(state).budget
    used = gate.tokens - gate.uncounted_tokens
    if not budget or used < budget:
        return None
    return Failure(
        "budget",
        f"The ready gate has used {used} tokens, and its budget is {budget}.",
        "To allow it more at a time, add --budget TOKENS to the retry",
    )


def report(state: State, gate: GateProgress, failure: Failure | None) -> ev.GateClosed:
    """Return the gate's report. `failure` is what stopped the run, or None if the gate is passed."""
    review = state.evidence.review
    verdict = None
    remaining: tuple[Finding, ...] = ()
    if review:
        verdict = review.verdict
        remaining = review.findings + suggestions_to_fix(state, review)

    reason: GateReason = "AC_MET"
    if failure:
        reason = _reason_for(failure, state, gate)
    elif verdict == "READY_FOR_MERGE":
        reason = "READY_FOR_MERGE"
    return ev.GateClosed(
        ready=failure is None,
        reason=reason,
        policy=_rules(state).policy,
        passes=gate.reviews,
        tokens=gate.tokens,
        verdict=verdict,
        fixed=gate.fixed,
        remaining=remaining,
    )


def _reason_for(failure: Failure, state: State, gate: GateProgress) -> GateReason:
    if gate.empty_reason:
        return gate.empty_reason
    if failure == out_of_tokens(state):
        return "TOKEN_BUDGET"
    if failure.category in REASON_BY_CATEGORY:
        return REASON_BY_CATEGORY[failure.category]
    attempt = state.attempts.unfinished
    if attempt and attempt.phase == QA:
        return "NO_VERDICT"
    if attempt and attempt.phase == LOOP:
        return "LOOP_FAILED"
    return "STOPPED"


def _rules(state: State) -> ReadyGate:
    assert state.run.options.ready_gate
    return state.run.options.ready_gate

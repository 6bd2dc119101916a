"""How an attempt at a phase ended. An agent that finishes without an error has not thereby succeeded."""

import re

from msgspec.structs import asdict, replace

from sequantd.markdown import markers
from sequantd.model.events import Event, Interruption, PhaseCompleted, PhaseEnded, PhaseFailed, PhaseInterrupted
from sequantd.model.failures import Category, Failure
from sequantd.model.phases import EXEC, LOOP, MERGER, QA, named
from sequantd.model.reports import ChangeReport, Finding, InspectionReport, QaReport, Report, SpecReport
from sequantd.workflow.conventions import proposed_subject
from sequantd.workflow.reactions import ci_findings
from sequantd.workflow.review.verdicts import judge
from sequantd.workflow.state import State

PUTS_OFF = re.compile(r"(later|next) turn|in the background|\bpoll|wait(ing)? (for|on|until)|check back", re.I)


def must_differ_from(state: State, phase: str) -> str:
    """exec may find its work done by an earlier run, but not by testgen. loop has to add something of its own."""
    if phase == EXEC:
        return state.tip.head if state.implementation.only_preparation else state.tip.base
    return state.implementation.pending.since if state.implementation.pending else state.tip.head


def conclude(
    state: State, end: PhaseEnded, report: Report | None, text: str, changed: bool, given: tuple[Finding, ...] = ()
) -> list[Event]:
    """`text` is what the agent said beside its report, or in its place. `given` is what it was to fix."""
    if named(end.phase).writes:
        # Without a report the change still stands, for the checks and the review to judge.
        change = report if isinstance(report, ChangeReport) else ChangeReport(text)
        claimed = (*markers.mutations(f"{text}\n\n{change.summary}"), *change.mutations)
        mutations = tuple(dict.fromkeys(m for m in claimed if all(map(str.strip, (m.ac, m.mutation, m.failed_test)))))
        change = replace(change, summary=markers.without_markers(change.summary), mutations=mutations)
        earlier = state.implementation.pending  # as it was before this attempt began
        refused = earlier and (earlier if earlier.report else earlier.rejected)
        reworded = refused and change.commit_subject.strip() not in (
            "",
            proposed_subject(refused),
        )  # for a commit-msg hook
        if end.phase == MERGER and not changed and state.workspace.conflict:
            paths = ", ".join(state.workspace.conflict.paths[:20])
            message = f"merger did not resolve the conflicts with the base in {paths}. It said: {change.summary}"
            return [failed(end, Failure("conflict", message, "`take` it, and merge or rebase by hand"))]
        # A reviewer may only have asked something, and a directive may need no change.
        only_asked = end.phase == LOOP and not refused and bool(state.feedback.open_comments) and not ci_findings(state)
        only_asked = (only_asked and "change" not in map(state.inbox.kind_of, given)) or state.inbox.are_all_directives(
            given
        )
        if changed or reworded or only_asked or end.phase not in (EXEC, LOOP):
            return [PhaseCompleted(**asdict(end), change=change)]
        message = f"{end.phase} changed nothing. It said: {change.summary or 'nothing'}"
        category: Category = "no_progress" if end.phase == LOOP else "no_changes"
        return [failed(end, Failure(category, message, "Clarify the issue or commit a fix"))]
    if isinstance(report, QaReport):
        return [PhaseCompleted(**asdict(end)), judge(report, state, end.iteration)]
    if isinstance(report, SpecReport):
        questions = tuple(question for question in report.questions if question.strip())
        phases = tuple(name.strip().lower() for name in report.phases)
        return [PhaseCompleted(**asdict(end), spec=replace(report, questions=questions, phases=phases))]
    if isinstance(report, InspectionReport):
        return [PhaseCompleted(**asdict(end), inspection=report)]
    if end.phase == QA:
        put_off = not text.strip() or PUTS_OFF.search(text[-2000:])
        how = "It said nothing, or put its answer off." if put_off else "What it said holds none that can be read."
        return [failed(end, Failure("no_verdict", f"qa ended without a verdict. {how}", output=text))]
    return [failed(end, Failure("unknown", f"{end.phase} ended without its report.", output=text))]


def failed(end: PhaseEnded, failure: Failure, *, will_retry: bool = False) -> PhaseFailed:
    return PhaseFailed(
        **asdict(end),
        error=failure.message,
        category=failure.category,
        remedy=failure.remedy,
        output=failure.output,
        will_retry=will_retry,
    )


def interrupted(end: PhaseEnded, cause: Interruption) -> PhaseInterrupted:
    return PhaseInterrupted(**asdict(end), cause=cause)

"""How an attempt at a phase ended. An agent that finishes without an error has not thereby succeeded."""

from msgspec.structs import asdict

from sequantd.workflow.events import Event, Interruption, PhaseCompleted, PhaseEnded, PhaseFailed, PhaseInterrupted
from sequantd.workflow.failures import Category, Failure
from sequantd.workflow.phases import EXEC, LOOP, PHASES, QA
from sequantd.workflow.reports import ChangeReport, QaReport, Report, SpecReport
from sequantd.workflow.state import State
from sequantd.workflow.verdicts import judge


def must_differ_from(state: State, phase: str) -> str:
    """exec may find its work done by an earlier run. loop has to add something of its own."""
    if phase == EXEC:
        return state.work.tip.base
    return state.work.writing.since if state.work.writing else state.work.tip.head


def conclude(state: State, end: PhaseEnded, report: Report | None, text: str, changed: bool) -> list[Event]:
    """`text` is what the agent said in place of a report."""
    if PHASES[end.phase].writes:
        # Without a report the change still stands, for the checks and the review to judge.
        change = report if isinstance(report, ChangeReport) else ChangeReport(text)
        earlier = state.work.writing  # as it was before this attempt began
        refused = earlier and (earlier if earlier.report else earlier.refused)
        reworded = refused and change.commit_subject.strip() not in ("", refused.subject)  # for a commit-msg hook
        if changed or reworded:
            return [PhaseCompleted(**asdict(end), change=change)]
        message = f"{end.phase} changed nothing. It said: {change.summary or 'nothing'}"
        category: Category = "no_progress" if end.phase == LOOP else "no_changes"
        return [failed(end, Failure(category, message, "Clarify the issue or commit a fix"))]
    if isinstance(report, QaReport):
        return [PhaseCompleted(**asdict(end)), judge(report, state, end.iteration)]
    if isinstance(report, SpecReport):
        asked = tuple(question for question in report.questions if question.strip())
        return [PhaseCompleted(**asdict(end), spec=SpecReport(report.plan, report.criteria, asked))]
    if end.phase == QA:
        return [failed(end, Failure("no_verdict", "qa ended without a verdict.", output=text))]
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

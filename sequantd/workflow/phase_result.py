"""Decide whether an attempt that ended without an error has succeeded, and build the events that say so."""

import re

from msgspec.structs import asdict, replace

from sequantd.markdown import markers
from sequantd.model.events import Event, Interruption, PhaseCompleted, PhaseEnded, PhaseFailed, PhaseInterrupted
from sequantd.model.failures import Failure
from sequantd.model.phases import EXEC, LOOP, MERGER, QA, named
from sequantd.model.reports import (
    ChangeReport,
    Finding,
    InspectionReport,
    QaReport,
    Report,
    ReportWithOutcome,
    SpecReport,
    TriageReport,
)
from sequantd.model.value import Value
from sequantd.workflow import stopping_early
from sequantd.workflow.conventions import commit_body, proposed_subject
from sequantd.workflow.reactions import ci_findings, review_findings
from sequantd.workflow.review.verdicts import judge
from sequantd.workflow.state import State
from sequantd.workflow.state.implementation import PendingChange

# How an agent sounds that expects another turn, which it will not get.
POSTPONES = re.compile(
    r"(later|next) turn|in the background|\bpoll|wait(ing)? (for|on|until)|check back", re.IGNORECASE
)
MAX_NAMED_CONFLICTS = 20


class Resolution(Value):
    """What merger left of a conflict."""

    complete: bool


class StagedWork(Value, kw_only=True):
    """What any other writing phase left in the worktree."""

    differs: bool  # the staged files are not those of the version that `must_differ_from` names
    head: str
    has_artifacts: bool  # files that are too large or too many to stage


def must_differ_from(state: State, phase: str) -> str:
    """Return the commit or the tree that a phase's work is compared with.

    exec may find its work done by an earlier run, but not by testgen. loop has to add something of its own.
    """
    implementation = state.implementation
    hook_failure = implementation.hook_failure
    if hook_failure and hook_failure.action == "commit":
        return hook_failure.sha  # the refused change is still staged, and does not count again
    if phase == EXEC and not implementation.only_preparation:
        return state.tip.base
    if phase != EXEC and implementation.pending:
        return implementation.pending.since
    return state.tip.head


def changed_anything(state: State, work: Resolution | StagedWork) -> bool:
    """Tell whether a writing phase changed anything that counts."""
    if isinstance(work, Resolution):
        return work.complete
    if work.has_artifacts or state.implementation.artifacts:
        return True  # the commit step reports any that remain, and finds out whether there is anything else
    hook_failure = state.implementation.hook_failure
    if hook_failure and hook_failure.action == "push" and work.head != hook_failure.sha:
        return True  # it reworded a commit for the pre-push hook
    return work.differs


def conclude(
    state: State, end: PhaseEnded, report: Report | None, text: str, changed: bool, findings: tuple[Finding, ...] = ()
) -> list[Event]:
    """Return the events for an attempt that ended without an error. `state` is from before the attempt.

    `text` is what the agent wrote beside its report, or in its place. `findings` are what it was to fix.
    """
    if isinstance(report, ReportWithOutcome) and report.outcome != "done":
        return [_conclude_without_work(state, end, report, changed, findings)]
    if named(end.phase).writes and not state.run.triage:
        return [_conclude_writing(state, end, _change_report(report, text), changed, findings)]
    match report:
        case QaReport():
            return [PhaseCompleted(**asdict(end)), judge(report, state, end.iteration)]
        case SpecReport():
            questions = tuple(question for question in report.questions if question.strip())
            phases = tuple(name.strip().lower() for name in report.phases)
            return [PhaseCompleted(**asdict(end), spec=replace(report, questions=questions, phases=phases))]
        case InspectionReport():
            return [PhaseCompleted(**asdict(end), inspection=report)]
        case TriageReport():
            return [PhaseCompleted(**asdict(end), triage=report)]
    return [failed(end, _missing_report(end.phase, text))]


def failed(end: PhaseEnded, failure: Failure, *, will_retry: bool = False) -> PhaseFailed:
    """Return the event for a failed attempt."""
    return PhaseFailed(
        **asdict(end),
        error=failure.message,
        category=failure.category,
        remedy=failure.remedy,
        output=failure.output,
        will_retry=will_retry,
    )


def interrupted(end: PhaseEnded, cause: Interruption) -> PhaseInterrupted:
    """Return the event for an attempt that was cut short, which does not count as a failure."""
    return PhaseInterrupted(**asdict(end), cause=cause)


def _conclude_without_work(
    state: State, end: PhaseEnded, report: ReportWithOutcome, changed: bool, findings: tuple[Finding, ...]
) -> Event:
    """Return the event for a report that says `not_needed` or `impossible`."""
    if stopping_early.may_only_have_nothing_to_add(state, end.phase, report, changed=changed):
        assert isinstance(report, ChangeReport | InspectionReport)
        ordinary = stopping_early.as_ordinary(report)
        if isinstance(ordinary, InspectionReport):
            return PhaseCompleted(**asdict(end), inspection=ordinary)
        event = _conclude_writing(state, end, _change_report(ordinary, ""), changed, findings)
        if isinstance(event, PhaseCompleted):
            return event
    # A message is given out only once, so a retry would otherwise go on without it.
    resumable = changed or state.inbox.holds_message(findings)
    return replace(failed(end, stopping_early.failure_for(state, end.phase, report)), resumable=resumable)


def _change_report(report: Report | None, text: str) -> ChangeReport:
    """Return a writing phase's report, with the mutations that it marked in its text moved into their field."""
    if not isinstance(report, ChangeReport):
        report = ChangeReport(text)  # the change still stands, for the checks and the review to judge
    mutations = []
    for mutation in (*markers.mutations(f"{text}\n\n{report.summary}"), *report.mutations):
        if mutation.ac.strip() and mutation.mutation.strip() and mutation.failed_test.strip():
            mutations.append(mutation)
    return replace(report, summary=markers.without_markers(report.summary), mutations=tuple(dict.fromkeys(mutations)))


def _conclude_writing(
    state: State, end: PhaseEnded, change: ChangeReport, changed: bool, findings: tuple[Finding, ...]
) -> Event:
    conflict = state.workspace.conflict
    if end.phase == MERGER and conflict and not changed:
        paths = ", ".join(conflict.paths[:MAX_NAMED_CONFLICTS])
        message = f"merger did not resolve the conflicts with the base in {paths}. It said: {change.summary}"
        return failed(end, Failure("conflict", message, "Merge or rebase by hand, with `take` and `release`"))

    if changed or not _must_change_files(state, end.phase, findings):
        return PhaseCompleted(**asdict(end), change=change)
    if _has_new_message(state, change) or _is_settled_by_words(state, change, findings):
        return PhaseCompleted(**asdict(end), change=change)

    message = f"{end.phase} changed nothing. It said: {change.summary or 'nothing'}"
    remedy = "Commit a fix in its worktree, or add -m HINT to the retry"
    if end.phase == LOOP:
        return failed(end, Failure("no_progress", message, remedy))
    return failed(end, Failure("no_changes", message, remedy))


def _must_change_files(state: State, phase: str, findings: tuple[Finding, ...]) -> bool:
    """Tell whether a writing phase has failed if it changes nothing."""
    if phase not in (EXEC, LOOP):
        return False
    if state.inbox.are_all_directives(findings):
        return False
    if phase == EXEC or _refused_change(state) or ci_findings(state):
        return True
    if any(state.inbox.kind_of(finding) == "change" for finding in findings):
        return True
    return not state.feedback.open_comments  # a reviewer may only have asked a question


def _is_settled_by_words(state: State, change: ChangeReport, findings: tuple[Finding, ...]) -> bool:
    """Tell whether each finding can be met by the report alone: by another title or description, or by a reply.

    A fault in the code cannot, or a new description would buy the same code another review.
    """
    has_new_description = state.implementation.is_new_description(change)
    may_be_met = set(review_findings(state))
    if has_new_description:
        may_be_met |= {each for each in findings if each.category == "description_gap" or state.inbox.kind_of(each)}
    if change.reply.strip():
        may_be_met |= {request.as_finding() for request in state.inbox.requests_from_comments(findings)}
    return bool(findings) and may_be_met.issuperset(findings)


def _has_new_message(state: State, change: ChangeReport) -> bool:
    """Tell whether a refused commit has been given another subject or body, which may satisfy a commit-msg hook."""
    refused = _refused_change(state)
    if refused is None:
        return False
    subject = change.commit_subject.strip()
    if subject and subject != proposed_subject(refused):
        return True
    return bool(change.commit_body.strip()) and change.commit_body != commit_body(refused)


def _refused_change(state: State) -> PendingChange | None:
    """Return the finished change that could not be committed, if this attempt was to fix one."""
    pending = state.implementation.pending
    if pending is None:
        return None
    if pending.report:
        return pending
    return pending.rejected


def _missing_report(phase: str, text: str) -> Failure:
    if phase != QA:
        return Failure("unknown", f"{phase} ended without its report.", output=text)
    if not text.strip() or POSTPONES.search(text[-2000:]):
        cause = "It said nothing, or put its answer off."
    else:
        cause = "What it said holds none that can be read."
    return Failure("no_verdict", f"qa ended without a verdict. {cause}", output=text)

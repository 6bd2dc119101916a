"""An issue's runs, step by step, as `sequantctl logs` shows them. It is built from the events, and has no table."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.evidence import EvidenceKind
from sequantd.model.forge_words import ForgeWords
from sequantd.model.reports import InspectionReport
from sequantd.model.results import CHANGED_FILES, CommandResult
from sequantd.projections.runs import QUEUED, WORKING, is_crash, span_kind
from sequantd.protocol import CommandOutput, RunView, StepOutcome, StepView
from sequantd.workflow.evidence.summary import evidence_lines
from sequantd.workflow.fold import apply
from sequantd.workflow.review.findings import needs_action
from sequantd.workflow.state import State

SHORTEST_QUEUE_SECONDS = 1  # every run is queued for an instant
EXPERIMENTS: dict[ev.Experiment, str] = {
    "failures": "rerun",
    "commands": "evidence",
    "commands_on_base": "base evidence",
    "base_tests": "base tests",
    "hunks": "hunks",
}


def timelines(records: Iterable[ev.Record]) -> list[RunView]:
    """Return the timeline of each run in one issue's events, oldest first."""
    state = None
    runs: list[_Timeline] = []
    for record in records:
        before = state
        state = apply(before, record)
        event = record.event
        if isinstance(event, ev.RunEnqueued):
            run = RunView(
                id=f"{record.ref}@{state.run.number}",
                ref=state.ref,
                run=state.run.number,
                cause=event.cause,
                reactions=event.reactions,
                opened=record.time,
            )
            runs.append(_Timeline(run))
        runs[-1].add(record, before, state)
    return [timeline.view() for timeline in runs]


class _Timeline:
    """Collects the steps of one run. At most one step is open at a time; a note takes no time, and closes none."""

    def __init__(self, run: RunView) -> None:
        self._run = run
        self._last_event_time = run.opened
        self._steps: list[StepView] = []
        self._open_index: int | None = None

    def view(self) -> RunView:
        cost = round(sum(step.cost_usd or 0 for step in self._steps), 8)
        steps = tuple(step for step in self._steps if not _is_instant_queueing(step))
        unknown = sum(step.kind == "phase" and bool(step.ended) and step.cost_usd is None for step in self._steps)
        return replace(self._run, cost_usd=cost, steps=steps, unknown_cost_attempts=unknown)

    def add(self, record: ev.Record, before: State | None, state: State) -> None:
        """Take in one event, given the issue's state before and after it."""
        event = record.event
        time = record.time
        if is_crash(event):
            time = self._last_event_time
        self._last_event_time = record.time

        self._follow_waits(event, time, before, state)
        self._follow_phases(event, time)
        self._follow_commands(event, time)
        self._follow_experiments(event, time, state)
        for name, outcome, summary in _notes(event, state.run.target.forge):
            self._steps.append(StepView("note", name, started=time, ended=time, outcome=outcome, summary=summary))
        if isinstance(event, ev.RunStarted):
            self._run = replace(self._run, started=time)
        if isinstance(event, ev.RunCompleted):
            self._run = replace(self._run, ended=time, status=event.status, error=event.error)

    def _follow_waits(self, event: ev.Event, time: datetime, before: State | None, state: State) -> None:
        kind = span_kind(state)
        if kind == span_kind(before):
            return
        if span_kind(before) == WORKING:
            self._end(time, "interrupted")
        else:
            self._end(time, "passed")
        if kind is None or kind == WORKING:
            return

        summary = ""
        if state.wait:
            summary = state.wait.detail
        elif isinstance(event, ev.RunInterrupted):
            summary = "the daemon had stopped"
        self._begin(StepView("wait", kind, time, summary=summary))

    def _follow_phases(self, event: ev.Event, time: datetime) -> None:
        if isinstance(event, ev.PhaseEnded) and event.usage:
            self._update(model=event.usage.model, cost_usd=event.usage.cost_usd)
        match event:
            case ev.PhaseStarted():
                step = StepView(
                    "phase", event.phase, time, file=event.transcript, model=event.model, agent=event.driver or None
                )
                self._begin(replace(step, iteration=event.iteration, attempt=event.attempt))
            case ev.PhaseCompleted(spec=spec) if spec:
                self._end(time, "passed", summary=spec.plan, details=spec.questions)
            case ev.PhaseCompleted(change=change) if change:
                self._end(time, "passed", summary=change.summary or change.commit_subject)
            case ev.PhaseCompleted(inspection=inspection) if inspection:
                self._end_inspection(time, inspection)
            case ev.PhaseCompleted(triage=triage) if triage:
                self._end(time, "passed", summary=f"{triage.action}: {triage.reason}", details=triage.files)
            case ev.QaVerdict():  # in the same transaction as its phase's end
                self._end_qa(time, event)
            case ev.PhaseFailed():
                self._end(time, "failed", summary=f"{event.category}: {event.error}", output=event.output)
            case ev.PhaseInterrupted():
                self._end(time, "interrupted", summary=event.cause.replace("_", " "))

    def _end_inspection(self, time: datetime, inspection: InspectionReport) -> None:
        passed = not any(needs_action(finding) for finding in inspection.findings)
        details = tuple(finding.description for finding in inspection.findings)
        self._end(time, _outcome(passed), summary=inspection.summary, details=details)

    def _end_qa(self, time: datetime, event: ev.QaVerdict) -> None:
        details = [f"{each.id} is not met: {each.evidence}" for each in event.criteria if each.status == "not_met"]
        details += [finding.description for finding in event.findings]
        passed = event.verdict != "AC_NOT_MET"
        self._end(time, _outcome(passed), summary=f"{event.verdict}: {event.summary}", details=tuple(details))

    def _follow_commands(self, event: ev.Event, time: datetime) -> None:
        match event:
            case ev.WorktreeRequested():
                self._begin(StepView("command", "worktree", time))
            case ev.WorktreeReady():
                self._end(time, "passed", summary=f"from {event.base_branch} at {event.tip.base[:7]}")
            case ev.ServiceStarted():
                self._begin(StepView("command", "service", time, summary=event.name))
            case ev.SetupStarted() if event.commands:
                self._begin(StepView("command", "setup", time, summary="; ".join(event.commands)))
            case ev.ServiceReady() | ev.SetupCompleted():
                self._end(time, "passed")
            case ev.ChecksStarted(on_base=True):
                self._begin(StepView("command", "base checks", time))
            case ev.ChecksStarted():
                self._begin(StepView("command", "checks", time))
            case ev.ChecksCompleted():
                self._end_checks(time, event)
            case ev.PushRequested():
                self._begin(StepView("command", "push", time, summary=event.commit[:7]))
            case ev.BranchPushed():
                self._end(time, "passed")
            case ev.ArtifactsFound():
                paths = ", ".join(artifact.path for artifact in event.artifacts)
                self._fail("commit", time, f"held up by {paths}", output="")
            case ev.HookRejected():
                self._fail(event.action, time, f"a git hook rejected the {event.action}", event.output)
            case ev.StepFailed():
                self._fail(event.step.replace("_", " "), time, event.error.message, event.error.output)

    def _follow_experiments(self, event: ev.Event, time: datetime, state: State) -> None:
        match event:
            case ev.ExperimentStarted():
                self._begin(StepView("command", EXPERIMENTS[event.name], time))
            case ev.TestsOnBaseStarted():
                self._begin(StepView("command", "old source", time))
            case ev.FailuresCompared():
                self._end_comparison(time, event)
            case ev.EvidenceCommandsRun():
                self._end_evidence_commands(time, event)
            case ev.BaseTestsTried():
                self._end(time, _outcome(not event.broken.count), summary=_found(state, "base_tests"))
            case ev.TestsTried():
                self._end(time, "passed", summary=_found(state, "new_tests"))
            case ev.HunksReverted():
                self._end(time, "passed", summary=_found(state, "hunks"))

    def _end_comparison(self, time: datetime, event: ev.FailuresCompared) -> None:
        parts = list(dict.fromkeys(f"{flake.command}: flaky" for flake in event.flaky))
        for failure in event.failures:
            if failure.flaky:
                continue
            parts.append(f"{failure.command}: {'new failures' if failure.is_new else 'fails on the base too'}")
        details = tuple(test.name for failure in event.failures for test in failure.new_tests.items)
        passed = not any(failure.is_new for failure in event.failures)
        self._end(time, _outcome(passed), summary="; ".join(parts), details=details)

    def _end_evidence_commands(self, time: datetime, event: ev.EvidenceCommandsRun) -> None:
        summary = "; ".join(f"{run.criterion}: {run.outcome}" for run in event.runs) or "setup failed there"
        failed = [run.result for run in event.runs if run.failed and run.result]
        if event.setup_failure:
            failed.append(event.setup_failure)
        if failed and not event.on_base:  # on the base they are meant to fail
            self._end_failed_commands(time, summary, failed)
        else:
            self._end(time, "passed", summary=summary)

    def _end_failed_commands(self, time: datetime, summary: str, failed: list[CommandResult]) -> None:
        failures = tuple(CommandOutput(each.command, each.outcome, each.output, each.output_file) for each in failed)
        self._end(time, "failed", summary=summary, output=failures[0].output, file=failures[0].file, failures=failures)

    def _end_checks(self, time: datetime, event: ev.ChecksCompleted) -> None:
        failed = [result for result in event.results if not result.passed]
        if failed:
            summary = "; ".join(f"{result.command}: {result.outcome}" for result in failed)
            self._end_failed_commands(time, summary, failed)
        elif event.edits and not event.on_base:
            summary = "; ".join(f"{edit.command}: {CHANGED_FILES}" for edit in event.edits)
            self._end(time, "failed", summary=summary, output=event.edits[0].patch)
        elif event.results:
            self._end(time, "passed", summary="; ".join(result.command for result in event.results))
        elif event.setup_failure:
            setup = event.setup_failure
            self._end(time, "failed", summary="setup failed there", output=setup.output, file=setup.output_file)
        else:
            self._end(time, "failed", summary="setup failed there")

    def _fail(self, name: str, time: datetime, summary: str, output: str) -> None:
        """End the open step as failed. If no phase or command is open, add a command of this name to fail."""
        if self._open_index is None or self._steps[self._open_index].kind == "wait":
            self._begin(StepView("command", name, time))
        self._end(time, "failed", summary=summary, output=output)

    def _begin(self, step: StepView) -> None:
        self._end(step.started, "interrupted")
        self._open_index = len(self._steps)
        self._steps.append(step)

    def _update(self, **fields: Any) -> None:
        """Set fields of the open step, if there is one."""
        if self._open_index is not None:
            self._steps[self._open_index] = replace(self._steps[self._open_index], **fields)

    def _end(self, time: datetime, outcome: StepOutcome, **fields: Any) -> None:
        self._update(ended=time, outcome=outcome, **fields)
        self._open_index = None


def _outcome(passed: bool) -> StepOutcome:
    if passed:
        return "passed"
    return "failed"


def _found(state: State, kind: EvidenceKind) -> str:
    """Return what the experiment that has just ended has shown."""
    return " ".join(line.text for line in evidence_lines(state) if line.kind == kind)


def _notes(event: ev.Event, forge: ForgeWords) -> Iterator[tuple[str, StepOutcome, str]]:
    """Yield the name, outcome and summary of each note that the event adds to the timeline."""
    match event:
        case ev.PromptSent() if event.commenter:
            yield "comment", "passed", f"{event.commenter}: {event.text}"
        case ev.PromptSent():
            yield "you", "passed", event.text
        case ev.PromptAnswered():
            yield "answer", "passed", event.text
        case ev.Approved(point="plan"):
            yield "you", "passed", "approved the plan"
        case ev.Approved():
            yield "you", "passed", "approved publishing"
        case ev.CancelRequested(rejects="plan"):
            yield "you", "passed", "rejected the plan"
        case ev.CancelRequested(rejects="publish"):
            yield "you", "passed", "rejected the change"
        case ev.CancelRequested():
            yield "you", "passed", "cancelled it"
        case ev.IssueTaken():
            yield "you", "passed", "took it over"
        case ev.IssueReleased():
            yield "you", "passed", "gave it back"
        case ev.DuplicatesSearched() if event.error:
            yield "duplicate", "interrupted", f"the search failed: {event.error}"
        case ev.DuplicatesSearched():
            for duplicate in event.found:
                yield "duplicate", "interrupted", duplicate.describe(forge)
        case ev.GuardRefused():
            yield "guard", "interrupted", f"refused {event.text} ({event.rule})"
        case ev.NetworkRefused():
            yield "network", "interrupted", f"refused {event.refusal}"
        case ev.BranchUpdated() if event.method != "none":
            yield event.method, "passed", f"up to date with {event.tip.base[:7]}"
        case ev.WorkKept():
            yield "kept", "passed", f"{ev.KEPT[event.why]}: {event.place}"
        case ev.ConflictFound():
            yield "conflict", "failed", ", ".join(event.paths)
        case ev.GateClosed():
            yield "ready gate", _outcome(event.ready), event.reason
        case ev.PrOpened():
            yield forge.pull_abbreviation, "passed", f"opened {forge.pull_sign}{event.number}"
        case ev.PrEvent():
            yield forge.pull_abbreviation, "passed", f"updated {forge.pull_sign}{event.number}"
        case ev.CiReported(outcome="passed"):
            yield "CI", "passed", f"passed on {event.commit[:7]}"
        case ev.CiReported(outcome="failed"):
            failed_jobs = ", ".join(job.name for job in event.jobs if job.outcome == "failed")
            yield "CI", "failed", f"failed: {failed_jobs}"
        case ev.ReviewReceived():
            for comment in event.comments:
                yield "review", "passed", f"{comment.author}: {comment.body}"
        case ev.PrClosed(merged=True):
            yield forge.pull_abbreviation, "passed", f"merged into {event.base}"
        case ev.PrClosed():
            yield forge.pull_abbreviation, "passed", "closed without a merge"
        case ev.IssueWithdrawn():
            yield "issue", "interrupted", event.why
        case ev.EventsLost():
            yield "repair", "interrupted", "the log was damaged, so steps may be missing above"
        case ev.WorkImported():
            yield "import", "passed", ", ".join(f"{name} {status}" for name, status in event.phases.items())


def _is_instant_queueing(step: StepView) -> bool:
    if step.kind != "wait" or step.name != QUEUED or step.summary or step.ended is None:
        return False
    return (step.ended - step.started).total_seconds() < SHORTEST_QUEUE_SECONDS

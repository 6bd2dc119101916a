"""An issue's runs, step by step. It is told from the issue's own events on request, and has no table."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.results import CHANGED_FILES
from sequantd.projections.runs import QUEUED, WORKING, span_kind
from sequantd.protocol import RunView, StepOutcome, StepView
from sequantd.workflow.fold import apply
from sequantd.workflow.review.findings import acted_on
from sequantd.workflow.state import State

SHORTEST_QUEUE_SECONDS = 1  # every run is queued for an instant


def story(records: Iterable[ev.Record]) -> list[RunView]:
    state, runs = None, list[_Telling]()
    for record in records:
        before, state = state, apply(state, record)
        if isinstance(event := record.event, ev.RunEnqueued):
            number = state.run.number
            view = RunView(f"{record.ref}@{number}", state.ref, number, event.cause, event.reactions, record.time)
            runs.append(_Telling(view))
        runs[-1].hear(record, before, state)
    return [run.told() for run in runs]


class _Telling:
    def __init__(self, run: RunView) -> None:
        self._run, self._last = run, run.opened
        self._steps: list[StepView] = []
        self._open: int | None = None

    def told(self) -> RunView:
        cost = round(sum(step.cost_usd or 0 for step in self._steps), 8)
        return replace(self._run, cost_usd=cost, steps=tuple(filter(_worth_telling, self._steps)))

    def hear(self, record: ev.Record, before: State | None, state: State) -> None:
        event, now = record.event, span_kind(state)
        crashed = isinstance(event, ev.RunInterrupted) and event.cause == "crash"
        time, self._last = self._last if crashed else record.time, record.time
        if now != span_kind(before):
            self._end(time, "interrupted" if span_kind(before) == WORKING else "passed")
            if now and now != WORKING:
                why = "the daemon had stopped" if isinstance(event, ev.RunInterrupted) else ""
                self._begin(StepView("wait", now, time, summary=state.wait.detail if state.wait else why))
        self._follow_phases(event, time)
        self._follow_commands(event, time)
        for name, outcome, summary in _notes(event):
            self._steps.append(StepView("note", name, time, time, outcome, summary))
        if isinstance(event, ev.RunStarted):
            self._run = replace(self._run, started=time)
        if isinstance(event, ev.RunCompleted):
            self._run = replace(self._run, ended=time, status=event.status, error=event.error)

    def _follow_phases(self, event: ev.Event, time: datetime) -> None:
        if isinstance(event, ev.PhaseEnded) and event.usage:
            self._amend(model=event.usage.model, cost_usd=event.usage.cost_usd)
        match event:
            case ev.PhaseStarted():
                step = StepView("phase", event.phase, time, file=event.transcript, model=event.model)
                self._begin(replace(step, iteration=event.iteration, attempt=event.attempt))
            case ev.PhaseCompleted(spec=spec) if spec:
                self._end(time, "passed", summary=spec.plan, details=spec.questions)
            case ev.PhaseCompleted(change=change) if change:
                self._end(time, "passed", summary=change.summary or change.commit_subject)
            case ev.PhaseCompleted(inspection=seen) if seen:
                found = tuple(each.description for each in seen.findings)
                outcome: StepOutcome = "failed" if any(map(acted_on, seen.findings)) else "passed"
                self._end(time, outcome, summary=seen.summary, details=found)
            case ev.QaVerdict():  # in the same transaction as its phase's end
                unmet = (
                    f"{each.id} is not met: {each.evidence}" for each in event.criteria if each.status == "not_met"
                )
                found = (*unmet, *(each.description for each in event.findings))
                outcome = "failed" if event.verdict == "AC_NOT_MET" else "passed"
                self._end(time, outcome, summary=f"{event.verdict}: {event.summary}", details=found)
            case ev.PhaseFailed():
                self._end(time, "failed", summary=f"{event.category}: {event.error}", output=event.output)
            case ev.PhaseInterrupted():
                self._end(time, "interrupted", summary=event.cause.replace("_", " "))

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
            case ev.ChecksStarted():
                self._begin(StepView("command", "base checks" if event.on_base else "checks", time))
            case ev.ChecksCompleted():
                self._checked(time, event)
            case ev.TestsTrialStarted():
                self._begin(StepView("command", "old source", time))
            case ev.TestsTried():
                how = "fail" if event.red else "pass even" if event.results else "could not be run"
                self._end(time, "passed", summary=f"the new tests {how} without the change")
            case ev.PushRequested():
                self._begin(StepView("command", "push", time, summary=event.commit[:7]))
            case ev.BranchPushed():
                self._end(time, "passed")
            case ev.ArtifactsFound():
                self._fail("commit", time, f"held up by {', '.join(each.path for each in event.artifacts)}", "")
            case ev.HookRejected():
                self._fail(event.action, time, f"a git hook rejected the {event.action}", event.output)
            case ev.StepFailed():
                self._fail(event.step.replace("_", " "), time, event.error.message, event.error.output)

    def _checked(self, time: datetime, event: ev.ChecksCompleted) -> None:
        results = event.results
        if red := [result for result in results if not result.passed]:
            summary = "; ".join(f"{result.command}: {result.outcome}" for result in red)
            self._end(time, "failed", summary=summary, output=red[0].output, file=red[0].output_file)
        elif event.edits and not event.on_base:
            summary = "; ".join(f"{edit.command}: {CHANGED_FILES}" for edit in event.edits)
            self._end(time, "failed", summary=summary, output=event.edits[0].patch)
        else:
            summary = "; ".join(result.command for result in results) or "setup failed there"
            self._end(time, "passed" if results else "failed", summary=summary)

    def _fail(self, name: str, time: datetime, summary: str, output: str) -> None:
        if self._open is None or self._steps[self._open].kind == "wait":
            self._begin(StepView("command", name, time))
        self._end(time, "failed", summary=summary, output=output)

    def _begin(self, step: StepView) -> None:
        self._end(step.started, "interrupted")
        self._open = len(self._steps)
        self._steps.append(step)

    def _amend(self, **fields: Any) -> None:
        if self._open is not None:
            self._steps[self._open] = replace(self._steps[self._open], **fields)

    def _end(self, time: datetime, outcome: StepOutcome, **fields: Any) -> None:
        self._amend(ended=time, outcome=outcome, **fields)
        self._open = None


def _notes(event: ev.Event) -> Iterator[tuple[str, StepOutcome, str]]:
    match event:
        case ev.PromptSent():
            yield "you", "passed", event.text
        case ev.PromptAnswered():
            yield "answer", "passed", event.text
        case ev.Approved():
            yield "you", "passed", "approved the plan" if event.gate == "plan" else "approved publishing"
        case ev.CancelRequested():
            yield "you", "passed", "cancelled it"
        case ev.IssueTaken() | ev.IssueReleased():
            yield "you", "passed", "took it over" if isinstance(event, ev.IssueTaken) else "gave it back"
        case ev.GuardRefused():
            yield "guard", "interrupted", f"refused {event.text} ({event.rule})"
        case ev.BranchUpdated() if event.method != "none":
            yield event.method, "passed", f"up to date with {event.tip.base[:7]}"
        case ev.WorkKept():
            yield "kept", "passed", f"{ev.KEPT[event.why]}: {event.place}"
        case ev.ConflictFound():
            yield "conflict", "failed", ", ".join(event.paths)
        case ev.GateClosed():
            yield "ready gate", "passed" if event.ready else "failed", event.reason
        case ev.PrEvent():
            yield "PR", "passed", f"{'opened' if isinstance(event, ev.PrOpened) else 'updated'} #{event.number}"
        case ev.CiReported(outcome="passed"):
            yield "CI", "passed", f"passed on {event.commit[:7]}"
        case ev.CiReported(outcome="failed"):
            yield "CI", "failed", f"failed: {', '.join(job.name for job in event.jobs if job.outcome == 'failed')}"
        case ev.ReviewReceived():
            yield from (("review", "passed", f"{each.author}: {each.body}") for each in event.comments)
        case ev.PrClosed():
            yield "PR", "passed", f"merged into {event.base}" if event.merged else "closed without a merge"
        case ev.IssueWithdrawn():
            yield "issue", "interrupted", event.why
        case ev.WorkImported():
            yield "import", "passed", ", ".join(f"{name} {status}" for name, status in event.phases.items())


def _worth_telling(step: StepView) -> bool:
    brief = step.ended and (step.ended - step.started).total_seconds() < SHORTEST_QUEUE_SECONDS
    return not (step.kind == "wait" and step.name == QUEUED and brief and not step.summary)

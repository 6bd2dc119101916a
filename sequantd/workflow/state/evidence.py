"""What the checks and the reviews have found. Each result names the commit that it holds for."""

from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.phases import EXEC, LOOP
from sequantd.model.reports import ChangeReport, Finding, InspectionReport, Mutation
from sequantd.model.value import Value
from sequantd.workflow.review.findings import needs_action
from sequantd.workflow.state.passes import Passes
from sequantd.workflow.state.run import CarryOver

if TYPE_CHECKING:
    from sequantd.workflow.state import State


class Inspection(Value):
    """The latest report of a phase that only reads, other than spec and qa."""

    phase: str
    commit: str
    summary: str
    findings: tuple[Finding, ...]
    worked_on_since: bool = False  # by exec or loop


class Evidence(Value):
    """The latest results. They may be of an earlier commit: `State` has those that hold for the present one."""

    checks: ev.ChecksCompleted | None = None
    base_checks: ev.ChecksCompleted | None = None
    comparison: ev.FailuresCompared | None = None  # of `checks` with `base_checks`
    flaky: tuple[ev.Flake, ...] = ()  # on any commit of the change, unless the test was its own
    commands: ev.EvidenceCommandsRun | None = None
    base_commands: ev.EvidenceCommandsRun | None = None

    # The experiments
    base_tests: ev.BaseTestsTried | None = None
    old_source_tests: ev.TestsTried | None = None
    reverts: ev.HunksReverted | None = None

    mutations: tuple[Mutation, ...] = ()  # oldest first
    inspections: tuple[Inspection, ...] = ()
    review: ev.QaVerdict | None = None
    passes: Passes = Passes()
    notes: tuple[Finding, ...] = ()  # the findings of every review that are only for the reader
    approved_commit: str | None = None  # a person has approved publishing it

    def in_new_run(self, event: ev.RunEnqueued, carried: CarryOver) -> Self:
        inspections = tuple(each for each in self.inspections if each.phase in carried.inspections)
        after = replace(self, inspections=inspections, base_checks=None)
        if not carried.keeps_iterations or "review" in carried.dropped:
            after = replace(after, passes=Passes())
        if "checks" in carried.dropped:
            after = replace(after, checks=None, comparison=None)
        if carried.dropped & {"checks", "review", "spec"}:  # with the last two, the criteria may have changed
            after = replace(after, commands=None, base_commands=None)
        if event.posted and self.base_commands and self.base_commands.before_work:
            after = replace(after, base_commands=None)  # the plan may give other commands
        if "experiments" in carried.dropped:
            after = replace(after, base_tests=None, old_source_tests=None, reverts=None)
        if "review" in carried.dropped:
            after = replace(after, review=None)
        if "notes" in carried.dropped:
            after = replace(after, notes=(), flaky=())
        if "approval" in carried.dropped:
            after = replace(after, approved_commit=None)
        if "branch" in carried.dropped:
            after = replace(after, mutations=())
        return after

    def apply(self, event: ev.Event, before: "State") -> Self:
        return replace(self._apply_results(event, before), passes=self.passes.apply(event))

    def _apply_results(self, event: ev.Event, before: "State") -> Self:
        match event:
            case ev.ChecksCompleted(on_base=True):
                return replace(self, base_checks=event)
            case ev.ChecksCompleted():
                return replace(self, checks=event, comparison=None)
            case ev.FailuresCompared():
                return self._with_comparison(event)
            case ev.EvidenceCommandsRun(on_base=True):
                return replace(self, base_commands=event)
            case ev.EvidenceCommandsRun():
                return replace(self, commands=event)
            case ev.BaseTestsTried():
                return replace(self, base_tests=event)
            case ev.TestsTried():
                return replace(self, old_source_tests=event)
            case ev.HunksReverted():
                return replace(self, reverts=event)
            case ev.PhaseCompleted(inspection=InspectionReport() as report):
                others = tuple(each for each in self.inspections if each.phase != event.phase)
                inspection = Inspection(event.phase, before.tip.head, report.summary, report.findings)
                return replace(self, inspections=(*others, inspection))
            case ev.PhaseCompleted(change=ChangeReport() as change) if before.implementation.pending:
                return self._with_change(event.phase, change)
            case ev.ChangesCommitted() if before.implementation.has_new_description and event.tip == before.tip:
                return replace(self, review=None)  # it was of another title or description
            case ev.QaVerdict():
                return self._with_review(event)
            case ev.Approved(point="publish"):
                return replace(self, approved_commit=event.commit)
            case ev.WorktreeReady():
                return self._with_worktree(event, before)
            case ev.BranchUpdated(took_commits=False):
                return self._rebased(before.tip.head, event.tip.head)
            case ev.GateOpened() if before.gate.progress is None:
                return replace(self, review=None)  # the gate begins with a review of its own
            case ev.IssueReleased():
                return replace(self, checks=None, base_checks=None, comparison=None, commands=None)
        return self

    def _with_comparison(self, event: ev.FailuresCompared) -> Self:
        checks = self.checks
        if checks:
            reruns = {result.command: result for result in event.reruns}
            checks = replace(checks, results=tuple(reruns.get(each.command, each) for each in checks.results))
        flaky = [each for each in event.flaky if not each.new_tests.count]
        return replace(self, checks=checks, comparison=event, flaky=(*self.flaky, *flaky))

    def _with_change(self, phase: str, change: ChangeReport) -> Self:
        inspections = self.inspections
        if phase in (EXEC, LOOP):
            inspections = tuple(replace(each, worked_on_since=True) for each in inspections)
        return replace(self, inspections=inspections, mutations=(*self.mutations, *change.mutations))

    def _with_review(self, review: ev.QaVerdict) -> Self:
        notes = {each.description: each for each in self.notes}
        for finding in review.findings:
            if not needs_action(finding):
                notes[finding.description] = finding
        return replace(self, review=review, notes=tuple(notes.values()))

    def _with_worktree(self, event: ev.WorktreeReady, before: "State") -> Self:
        new_mutations = tuple(each for each in event.mutations if each not in self.mutations)
        after = replace(self, mutations=(*self.mutations, *new_mutations))
        if event.tip.base != before.tip.base:
            after = replace(after, review=None)
        return after

    def _rebased(self, old: str, new: str) -> Self:
        """The review, the experiments and an approval hold after a rebase without conflicts. The checks do not."""
        inspections = []
        for inspection in self.inspections:
            if inspection.commit == old:
                inspections.append(replace(inspection, commit=new))
            else:
                inspections.append(inspection)
        after = replace(self, inspections=tuple(inspections))
        if self.review and self.review.commit == old:
            after = replace(after, review=replace(self.review, commit=new))
        if self.old_source_tests and self.old_source_tests.commit == old:
            after = replace(after, old_source_tests=replace(self.old_source_tests, commit=new))
        if self.base_tests and self.base_tests.commit == old:
            after = replace(after, base_tests=replace(self.base_tests, commit=new))
        if self.reverts and self.reverts.commit == old:
            after = replace(after, reverts=replace(self.reverts, commit=new))
        if self.approved_commit == old:
            after = replace(after, approved_commit=new)
        return after

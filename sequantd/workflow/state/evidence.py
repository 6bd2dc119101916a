"""What the checks and the reviews have found. Each result names the commit that it holds for."""

from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.phases import EXEC, LOOP
from sequantd.model.reports import ChangeReport, Finding, InspectionReport, Mutation
from sequantd.model.value import Value
from sequantd.workflow.review.findings import needs_action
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
    old_source_tests: ev.TestsTried | None = None  # the checks, run with the branch's tests on the base's source
    mutations: tuple[Mutation, ...] = ()  # oldest first
    inspections: tuple[Inspection, ...] = ()
    review: ev.QaVerdict | None = None
    notes: tuple[Finding, ...] = ()  # the findings of every review that are only for the reader
    approved_commit: str | None = None  # a person has approved publishing it

    def in_new_run(self, carried: CarryOver) -> Self:
        inspections = tuple(each for each in self.inspections if each.phase in carried.inspections)
        after = replace(self, inspections=inspections, base_checks=None)
        if "checks" in carried.dropped:
            after = replace(after, checks=None)
        if "old_source_tests" in carried.dropped:
            after = replace(after, old_source_tests=None)
        if "review" in carried.dropped:
            after = replace(after, review=None)
        if "notes" in carried.dropped:
            after = replace(after, notes=())
        if "approval" in carried.dropped:
            after = replace(after, approved_commit=None)
        if "branch" in carried.dropped:
            after = replace(after, mutations=())
        return after

    def apply(self, event: ev.Event, before: "State") -> Self:
        match event:
            case ev.ChecksCompleted(on_base=True):
                return replace(self, base_checks=event)
            case ev.ChecksCompleted():
                return replace(self, checks=event)
            case ev.TestsTried():
                return replace(self, old_source_tests=event)
            case ev.PhaseCompleted(inspection=InspectionReport() as report):
                others = tuple(each for each in self.inspections if each.phase != event.phase)
                inspection = Inspection(event.phase, before.tip.head, report.summary, report.findings)
                return replace(self, inspections=(*others, inspection))
            case ev.PhaseCompleted(change=ChangeReport() as change) if before.implementation.pending:
                return self._with_change(event.phase, change)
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
                return replace(self, checks=None, base_checks=None)
        return self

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
        """What was reviewed or approved still holds after a rebase without conflicts. The checks do not."""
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
        if self.approved_commit == old:
            after = replace(after, approved_commit=new)
        return after

"""How far the ready gate has got. Its rules are in `review/ready_gate.py`."""

from typing import Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.options import FROM_GATE
from sequantd.model.reports import Finding
from sequantd.model.statuses import GateReason
from sequantd.model.value import Value
from sequantd.workflow.review.findings import findings_to_fix
from sequantd.workflow.state.run import CarryOver


class GateProgress(Value):
    """What the ready gate has done, over all runs."""

    reviews: int = 0
    tokens: int = 0
    uncounted_tokens: int = 0  # those of earlier runs, which do not count against the budget
    open_findings: tuple[Finding, ...] = ()  # given to loop, and not yet seen to be fixed
    fixed: tuple[Finding, ...] = ()
    standalone: bool = False  # `sequantctl ready` opened it, and not a run that had passed its phases
    empty_reason: GateReason | None = None  # the branch had no commits to review
    report: ev.GateClosed | None = None

    def apply(self, event: ev.Event) -> Self:
        match event:
            case ev.PhaseStarted():
                open_findings = tuple(dict.fromkeys((*self.open_findings, *event.findings)))
                return replace(self, open_findings=open_findings, report=None)
            case ev.PhaseEnded() if event.usage:
                return replace(self, tokens=self.tokens + event.usage.input_tokens + event.usage.output_tokens)
            case ev.QaVerdict():
                return self._with_review(event)
            case ev.ChecksCompleted(on_base=False) if not all(result.passed for result in event.results):
                return replace(self, report=None)
            case ev.ConflictFound() | ev.BranchUpdated(took_commits=True):
                return replace(self, report=None)
            case ev.GateClosed():
                return replace(self, report=event)
        return self

    def _with_review(self, review: ev.QaVerdict) -> Self:
        known = dict.fromkeys((*self.fixed, *self.open_findings))
        still_open = tuple(finding for finding in known if _may_remain(finding, review))
        fixed = tuple(finding for finding in known if finding not in still_open)
        return replace(self, reviews=self.reviews + 1, open_findings=still_open, fixed=fixed)


def _may_remain(finding: Finding, review: ev.QaVerdict) -> bool:
    """A new reviewer says the same thing in other words, so any open finding of the same category may be this one."""
    if finding.description in review.suggestions:
        return True
    if any(each.description == finding.description for each in review.findings):
        return True
    return any(each.category == finding.category for each in findings_to_fix(review.findings))


class Gate(Value):
    """The ready gate."""

    is_open: bool = False  # this run is at the gate, or past it
    progress: GateProgress | None = None

    def in_new_run(self, event: ev.RunEnqueued, carried: CarryOver) -> "Gate":
        is_open = self.is_open and carried.keeps_gate_open
        if event.start == FROM_GATE:
            return Gate(is_open, GateProgress(standalone=True))
        if "gate" in carried.dropped:
            return Gate(is_open, None)
        return Gate(is_open, self.progress)

    def apply(self, event: ev.Event) -> Self:
        progress = self.progress
        if isinstance(event, ev.GateOpened):
            progress = progress or GateProgress()
            progress = replace(progress, uncounted_tokens=progress.tokens, empty_reason=event.empty, report=None)
            return replace(self, is_open=True, progress=progress)
        if progress is None:
            return self
        if isinstance(event, ev.IssueReleased):
            return replace(self, progress=replace(progress, report=None, empty_reason=None))
        if self.is_open:
            return replace(self, progress=progress.apply(event))
        return self

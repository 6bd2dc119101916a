"""What follows when a phase reports that the work is `not_needed` or `impossible`.

The run stops, and a person reads the evidence. There is one exception. Once the change is written, a later phase that
says `not_needed` and changes nothing may only mean that it has nothing to add: a reviewer's comment needs no edit, or
there is nothing to try in a browser. If the phase did not have to change anything, that counts as an ordinary report.
"""

from msgspec.structs import replace

from sequantd.model.failures import Category, Failure
from sequantd.model.phases import EXEC, LOOP, MERGER, QA, SPEC
from sequantd.model.reports import ChangeReport, InspectionReport, ReportWithOutcome
from sequantd.workflow.state import State

GO_ON_AS_IT_IS = "Add -m HINT to the retry, or --from checks to go on with the branch as it is"


def may_only_have_nothing_to_add(state: State, phase: str, report: ReportWithOutcome, *, changed: bool) -> bool:
    """Return whether a report's `not_needed` may be about the phase's own task, and not about the issue."""
    if report.outcome != "not_needed" or changed or phase in (SPEC, EXEC, QA, MERGER):
        return False
    return not state.exec_to_come and not state.run.ends_before_exec


def as_ordinary(report: ChangeReport | InspectionReport) -> ChangeReport | InspectionReport:
    """Return the report with its evidence where people read it: in the summary, and in the reply to a reviewer."""
    evidence = report.outcome_evidence
    summary = f"{report.summary}\n\n{evidence}".strip()
    if isinstance(report, InspectionReport):
        return replace(report, summary=summary)
    if report.reply.strip() or report.thread_replies:
        return replace(report, summary=summary)
    return replace(report, summary=summary, reply=evidence)


def failure_for(state: State, phase: str, report: ReportWithOutcome) -> Failure:
    """Return why the run stops at a report whose outcome is not `done`."""
    assert report.outcome != "done"
    category: Category = report.outcome
    claim = "this cannot be done as asked"
    remedy = "Change the issue, or add -m HINT to the retry"
    if category == "not_needed":
        claim = "nothing needs to change"
        remedy = "Close the issue, or say what is missing by adding -m HINT to the retry"
    if category == "not_needed" and phase == LOOP:
        claim = "no further change is needed"
    if phase not in (SPEC, QA, MERGER, *state.run.judges) and _branch_holds_a_change(state):
        remedy = GO_ON_AS_IT_IS
    evidence = report.outcome_evidence or "it gave no evidence."
    return Failure(category, f"{phase} reports that {claim}: {evidence}", remedy)


def _branch_holds_a_change(state: State) -> bool:
    return state.tip.files > 0 and not state.implementation.only_preparation

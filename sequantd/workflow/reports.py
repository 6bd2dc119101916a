"""What an agent returns. These types are also the JSON schemas that the model is shown."""

from typing import Literal

from sequantd.workflow.value import Value

Verdict = Literal["READY_FOR_MERGE", "AC_MET_BUT_NOT_A_PLUS", "NEEDS_VERIFICATION", "AC_NOT_MET"]
CriterionStatus = Literal["met", "not_met", "pending"]
GapCategory = Literal["requirement_gap", "dependency_gap", "test_gap", "repository_gap", "risk_gap", "execution_gap"]
GapAction = Literal["fix_now", "document", "pause_for_human"]


class ProposedCriterion(Value):
    id: str
    description: str


class SpecReport(Value):
    plan: str
    criteria: tuple[ProposedCriterion, ...] = ()
    questions: tuple[str, ...] = ()
    phases: tuple[str, ...] = ()


class Mutation(Value):
    ac: str
    mutation: str
    failed_test: str


class ChangeReport(Value):
    summary: str
    commit_subject: str = ""
    mutations: tuple[Mutation, ...] = ()


class Assessment(Value):
    id: str
    status: CriterionStatus
    evidence: str = ""


class Finding(Value):
    category: GapCategory
    description: str
    evidence: str
    recommended_action: GapAction
    affected_criteria: tuple[str, ...] = ()
    non_goal: bool | None = None


class InspectionReport(Value):
    summary: str
    findings: tuple[Finding, ...] = ()


class QaReport(Value):
    verdict: Verdict
    summary: str
    criteria: tuple[Assessment, ...] = ()
    findings: tuple[Finding, ...] = ()
    suggestions: tuple[str, ...] = ()


class BareVerdict(QaReport):
    """Read from text that does not go through the criteria."""


Report = SpecReport | ChangeReport | InspectionReport | QaReport

"""What an agent returns. These types are also the JSON schemas that the model is shown.

The schemas take their titles from the names of these classes, so a rename changes what the model reads.
So would a docstring, which is why these classes have comments instead.
A report's `stored_name` is the name of its files in `agents/prompts/`.
"""

from typing import ClassVar, Literal, TypeGuard

from sequantd.model.value import Value

Verdict = Literal["READY_FOR_MERGE", "AC_MET_BUT_NOT_A_PLUS", "NEEDS_VERIFICATION", "AC_NOT_MET"]
CriterionStatus = Literal["met", "not_met", "pending"]
GapCategory = Literal[
    "requirement_gap", "dependency_gap", "test_gap", "repository_gap", "risk_gap", "execution_gap", "description_gap"
]  # fmt: skip
GapAction = Literal["fix_now", "document", "pause_for_human"]
PhaseOutcome = Literal["done", "not_needed", "impossible"]


# What every phase's report has. `workflow/stopping_early.py` says what follows from an outcome other than `done`.
class PhaseReport(Value, kw_only=True):
    outcome: PhaseOutcome = "done"
    outcome_evidence: str = ""


# An acceptance criterion that spec draws up, or one of the for which it proposes a command as evidence.
class ProposedCriterion(Value):
    id: str
    description: str
    evidence: str = ""


# spec's plan, or the questions that keep it from making one.
class SpecReport(PhaseReport):
    stored_name: ClassVar[str] = "spec"

    plan: str
    criteria: tuple[ProposedCriterion, ...] = ()
    questions: tuple[str, ...] = ()
    phases: tuple[str, ...] = ()
    files: tuple[str, ...] = ()


# A bug that an agent says it put in on purpose, to see a test of the criterion `ac` fail.
class Mutation(Value):
    ac: str
    mutation: str
    failed_test: str


# loop's answer in one thread of a review.
class ThreadReply(Value):
    thread: str
    text: str


# What a phase that writes says of its change. The pull request's title and description are of the whole change so far.
class ChangeReport(PhaseReport):
    stored_name: ClassVar[str] = "change"

    summary: str
    commit_subject: str = ""
    mutations: tuple[Mutation, ...] = ()
    commit_body: str = ""
    pr_title: str = ""
    pr_description: str = ""
    reply: str = ""
    thread_replies: tuple[ThreadReply, ...] = ()


# qa's judgement of one acceptance criterion.
class Assessment(Value):
    id: str
    status: CriterionStatus
    evidence: str = ""
    same_reason: bool = False  # it is not met for the reason that the review before gave


# Something that is wrong with the change, and what to do about it.
class Finding(Value):
    category: GapCategory
    description: str
    evidence: str
    recommended_action: GapAction
    affected_criteria: tuple[str, ...] = ()
    non_goal: bool | None = None


# What a phase that only reads has found, other than spec and qa.
class InspectionReport(PhaseReport):
    stored_name: ClassVar[str] = "inspection"

    summary: str
    findings: tuple[Finding, ...] = ()


# qa's answer to whether the issue calls for breaking a test of the base.
class ChangedTest(Value):
    name: str
    intended: bool
    reason: str = ""


# qa's review, as the agent gave it. `verdicts.judge` says what it amounts to.
class QaReport(PhaseReport):
    stored_name: ClassVar[str] = "qa"

    verdict: Verdict
    summary: str
    criteria: tuple[Assessment, ...] = ()
    findings: tuple[Finding, ...] = ()
    suggestions: tuple[str, ...] = ()
    changed_tests: tuple[ChangedTest, ...] = ()


class BareVerdict(QaReport):
    """A review that was read from plain text, which did not go through the criteria."""


# One of the smaller issues that could replace one that is too large.
class SplitPart(Value):
    title: str
    description: str


# What triage makes of an issue. `triage/actions.py` has the last word.
class TriageReport(Value):
    stored_name: ClassVar[str] = "triage"

    action: Literal["CLARIFY", "PARK", "CLOSE", "MERGE", "PROCEED"]
    reason: str
    need: str = ""
    resume_after: str = ""
    merge_target: int | None = None
    files: tuple[str, ...] = ()
    features: int = 1
    is_clear: bool = False
    split: tuple[SplitPart, ...] = ()


ReportWithOutcome = SpecReport | ChangeReport | InspectionReport | QaReport
Report = ReportWithOutcome | TriageReport


def has_outcome(kind: type[Report]) -> TypeGuard[type[ReportWithOutcome]]:
    """Return whether a kind of report has an outcome. Triage does no work, and has its actions instead."""
    return issubclass(kind, PhaseReport)


def with_only_outcome(kind: type[ReportWithOutcome], outcome: PhaseOutcome, evidence: str) -> ReportWithOutcome:
    """Return a report that says nothing but its outcome. As a review, it does not pass."""
    if issubclass(kind, QaReport):
        return kind("AC_NOT_MET", "", outcome=outcome, outcome_evidence=evidence)
    return kind("", outcome=outcome, outcome_evidence=evidence)

"""Which action an issue gets. What the forge and the log settle costs no agent."""

from collections.abc import Collection, Mapping

from sequantd.model.refs import IssueRef
from sequantd.model.statuses import LIVE
from sequantd.model.triage import Action
from sequantd.model.value import Value
from sequantd.triage.facts import ClosingPull, IssueFacts, OwnRun
from sequantd.workflow.reactions import PUBLISHED

FAR_BEHIND = 100  # commits of the base
GIVEN_UP = {"cancelled": "Its run was cancelled.", "abandoned": "The daemon's work on it was closed without a merge."}


class Choice(Value):
    """An action, and what goes with it."""

    action: Action | None  # None if the agent gave no report
    reason: str
    need: str = ""
    resume_after: str = ""
    merge_target: IssueRef | None = None
    warning: str = ""


def settled(facts: IssueFacts) -> Choice | None:
    """Return the action that follows from the facts alone, or None if an agent has to look at the issue."""
    status = facts.own_run.status if facts.own_run else None
    for pull in facts.pulls:
        if pull.is_merged:
            return Choice("CLOSE", f"{pull.name} by {pull.author} closes it, and is merged.")
    if status in LIVE:
        return Choice("PARK", "It is in the daemon's queue already.", resume_after="its run has ended")
    for pull in facts.pulls:
        if not _why_stale(pull):
            reason = f"{pull.name} by {pull.author} closes it, and is open."
            return Choice("PARK", reason, resume_after=f"{pull.ref.short_name} is merged or closed")
    if status in PUBLISHED and not facts.pulls:
        return Choice("PARK", "The daemon has finished its work on it.", resume_after="that work is merged")
    if facts.waits_for:
        names = ", ".join(other.name_beside(facts.ref) for other in facts.waits_for)
        return Choice("PARK", f"It depends on {names}.", resume_after=f"the work on {names} is done")
    if facts.own_run:
        return _after_stopped_run(facts.own_run)
    return None


def _after_stopped_run(run: OwnRun) -> Choice | None:
    """Return the action for an issue whose run has stopped for a person, or was given up by one."""
    if run.category == "approval":
        return Choice("PARK", run.error, resume_after="you have approved or rejected that")
    if not run.is_of_present_text:
        return None
    if run.status in GIVEN_UP:
        return Choice("PARK", GIVEN_UP[run.status], resume_after="you change the issue, or queue it yourself")
    if run.category == "not_needed":
        return Choice("CLOSE", run.error)
    if run.category in ("impossible", "question"):
        return Choice("CLARIFY", "Its last run stopped, and the issue has not changed since.", need=run.error)
    return None


def choose_actions(issues: Collection[IssueFacts], open_issues: Collection[IssueRef]) -> dict[IssueRef, Choice]:
    """Return each issue's action. `open_issues` are those that one can be merged into."""
    choices = {facts.ref: settled(facts) or _from_report(facts, open_issues) for facts in issues}
    for facts in sorted(issues, key=lambda facts: facts.ref.number or 0):
        if _is_in_merge_cycle(facts.ref, choices):
            target = choices[facts.ref].merge_target
            assert target
            choices[facts.ref] = _going_ahead(facts, f"It overlaps {target.short_name}, and is the older issue.")
    return choices


def _from_report(facts: IssueFacts, open_issues: Collection[IssueRef]) -> Choice:
    assert facts.answer
    report = facts.answer.report
    if report is None:
        return Choice(None, facts.answer.error)
    match report.action:
        case "CLARIFY":
            return Choice("CLARIFY", report.reason, need=report.need)
        case "PARK":
            return Choice("PARK", report.reason, resume_after=report.resume_after)
        case "CLOSE":
            return Choice("CLOSE", report.reason)
        case "PROCEED":
            return _going_ahead(facts, report.reason)
    for other in open_issues:
        if other != facts.ref and other.issue_number and other.issue_number == report.merge_target:
            return Choice("MERGE", report.reason, merge_target=other)
    return Choice("MERGE", report.reason, warning="the agent named no other open issue")


def _going_ahead(facts: IssueFacts, reason: str) -> Choice:
    """Return PROCEED, or REWRITE if the issue has a pull request. Any that it has here is stale."""
    if not facts.pulls:
        return Choice("PROCEED", reason)
    pull = facts.pulls[-1]
    return Choice("REWRITE", f"{pull.name} by {pull.author} {_why_stale(pull)}. {reason}")


def _why_stale(pull: ClosingPull) -> str:
    if pull.has_conflicts:
        return "conflicts with the base"
    if pull.commits_behind >= FAR_BEHIND:
        return f"is {pull.commits_behind} commits behind the base"
    return ""


def _is_in_merge_cycle(start: IssueRef, choices: Mapping[IssueRef, Choice]) -> bool:
    """Return whether following the merge targets leads back. Each agent sees one issue, so two may name each other."""
    ref: IssueRef | None = start
    for _ in choices:
        if ref not in choices:
            return False
        assert ref
        ref = choices[ref].merge_target
        if ref == start:
            return True
    return False

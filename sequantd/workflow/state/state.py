"""The whole state of an issue, and the questions that need several sub-states to answer."""

from typing import TypeVar

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.issue import Criterion
from sequantd.model.options import ApprovalPoint
from sequantd.model.phases import EXEC, QA
from sequantd.model.refs import IssueRef
from sequantd.model.relations import StackParent
from sequantd.model.results import TAKEN, CheckEdit, CommandResult, Tip, Wait
from sequantd.model.statuses import Status
from sequantd.model.value import Value
from sequantd.workflow.review.findings import criterion_key
from sequantd.workflow.state.attempts import Attempts
from sequantd.workflow.state.base import Base
from sequantd.workflow.state.comments import Comments
from sequantd.workflow.state.evidence import Evidence, Inspection
from sequantd.workflow.state.feedback import Feedback
from sequantd.workflow.state.gate import Gate, GateProgress
from sequantd.workflow.state.implementation import Implementation
from sequantd.workflow.state.inbox import Inbox
from sequantd.workflow.state.publication import Publication
from sequantd.workflow.state.run import Run
from sequantd.workflow.state.scheduling import Scheduling
from sequantd.workflow.state.services import Services
from sequantd.workflow.state.visibility import Visibility
from sequantd.workflow.state.workspace import Workspace

Result = TypeVar(
    "Result", ev.ChecksCompleted, ev.EvidenceCommandsRun, ev.BaseTestsTried, ev.TestsTried, ev.HunksReverted
)


class State(Value):
    """All that the log says about one issue."""

    ref: IssueRef
    run: Run
    scheduling: Scheduling = Scheduling()
    workspace: Workspace = Workspace()
    base: Base = Base()
    services: Services = Services()
    attempts: Attempts = Attempts()
    implementation: Implementation = Implementation()
    evidence: Evidence = Evidence()
    gate: Gate = Gate()
    publication: Publication = Publication()
    feedback: Feedback = Feedback()
    comments: Comments = Comments()
    inbox: Inbox = Inbox()
    visibility: Visibility = Visibility()

    # Where the issue stands

    @property
    def status(self) -> Status:
        result = self.scheduling.result
        closed = self.publication.closed
        if self.wait:
            return "waiting"
        if result and closed:
            return closed.outcome
        if result:
            return result.status
        if self.scheduling.started:
            return "in_progress"
        return "not_started"

    @property
    def wait(self) -> Wait | None:
        if self.scheduling.taken:
            return TAKEN
        return self.scheduling.wait

    @property
    def live(self) -> bool:
        """Whether the run has not ended."""
        return self.scheduling.result is None

    @property
    def must_stop(self) -> bool:
        """Whether the run has to end without waiting for a slot."""
        scheduling = self.scheduling
        if scheduling.cancelled or self.publication.closed:
            return True
        return scheduling.has_failed and not scheduling.started

    @property
    def needs_actor(self) -> bool:
        """Whether the run has a step to perform now."""
        if not self.live:
            return False
        return self.may_run_programs or self.must_stop

    @property
    def may_run_programs(self) -> bool:
        """Whether a step may start the repository's programs. A queued run that is cancelled only has to end."""
        return self.scheduling.has_slot or self.services.started_count > 0

    @property
    def needs_cleanup(self) -> bool:
        """Whether the run has ended with its pull request closed, and the worktree has still to be dealt with."""
        return not self.live and not self.scheduling.taken and self.publication.cleanup is not None

    @property
    def error(self) -> Failure | None:
        """Why the run stopped, unless a person has since taken the issue or closed its pull request."""
        result = self.scheduling.result
        if result is None or self.scheduling.taken or self.publication.closed:
            return None
        return result.error

    # The branch

    @property
    def tip(self) -> Tip:
        """The branch's head, and the base's commit that it is built on."""
        return self.workspace.tip

    @property
    def rebases(self) -> bool:
        """Whether the branch is brought up to date with its base before it is published.

        A person's own pull request gets a merge of the base only if it cannot be merged without one.
        """
        if self.run.target.adopted:
            return self.run.options.rebase and self.base.has_conflicts
        return self.run.options.rebase or self.base.left_parent

    @property
    def merged_into(self) -> StackParent | None:
        """The parent, if the pull request was merged into the parent's branch."""
        parent = self.publication.stacked_on
        closed = self.publication.closed
        if parent and closed and closed.merged and closed.base == parent.branch:
            return parent
        return None

    # The phases

    @property
    def criteria(self) -> tuple[Criterion, ...]:
        """The issue's acceptance criteria, and those that spec proposed."""
        return (*self.run.issue.criteria, *self.proposed_criteria)

    @property
    def proposed_criteria(self) -> tuple[Criterion, ...]:
        """spec's criteria, if the issue states none, or if only some of them could be read."""
        issue = self.run.issue
        spec = self.implementation.spec
        if spec is None or (issue.criteria and not issue.criteria_are_partial):
            return ()
        stated = {criterion_key(each.id) for each in issue.criteria}
        added = [each for each in spec.criteria if criterion_key(each.id) not in stated]
        return tuple(Criterion(each.id, each.description) for each in added)

    @property
    def criteria_are_proposed(self) -> bool:
        """Whether all the criteria are spec's, since the issue states none."""
        return not self.run.issue.criteria

    @property
    def exec_to_come(self) -> bool:
        return EXEC in self.run.phases and not self.implementation.implemented

    @property
    def next_approval(self) -> ApprovalPoint:
        """What `sequantctl approve` would approve."""
        if "plan" in self.run.options.approve and self.exec_to_come and not self.implementation.plan_approved:
            return "plan"
        return "publish"

    @property
    def last_allowed_iteration(self) -> int:
        return self.attempts.uncounted + self.run.options.max_iterations

    @property
    def last_judged_iteration(self) -> int:
        """The last iteration in which qa or another judge completed, or 0."""
        judges = (QA, *self.run.judges)
        return max((iteration for phase, iteration in self.attempts.completed_in if phase in judges), default=0)

    @property
    def budget_left(self) -> float | None:
        """In dollars. None if the issue has no budget."""
        budget = self.run.options.max_cost_usd
        if budget is None:
            return None
        return round(budget - self.attempts.cost_usd, 8)

    @property
    def active_gate(self) -> GateProgress | None:
        """The ready gate's progress, while this run is at the gate or past it."""
        if self.gate.is_open:
            return self.gate.progress
        return None

    # The evidence that holds for the present commit

    @property
    def current_checks(self) -> tuple[CommandResult, ...] | None:
        """The results of the configured checks on the head. None if they have still to run."""
        commands = self.run.options.checks
        if not commands:
            return ()
        checks = self.evidence.checks
        if checks is None or checks.commit != self.tip.head:
            return None
        if tuple(result.command for result in checks.results) != commands:
            return None
        if self.run.options.evidence.clean_checkout and not checks.clean:
            return None
        return checks.results

    @property
    def current_setup_failure(self) -> CommandResult | None:
        """The setup command or the service that kept the checks, or the evidence commands, from running on the head."""
        for event in (self.evidence.checks, self.evidence.commands):
            if event and event.commit == self.tip.head and event.setup_failure:
                return event.setup_failure
        return None

    @property
    def failed_checks(self) -> tuple[CommandResult, ...]:
        return tuple(result for result in self.current_checks or () if not result.passed)

    @property
    def current_base_checks(self) -> ev.ChecksCompleted | None:
        """The checks on the base's commit. None if they have not run there."""
        return _if_of(self.tip.base, self.evidence.base_checks)

    @property
    def failed_on_base(self) -> dict[str, CommandResult] | None:
        """The checks that fail on the base's commit, by command. None if they have not run there."""
        checks = self.current_base_checks
        if checks is None:
            return None
        return {result.command: result for result in checks.results if not result.passed}

    @property
    def check_edits(self) -> tuple[CheckEdit, ...]:
        """What the checks changed in tracked files, unless they are known to change those files on the base too."""
        checks = self.evidence.checks
        if checks is None or not self.current_checks:
            return ()
        on_base: tuple[CheckEdit, ...] = ()
        if self.current_base_checks:
            on_base = self.current_base_checks.edits
        return tuple(edit for edit in checks.edits if edit.beyond(on_base))

    @property
    def current_comparison(self) -> ev.FailuresCompared | None:
        """How the checks that were red on the head compare with the base's, and which of them are flaky."""
        if self.current_checks:
            return self.evidence.comparison
        return None

    @property
    def flaky_tests(self) -> set[str]:
        """The names of the tests that have both failed and passed on the head."""
        if self.current_comparison is None:
            return set()
        return {test.name for flake in self.current_comparison.flaky for test in flake.tests.items}

    @property
    def current_commands(self) -> ev.EvidenceCommandsRun | None:
        """What the criteria's evidence commands gave on the head."""
        return _if_of(self.tip.head, self.evidence.commands)

    @property
    def current_base_commands(self) -> ev.EvidenceCommandsRun | None:
        return _if_of(self.tip.base, self.evidence.base_commands)

    @property
    def current_base_tests(self) -> ev.BaseTestsTried | None:
        """What the base's tests gave on the head's source."""
        return _if_of(self.tip.head, self.evidence.base_tests)

    @property
    def current_reverts(self) -> ev.HunksReverted | None:
        return _if_of(self.tip.head, self.evidence.reverts)

    @property
    def current_old_source_tests(self) -> ev.TestsTried | None:
        """What the head's tests gave on the base's source."""
        return _if_of(self.tip.head, self.evidence.old_source_tests)

    @property
    def current_inspections(self) -> tuple[Inspection, ...]:
        """The inspections that hold. A judge's holds only for the commit that it saw."""
        run_once = set(self.implementation.phases_done) - set(self.run.judges)
        inspections = self.evidence.inspections
        return tuple(each for each in inspections if each.commit == self.tip.head or each.phase in run_once)

    @property
    def current_review(self) -> ev.QaVerdict | None:
        """The latest review, if it is of the head and knew of every check that fails there."""
        review = self.evidence.review
        if review is None or review.commit != self.tip.head:
            return None
        if any(result.command not in review.red_checks for result in self.failed_checks):
            return None
        return review

    @property
    def current_ci(self) -> ev.CiReported | None:
        """How CI stands on the published commit."""
        ci = self.feedback.ci
        if ci and ci.commit == self.publication.last_pushed:
            return ci
        return None


def _if_of(commit: str, result: Result | None) -> Result | None:
    """Return a result if it is of this commit."""
    if result and result.commit == commit:
        return result
    return None

"""What is known about one issue: its present run, and the work that outlives runs."""

from datetime import datetime
from typing import Literal

from sequantd.workflow.events import (
    ChecksCompleted,
    CommentKind,
    HookRejected,
    QaVerdict,
    RunCompleted,
    Status,
)
from sequantd.workflow.failures import Failure
from sequantd.workflow.issue import Criterion, Issue, Target
from sequantd.workflow.options import Flags, Gate, Options
from sequantd.workflow.phases import EXEC
from sequantd.workflow.reports import ChangeReport, Finding, SpecReport
from sequantd.workflow.results import TAKEN, CommandResult, PullRequest, Tip, Usage, Wait
from sequantd.workflow.value import Value

PhaseStatus = Literal["pending", "in_progress", "completed", "failed", "skipped"]
Effect = Literal["read", "write", "prepare", "update"]
BY_HAND = "hand"  # in place of a phase, for what a person wrote


class Attempt(Value):
    """The latest attempt at a phase that has not completed."""

    phase: str
    iteration: int
    number: int
    session: str | None  # None once it cannot be resumed
    home: tuple[str, str]  # the driver and the directory, without which the session is no use
    running: bool = True
    failures: int = 0
    spent: Usage = Usage()  # by that session so far


class Writing(Value):
    """A writing phase whose changes are not committed yet."""

    phase: str
    since: str
    findings: tuple[Finding, ...]
    report: ChangeReport | None = None
    refused: "Writing | None" = None  # whose commit a hook rejected, and whose changes this one builds on

    @property
    def by_hand(self) -> bool:
        return self.phase == BY_HAND or bool(self.refused and self.refused.by_hand)

    @property
    def subject(self) -> str:
        given = self.report.commit_subject.strip() if self.report else ""
        return given or (self.refused.subject if self.refused else "")


class Run(Value):
    number: int
    position: int  # in the queue
    issue: Issue
    target: Target
    flags: Flags
    options: Options

    started: datetime | None = None
    has_slot: bool = False
    wait: Wait | None = None
    outages: int = 0  # in a row
    crashes: int = 0  # of the daemon, since a step last completed
    cancelled: bool = False
    activity: str = ""

    effect: Effect | None = None  # what the step under way does to the worktree
    interrupted: bool = False
    prepared: bool = False
    services_begun: int = 0
    services_ready: int = 0
    service_lost: bool = False
    services_lost: int = 0
    iteration: int = 0
    uncounted: int = 0  # passes from before a person took over
    reviewed_in: int = 0
    attempt: Attempt | None = None
    up_to_date: bool = False
    pushed: str | None = None
    described: str | None = None  # the commit that the pull request was written for

    failure: Failure | None = None
    announced: bool = False
    result: RunCompleted | None = None

    @property
    def last_pass(self) -> int:
        return self.uncounted + self.options.max_iterations


class Work(Value):
    worktree: str | None = None
    base_branch: str | None = None
    tip: Tip = Tip("", "", 0)
    set_up: bool = False
    set_up_in: int = 0  # the slot
    slot: int = 0  # the one that it has, or had last
    taken: bool = False
    to_discard: Literal["asked", "begun"] | None = None
    starts_over: bool = False  # from the base, and not from what we pushed
    backups: tuple[str, ...] = ()

    spec: SpecReport | None = None
    implemented: bool = False
    needs_no_plan: bool = False  # a person has said to go on from the checks
    session: str | None = None  # of the latest agent that was not a reviewer
    writing: Writing | None = None
    rejection: HookRejected | None = None
    summaries: tuple[str, ...] = ()
    checks: ChecksCompleted | None = None
    base_checks: ChecksCompleted | None = None
    review: QaVerdict | None = None
    plan_approved: bool = False
    approved_commit: str | None = None

    our_pushes: tuple[str, ...] = ()  # the last push, and any since whose result is unknown
    shared: bool = False
    pr: PullRequest | None = None
    comments_due: tuple[CommentKind, ...] = ()
    comments_missed: tuple[CommentKind, ...] = ()
    stop_on_issue: bool = False  # the issue carries a comment that says the work has stopped

    phases: tuple[tuple[str, PhaseStatus], ...] = ()
    cost_usd: float = 0.0
    unreported: int = 0  # attempts whose cost is unknown
    limit_hits: int = 0  # in a row
    limit_waited: float = 0.0  # seconds


class State(Value):
    ref: str
    run: Run
    work: Work

    @property
    def status(self) -> Status:
        if self.wait:
            return "waiting"
        if self.run.result:
            return self.run.result.status
        return "in_progress" if self.run.started else "not_started"

    @property
    def wait(self) -> Wait | None:
        return TAKEN if self.work.taken else self.run.wait

    @property
    def live(self) -> bool:
        return self.run.result is None

    @property
    def needs_actor(self) -> bool:
        return self.live and (self.run.has_slot or self.run.cancelled or self.run.services_begun > 0)

    @property
    def gate(self) -> Gate:
        """The approval that would come next."""
        options, work = self.run.options, self.work
        unbuilt = options.allows(EXEC) and not work.implemented
        return "plan" if "plan" in options.approve and unbuilt and not work.plan_approved else "publish"

    @property
    def agent_running(self) -> bool:
        return bool(self.run.attempt and self.run.attempt.running)

    @property
    def budget_left(self) -> float | None:
        budget = self.run.options.max_cost_usd
        return None if budget is None else round(budget - self.work.cost_usd, 8)

    @property
    def criteria(self) -> tuple[Criterion, ...]:
        """The issue's own, or else those that spec drew up."""
        proposed = self.work.spec.criteria if self.work.spec else ()
        return self.run.issue.criteria or tuple(Criterion(c.id, c.description) for c in proposed)

    @property
    def checks(self) -> tuple[CommandResult, ...] | None:
        """The results of today's checks on today's head. None if they are still to run."""
        wanted, done = self.run.options.checks, self.work.checks
        if done and done.commit == self.work.tip.head and tuple(r.command for r in done.results) == wanted:
            return done.results
        return None if wanted else ()

    @property
    def red(self) -> tuple[CommandResult, ...]:
        return tuple(result for result in self.checks or () if not result.passed)

    @property
    def red_on_base(self) -> dict[str, CommandResult] | None:
        """By command. None if the checks have not run on today's base."""
        done = self.work.base_checks
        if done is None or done.commit != self.work.tip.base:
            return None
        return {result.command: result for result in done.results if not result.passed}

    @property
    def review(self) -> QaVerdict | None:
        """The latest review, if it is of today's head and knew of every check that is red on it."""
        review = self.work.review
        if review is None or review.commit != self.work.tip.head:
            return None
        return review if all(result.command in review.red_checks for result in self.red) else None

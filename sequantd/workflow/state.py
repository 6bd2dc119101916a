"""What is known about one issue: its present run, and the work that outlives runs."""

from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from sequantd.model.events import (
    ArtifactsFound,
    ChecksCompleted,
    CiReported,
    CommentKind,
    ConflictFound,
    GateClosed,
    GateReason,
    HookRejected,
    PhaseStatus,
    PlanFixed,
    PrClosed,
    PromptSent,
    QaVerdict,
    RunCompleted,
    Status,
    TestsTried,
)
from sequantd.model.failures import Failure
from sequantd.model.issue import Criterion, Issue, Target
from sequantd.model.options import ApprovalPoint, Flags, Options, Reaction
from sequantd.model.phases import EXEC, MERGER, QA
from sequantd.model.relations import Relations, StackParent
from sequantd.model.reports import ChangeReport, Finding, Mutation, SpecReport
from sequantd.model.results import TAKEN, CheckEdit, CommandResult, PullRequest, ReviewComment, Tip, Usage, Wait
from sequantd.model.value import Identifier, Value
from sequantd.workflow.plan import Plan, judges, stops_early

Effect = Literal["read", "write", "prepare", "update"]
BY_HAND = "hand"  # in place of a phase, for what a person wrote
CHORE = "chore: "  # begins the subjects that the daemon makes up
UNFINISHED = ChangeReport(summary="", commit_subject=f"{CHORE}keep unfinished work")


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


class PendingChange(Value):
    """A writing phase whose changes are not committed yet."""

    phase: str
    since: str
    findings: tuple[Finding, ...]
    report: ChangeReport | None = None
    refused: "PendingChange | None" = None  # whose commit a hook rejected, and whose changes this one builds on

    @property
    def by_hand(self) -> bool:
        return self.phase == BY_HAND or bool(self.refused and self.refused.by_hand)

    def as_it_stands(self) -> "PendingChange | None":
        """What a phase that will not be resumed has written is committed as it is. Half a merge is not."""
        if self.report:
            return self
        return self.refused or (None if self.phase == MERGER else replace(self, report=UNFINISHED))

    @property
    def subject(self) -> str:
        given = self.report.commit_subject.strip() if self.report else ""
        return given or (self.refused.subject if self.refused else "")


class Inspection(Value):
    """The latest report of a phase that only looks, other than spec and qa."""

    phase: str
    commit: str
    summary: str
    findings: tuple[Finding, ...]
    answered: bool = False  # exec or loop has been at work since


class GateProgress(Value):
    passes: int = 0
    tokens: int = 0
    uncounted_tokens: int = 0  # of earlier runs
    given: tuple[Finding, ...] = ()  # to loop, and not yet seen to be fixed
    fixed: tuple[Finding, ...] = ()
    on_its_own: bool = False  # `ready` opened it, and not a run that had passed its phases
    empty: GateReason | None = None
    report: GateClosed | None = None


class Care(Value):
    """What has become of the work since it was published."""

    published: str | None = None
    below: StackParent | None = None  # whose branch the pull request targets
    target: Identifier | None = None  # the branch that we last pointed it at
    orphaned: int | None = None  # an earlier pull request, which is no longer the issue's
    closed: PrClosed | None = None
    tidying: Literal["due", "begun"] | None = None
    kept: str = ""  # why the worktree was not removed
    proposed: bool = False  # a pull request has been asked for, and so may exist
    taken_in: bool = False  # by an intake
    withdrawn: str = ""
    seen: datetime | None = None

    ci: CiReported | None = None
    ci_given: str | None = None  # the commit whose failures are loop's
    remarks: tuple[ReviewComment, ...] = ()  # oldest first. The next three count from the start of them
    given: int = 0
    answered: int = 0
    replied: int = 0
    answers: tuple[str, ...] = ()  # loop's, for the reply
    theirs: str | None = None  # the last push of someone else's that was noticed
    base: str | None = None  # the last move of the base that was

    noticed: tuple[Reaction, ...] = ()  # since the run opened
    spent: tuple[Reaction, ...] = ()  # since a person last opened one

    @property
    def current_ci(self) -> CiReported | None:
        return self.ci if self.ci and self.ci.commit == self.published else None


class Inbox(Value):
    """The user's messages, oldest first."""

    unread: tuple[PromptSent, ...] = ()
    standing: tuple[PromptSent, ...] = ()  # read, and no queries
    unanswered: tuple[PromptSent, ...] = ()  # the queries that the agent at work has read


class Run(Value):
    number: int
    position: int  # in the queue
    issue: Issue
    target: Target
    flags: Flags
    options: Options
    relations: Relations = Relations()  # with the edges that still hold it back
    reactions: tuple[Reaction, ...] = ()

    opened: datetime | None = None
    started: datetime | None = None
    ended: datetime | None = None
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
    uncounted: int = 0  # passes from before a person took over, the ready gate opened or merger ran
    completed_in: tuple[tuple[str, int], ...] = ()  # each phase's last pass
    begun: tuple[tuple[str, int], ...] = ()  # the phase and pass of every attempt
    plan: PlanFixed | None = None
    gate_open: bool = False
    merger_used: bool = False
    artifact_rounds: int = 0  # how often in a row a commit has met artifacts
    without_mcp: bool = False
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

    @property
    def phases(self) -> Plan:
        return self.plan.phases if self.plan else self.options.phases

    @property
    def mcp(self) -> tuple[str, ...]:
        return () if self.without_mcp else self.options.mcp

    @property
    def judges(self) -> Plan:
        return judges(self.phases, self.options)

    @property
    def stops_early(self) -> bool:
        return stops_early(self.phases, self.options)

    @property
    def judged_in(self) -> int:
        return max((last for name, last in self.completed_in if name in (QA, *self.judges)), default=0)

    def next_pass(self, phase: str) -> int:
        """The present one, unless the phase has had its turn in that."""
        return max(self.iteration, dict(self.completed_in).get(phase, 0) + 1)


class Work(Value):
    worktree: str | None = None
    base_branch: Identifier | None = None
    parent: StackParent | None = None
    unlinked: bool = False  # and still built on the predecessor's commits
    needs_fresh_base: bool = False  # a dependency has been merged since the branch was cut
    tip: Tip = Tip("", "", 0)
    set_up: bool = False
    set_up_in: int = 0  # the slot
    slot: int = 0  # the one that it has, or had last
    taken: bool = False
    to_discard: Literal["asked", "begun"] | None = None
    starts_over: bool = False  # from the base, and not from what we pushed
    backups: tuple[str, ...] = ()

    spec: SpecReport | None = None
    spec_was_posted: bool = False
    implemented: bool = False
    only_prepared: bool = False  # the branch holds nothing but what the phases before exec wrote
    done: tuple[str, ...] = ()  # the writing and inspecting phases that have completed
    needs_no_plan: bool = False  # a person, or an import, has put the work past spec
    session: str | None = None  # of the latest agent that was not a reviewer
    writing: PendingChange | None = None
    rejection: HookRejected | None = None
    artifacts: ArtifactsFound | None = None  # what stands in the way of committing `writing`
    summaries: tuple[str, ...] = ()
    checks: ChecksCompleted | None = None
    base_checks: ChecksCompleted | None = None
    tried: TestsTried | None = None
    mutations: tuple[Mutation, ...] = ()  # oldest first
    inspections: tuple[Inspection, ...] = ()
    review: QaVerdict | None = None
    noted: tuple[Finding, ...] = ()  # for the reader, by any review
    gate: GateProgress | None = None
    merging: ConflictFound | None = None
    imported: bool = False  # and not worked on since
    plan_approved: bool = False
    approved_commit: str | None = None

    our_pushes: tuple[str, ...] = ()  # the last push, and any since whose result is unknown
    shared: bool = False
    pr: PullRequest | None = None
    comments_due: tuple[CommentKind, ...] = ()
    comments_missed: tuple[CommentKind, ...] = ()
    stop_on_issue: bool = False  # the issue carries a comment that says the work has stopped
    care: Care = Care()
    inbox: Inbox = Inbox()

    phases: tuple[tuple[str, PhaseStatus], ...] = ()
    cost_usd: float = 0.0
    unreported: int = 0  # attempts whose cost is unknown
    limit_hits: int = 0  # in a row
    limit_waited: float = 0.0  # seconds

    @property
    def built_on(self) -> str | None:
        return self.parent.branch if self.parent else self.base_branch


class State(Value):
    ref: Identifier
    run: Run
    work: Work

    @property
    def status(self) -> Status:
        if self.wait:
            return "waiting"
        if self.run.result:
            closed = self.work.care.closed
            return ("merged" if closed.merged else "abandoned") if closed else self.run.result.status
        return "in_progress" if self.run.started else "not_started"

    @property
    def wait(self) -> Wait | None:
        return TAKEN if self.work.taken else self.run.wait

    @property
    def live(self) -> bool:
        return self.run.result is None

    @property
    def needs_actor(self) -> bool:
        return self.live and (self.run.has_slot or self.called_off or self.run.services_begun > 0)

    @property
    def called_off(self) -> bool:
        """The run has to end, which needs no slot."""
        return self.run.cancelled or bool(self.work.care.closed or (self.run.failure and not self.run.started))

    @property
    def error(self) -> Failure | None:
        """Why it stands still, unless a person has since taken it or closed its pull request."""
        return self.run.result.error if self.run.result and not (self.work.taken or self.work.care.closed) else None

    @property
    def merged_into(self) -> StackParent | None:
        """The predecessor, if its branch is where the pull request went."""
        below, closed = self.work.care.below, self.work.care.closed
        return below if below and closed and closed.merged and closed.base == below.branch else None

    @property
    def rebases(self) -> bool:
        return self.run.options.rebase or self.work.unlinked

    @property
    def exec_to_come(self) -> bool:
        return EXEC in self.run.phases and not self.work.implemented

    @property
    def next_approval(self) -> ApprovalPoint:
        asked = "plan" in self.run.options.approve and self.exec_to_come
        return "plan" if asked and not self.work.plan_approved else "publish"

    @property
    def gate(self) -> GateProgress | None:
        """While this run is at or past the ready gate."""
        return self.work.gate if self.run.gate_open else None

    @property
    def tried(self) -> TestsTried | None:
        """Today's tests on the old source."""
        return self.work.tried if self.work.tried and self.work.tried.commit == self.work.tip.head else None

    @property
    def inspections(self) -> tuple[Inspection, ...]:
        """Those that hold: a judge's only for the commit that it saw."""
        head, judging = self.work.tip.head, self.run.judges
        return tuple(
            each
            for each in self.work.inspections
            if each.commit == head or (each.phase in self.work.done and each.phase not in judging)
        )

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
    def check_edits(self) -> tuple[CheckEdit, ...]:
        """What today's checks changed in tracked files, unless they are known to change those files on the base too."""
        done, base = self.work.checks, self.work.base_checks
        if done is None or not self.checks:
            return ()
        on_base = base.edits if base and base.commit == self.work.tip.base else ()
        return tuple(edit for edit in done.edits if edit.beyond(on_base))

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

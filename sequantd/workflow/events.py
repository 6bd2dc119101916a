"""Everything that can happen. The class docstrings are the event reference in the docs.

A stored event must decode for ever: add types, and fields with defaults, and change nothing else.
"""

import re
from datetime import datetime
from typing import Literal, get_args

import msgspec

from sequantd.workflow.failures import Category, Failure
from sequantd.workflow.issue import Issue, Repo, Target
from sequantd.workflow.options import Effort, Flags, Gate, Options, Policy, Reaction
from sequantd.workflow.reports import (
    Assessment,
    ChangeReport,
    Finding,
    InspectionReport,
    Mutation,
    SpecReport,
    Verdict,
)
from sequantd.workflow.results import (
    CiJob,
    CiOutcome,
    CommandResult,
    PullRequest,
    Remark,
    Tip,
    Usage,
    WaitReason,
    Window,
)
from sequantd.workflow.ties import Link, Ties
from sequantd.workflow.value import Value

Success = Literal["ready_for_merge", "awaiting_verification", "waiting_for_human_merge", "planned", "merged"]
Outcome = Success | Literal["blocked", "failed", "cancelled", "abandoned"]
Status = Literal["not_started", "in_progress", "waiting"] | Outcome
Cause = Literal["enqueue", "retry", "resume", "approve", "release", "ready", "import", "reaction", "prompt"]
PromptKind = Literal["directive", "query", "change"]
Interruption = Literal["stopped", "limit", "budget", "session_lost", "mcp"]
CommentKind = Literal["plan", "verdict", "gate", "stopped", "reply", "merge-check"]
PhaseStatus = Literal["pending", "in_progress", "completed", "failed", "skipped"]
PlanSource = Literal["flag", "default", "labels", "spec", "posted"]
GateReason = Literal[
    "READY_FOR_MERGE", "AC_MET", "NO_VERDICT", "NO_IMPLEMENTATION", "UNCOMMITTED_ONLY", "MAX_ITERATIONS",
    "TOKEN_BUDGET", "LOOP_FAILED", "LOOP_NO_DIFF", "NEEDS_HUMAN", "STOPPED",
]  # fmt: skip

LIVE: tuple[Status, ...] = ("not_started", "in_progress", "waiting")
SUCCESSFUL: tuple[Status, ...] = get_args(Success)


def snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Event(Value, tag=snake_case):
    pass


class RunEnqueued(Event):
    """A run was opened, with the issue's text and the options that it keeps to its end."""

    cause: Cause
    issue: Issue
    target: Target
    flags: Flags
    options: Options
    start: str | None = None  # a step of `retry --from`, or `fresh`, or `gate`
    env_changed: bool = False  # since the run before
    posted: SpecReport | None = None  # a plan that was found on the issue, for want of one of our own
    ties: Ties = Ties()
    reactions: tuple[Reaction, ...] = ()  # what it is a reaction to


class WorkImported(Event):
    """What `sequant` had done on the issue, by its own account."""

    phases: dict[str, PhaseStatus]
    pr: PullRequest | None = None
    tip: Tip | None = None  # None if the branch is not in the clone
    unfinished: bool = False  # the worktree holds what its exec was writing


class PlanFixed(Event):
    """The run's phases, each with `why` it is there. `source` is the strongest thing that had a say."""

    phases: tuple[str, ...]
    source: PlanSource
    why: dict[str, str]


class RunStarted(Event):
    """The run got a slot."""

    slot: int = 1


class RunInterrupted(Event):
    """The daemon stopped while the run held a slot. It goes on after the next start."""

    cause: Literal["shutdown", "crash"]


class WaitStarted(Event):
    """The run holds no slot, and waits until a time or for what `detail` says. It replaces any earlier wait."""

    reason: WaitReason
    until: datetime | None
    detail: str
    behind: str | None = None


class WaitEnded(Event):
    """The wait is over, but no slot is free yet."""


class RunResumed(Event):
    """The run got a slot again, after a wait or an interruption."""

    slot: int = 1


class CancelRequested(Event):
    """The user asked for the run to stop."""


class IssueTaken(Event):
    """A person took the worktree over. No other issue is given the number `slot` meanwhile."""

    slot: int


class IssueReleased(Event):
    """The person gave the worktree back. What is uncommitted there is to be committed with this subject."""

    subject: str = ""


class Approved(Event):
    """A person approved the plan, or the publishing of this commit."""

    gate: Gate
    commit: str


class PromptSent(Event):
    """The user has a message for the agent: a `directive`, a `query`, or a `change` that loop is to make."""

    id: str
    kind: PromptKind
    text: str


class PromptDelivered(Event):
    """The agent that is at work has taken that message in."""

    id: str
    phase: str


class PromptAnswered(Event):
    """What the agent said next, after that query."""

    id: str
    text: str


class RunCompleted(Event):
    """The run ended. `reservations` says what a person must still verify."""

    duration: float
    success: bool
    status: Outcome
    error: Failure | None = None
    reservations: tuple[str, ...] = ()


class IssueStatusChanged(Event):
    """Follows the event that changed the issue's status."""

    from_: Status | None = msgspec.field(name="from")
    to: Status


class WorktreeRequested(Event):
    """The remote is about to be fetched, and the worktree made or taken up again."""

    path: str
    new: bool = False


class WorktreeReady(Event):
    """The worktree is on the branch. `shared`: the remote branch holds commits that we did not push."""

    path: str
    base_branch: str
    tip: Tip
    needs_setup: bool
    shared: bool
    mutations: tuple[Mutation, ...] = ()  # in the body of its pull request


class WorktreeRecovered(Event):
    """What an interrupted step left half done was cleared away. `needs_setup`: the worktree may be new."""

    needs_setup: bool = False


class WorkSaved(Event):
    """All that the branch and the worktree hold is under this ref, and the worktree is about to be removed."""

    ref: str


class WorktreeRemoved(Event):
    """The worktree is gone, and after `retry --fresh` or a closed pull request the local branch too."""

    with_branch: bool


class DependenciesDropped(Event):
    """`clean` is about to remove these directories, so setup has to run again."""

    paths: tuple[str, ...]


class ServiceStarted(Event):
    """A service's `up` command is about to run."""

    name: str
    after_setup: bool = False


class ServiceReady(Event):
    """The service can be used."""

    name: str
    duration: float


class ServiceLost(Event):
    """A service that was ready no longer is. All are stopped, and started again."""

    name: str


class ServicesStopRequested(Event):
    """The `down` commands are about to run."""


class ServicesStopped(Event):
    """No service of the issue's runs any more. `failed` holds the `down` commands that did not succeed."""

    failed: tuple[CommandResult, ...] = ()


class FilesRestored(Event):
    """What a reading step wrote was undone, and kept: edits as a patch, commits under a ref, new files aside."""

    patch: str | None = None
    ref: str | None = None
    files: str | None = None


class SetupStarted(Event):
    """The `setup` commands are about to run."""

    commands: tuple[str, ...]


class SetupCompleted(Event):
    """Every `setup` command succeeded."""

    duration: float


class PhaseEvent(Event):
    phase: str
    iteration: int
    attempt: int


class PhaseStarted(PhaseEvent):
    """An agent is about to start, or to resume its session. It is to fix `findings`, and is given `prompts`."""

    session: str
    resumed: bool = False
    findings: tuple[Finding, ...] = ()
    driver: str = ""
    directory: str = ""
    writes: bool = False
    requested_model: str | None = None
    model: str | None = None
    effort: Effort | None = None
    escalated_from: Effort | None = None
    mcp: tuple[str, ...] = ()
    sandboxed: bool = False
    prompts: tuple[str, ...] = ()  # the ids of the user's messages that no agent had had
    transcript: str | None = None


class Progress(Event):
    """A tool call of the agent, or a command of the daemon's."""

    text: str
    phase: str | None = None
    iteration: int | None = None


class GuardRefused(Event):
    """The guard did not let the agent do `text`, by its `rule`. The agent was told why, and goes on."""

    phase: str
    iteration: int
    tool: str
    rule: str
    text: str


class PhaseEnded(PhaseEvent):
    duration: float
    usage: Usage | None  # this attempt's alone; None if the agent never reported it
    session_usage: Usage | None = None  # the session's running total, against which the next attempt is reckoned
    effort_ignored: bool = False  # the agent could not ask this model for one


class PhaseCompleted(PhaseEnded):
    """The agent finished. Its report is `spec`, `change` or `inspection`; qa's is in `qa_verdict`."""

    spec: SpecReport | None = None
    change: ChangeReport | None = None
    inspection: InspectionReport | None = None


class PhaseFailed(PhaseEnded, kw_only=True):
    """The agent failed, ran out of time, or finished with nothing usable."""

    error: str
    category: Category
    remedy: str = ""
    output: str = ""
    will_retry: bool = False


class PhaseInterrupted(PhaseEnded):
    """Cut short, spending no attempt: `stopped` by a cancel or shutdown, `limit`, `budget`, `session_lost` or `mcp`."""

    cause: Interruption = "stopped"


class McpDropped(Event):
    """The agent could not start with the MCP servers, so the rest of the run goes without them."""

    error: str


class LimitHit(Event):
    """This issue ran into the usage limit. `wait` is the seconds that count against its `autoWaitMinutes`."""

    resets_at: datetime
    wait: float


class QaVerdict(Event):
    """The review of a commit. `verdict` counts; `claimed` is what the reviewer said."""

    verdict: Verdict
    claimed: Verdict
    commit: str
    iteration: int
    summary: str = ""
    criteria: tuple[Assessment, ...] = ()
    findings: tuple[Finding, ...] = ()
    suggestions: tuple[str, ...] = ()
    red_checks: tuple[str, ...] = ()  # those that the reviewer saw failing, on the base too


class CommitRequested(Event):
    """What a writing phase changed is about to be committed."""

    subject: str


class ChangesCommitted(Event):
    """The branch holds all that the phase changed."""

    tip: Tip
    needs_setup: bool = False


class HookRejected(Event):
    """A git hook refused to `commit` the tree `what`, or to `push` the commit `what`."""

    action: Literal["commit", "push"]
    what: str
    output: str


class ChecksStarted(Event):
    """The `checks` are about to run, on the branch or, to judge a failure, on its base."""

    commit: str
    on_base: bool


class ChecksCompleted(Event):
    """The checks' results. On the base there are none if its setup failed."""

    commit: str
    on_base: bool
    results: tuple[CommandResult, ...]


class TestsTrialStarted(Event):
    """The checks are about to run with the commit's tests on the old source."""

    commit: str


class TestsTried(Event):
    """Their results, or none if setup failed. `red_anyway`: the commands that fail there without those tests too."""

    commit: str
    tests: tuple[str, ...]
    results: tuple[CommandResult, ...]
    red_anyway: tuple[str, ...] | None = ()  # None if that could not be tried

    @property
    def red(self) -> tuple[CommandResult, ...]:
        return tuple(result for result in self.results if not result.passed)


class GateOpened(Event):
    """The ready gate begins, or goes on with fresh bounds."""

    empty: Literal["NO_IMPLEMENTATION", "UNCOMMITTED_ONLY"] | None = None  # the branch has no commits


class GateClosed(Event):
    """The ready gate's report. `passes` counts its reviews, and `tokens` its input and output."""

    ready: bool
    reason: GateReason
    policy: Policy
    passes: int
    tokens: int
    verdict: Verdict | None
    fixed: tuple[Finding, ...]
    remaining: tuple[Finding, ...]


class UpdateRequested(Event):
    """The branch is about to be brought up to date with its base and with the remote."""


class BranchUpdated(Event):
    """The branch is up to date. `took_commits`: it gained someone else's, which qa has not seen."""

    tip: Tip
    method: Literal["none", "rebase", "merge"]
    needs_setup: bool = False
    shared: bool = False
    took_commits: bool = False


class ConflictFound(Event):
    """The worktree is in the middle of merging the base's commit `base`, with conflicts in `paths` for merger."""

    tip: Tip
    base: str
    paths: tuple[str, ...]
    shared: bool = False
    unmarked: tuple[str, ...] = ()  # those without markers: binary, or deleted on one side


class MergeUndone(Event):
    """The merge that merger did not resolve is gone from the worktree."""


class PushRequested(Event):
    """A commit is about to be pushed."""

    commit: str


class BranchPushed(Event):
    """The remote branch is at this commit."""

    commit: str


class PrRequested(Event):
    """The pull request is about to be opened or updated."""


class PrEvent(Event):
    number: int
    url: str


class PrOpened(PrEvent):
    """The issue has this pull request, newly opened or found by its branch."""


class PrUpdated(PrEvent):
    """The issue's pull request describes the new commits."""


class CommentRequested(Event):
    """A comment is about to be posted or edited."""

    kind: CommentKind


class CommentPosted(Event):
    """The comment is on the issue or, if it is a `reply` or a `merge-check`, on the pull request."""

    kind: CommentKind
    url: str


class CommentFailed(Event):
    """The comment could not be posted. The run goes on."""

    kind: CommentKind
    error: str


class StepFailed(Event):
    """A step other than an agent's failed."""

    step: str
    error: Failure


class DependencyClosed(Event):
    """The issue `ref` was merged or closed. Unless it was `completed`, the run cannot start."""

    ref: str
    completed: bool


class PredecessorMerged(Event):
    """The chain's link `ref` was merged. The branch belongs on `link` from now on, or else on the base."""

    ref: str
    link: Link | None = None


class IssueWithdrawn(Event):
    """The issue was closed, or lost its label or its predecessor. Its run stops, and no reaction opens another."""

    why: str


class PrSeen(Event):
    """The pull request's reviews have been read, as they were when it was last `updated`."""

    updated: datetime


class ReviewReceived(Event):
    """People with write access have made these remarks, each with `author`, `body`, `path` and `line`."""

    remarks: tuple[Remark, ...]


class CiReported(Event):
    """How CI stands on the published commit. `jobs` are those that have finished and not passed."""

    commit: str
    outcome: CiOutcome
    jobs: tuple[CiJob, ...] = ()
    digest: str = ""  # of all jobs and how each had ended


class PushNoticed(Event):
    """Someone else has pushed this commit to the branch."""

    commit: str


class BaseMoved(Event):
    """What the branch is built on is now at `commit`, and either has `conflicts` with it or is its predecessor."""

    commit: str
    conflicts: tuple[str, ...] = ()


class PrClosed(Event):
    """The pull request was closed, or `merged` into `base`, with `head` as its last commit."""

    number: int
    url: str
    merged: bool
    head: str
    base: str
    at: datetime


class PrReopened(Event):
    """The pull request that was closed is open again."""


class PrOrphaned(Event):
    """Its predecessor was merged, and then GitHub closed it or it went into that dead branch. It needs a new one."""


class TidyingStarted(Event):
    """The closed pull request holds all of the work, so the worktree and the branch are about to be removed."""


class WorktreeKept(Event):
    """The pull request is closed, but the worktree and the branch stay."""

    why: str


class IntakeAdded(Event):
    """The daemon's own: open issues with the label are to be queued from this checkout."""

    repo: Repo
    label: str
    checkout: str
    flags: Flags
    concurrency: int | None = None


class IntakeRemoved(Event):
    """The daemon's own: they no longer are."""

    repo: Repo
    label: str


class QueuePaused(Event):
    """The daemon's own: no more phases start, by the user's wish."""


class QueueHeld(Event):
    """The daemon's own: no more phases start, because Claude's sign-in or billing failed."""

    error: Failure


class QueueResumed(Event):
    """The daemon's own: neither paused nor held any more."""


class UsageLimitReached(Event):
    """The daemon's own: a usage window is exhausted. No phase starts before `wake_at`, and then one at first."""

    window: str | None
    resets_at: datetime
    wake_at: datetime


class UsageLimitWaived(Event):
    """The daemon's own: the user asked to try now, whatever was last heard of the usage windows."""


class UsageLimitLifted(Event):
    """The daemon's own: an agent got through after the wake time, so all may start again."""


class UsageReported(Event):
    """The daemon's own: how full the usage windows are, each with `name`, `utilization` and `resets_at`."""

    windows: tuple[Window, ...]


class TrialStarted(Event):
    """The daemon's own: `sequantctl check` or `merge-check` is about to run a repository's commands."""

    checkout: str
    slot: int


class TrialEnded(Event):
    """The daemon's own: that has ended, and its slot is free."""

    checkout: str
    success: bool


class Record(Value):
    """An event in its place in the log."""

    seq: int
    time: datetime
    ref: str  # or the daemon's own stream
    event: Event


def timestamp(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def type_name(event: Event | type[Event]) -> str:
    return str(event.__struct_config__.tag)


def _concrete(base: type[Event]) -> list[type[Event]]:
    return [leaf for child in base.__subclasses__() for leaf in _concrete(child) or [child]]


EVENT_TYPES = {type_name(kind): kind for kind in _concrete(Event)}

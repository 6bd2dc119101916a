"""Requests and replies on the socket: one JSON object a line. See `docs/protocol.md`."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta

from sequantd import __version__
from sequantd.errors import Code
from sequantd.workflow.events import GateClosed, PhaseStatus, PlanSource, Status, snake_case
from sequantd.workflow.failures import Failure
from sequantd.workflow.options import Count, Effort, Flags, Grouping, Name, Reaction, SandboxMode
from sequantd.workflow.reports import CriterionStatus, Finding, Verdict
from sequantd.workflow.results import CiOutcome, PullRequest, Wait, Window
from sequantd.workflow.ties import Edge
from sequantd.workflow.value import Value

PROTOCOL = 1
MAX_REQUEST_BYTES = 1 << 20
MAX_ISSUES = 1000

Directory = Annotated[str, Meta(pattern=r"^/[^\x00]*$")]
Issues = Annotated[tuple[Name, ...], Meta(max_length=MAX_ISSUES)]
SomeIssues = Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_ISSUES)]
Natural = Annotated[int, Meta(ge=0, le=2**62)]


def _request_tag(name: str) -> str:
    return snake_case(name.removesuffix("Request"))


class Request(Value, tag=_request_tag, kw_only=True, forbid_unknown_fields=True):
    protocol: int
    ssh_auth_sock: Directory | None = None


class PingRequest(Request):
    pass


class EnqueueRequest(Request):
    issues: SomeIssues
    cwd: Directory
    flags: Flags = Flags()
    force: bool = False
    dry_run: bool = False
    group: Grouping = Grouping()


class RetryRequest(Request):
    issues: SomeIssues
    cwd: Directory = "/"
    flags: Flags = Flags()
    start: Name | None = None


class ReadyRequest(Request):
    issue: Name
    cwd: Directory = "/"
    flags: Flags = Flags()


class ImportRequest(Request):
    cwd: Directory
    file: Name | None = None


class ApproveRequest(Request):
    issues: SomeIssues
    cwd: Directory = "/"


class TakeRequest(Request):
    issue: Name
    cwd: Directory = "/"
    agent: bool = False


class ReleaseRequest(Request):
    issues: SomeIssues
    cwd: Directory = "/"
    subject: str = ""


class DiffRequest(Request):
    issue: Name
    cwd: Directory = "/"
    stat: bool = False


class CheckRequest(Request):
    cwd: Directory
    base: Name | None = None


class MergeCheckRequest(Request):
    cwd: Directory
    issues: Issues = ()
    watch: bool = False
    interval: Count = 30
    timeout: Count = 1800
    post: bool = False


class IntakeAddRequest(Request):
    cwd: Directory
    label: Name
    flags: Flags = Flags()
    concurrency: Count | None = None


class IntakeRemoveRequest(Request):
    cwd: Directory
    label: Name
    repo: Name | None = None


class IntakeListRequest(Request):
    pass


class CleanRequest(Request):
    discard: Issues = ()
    cwd: Directory = "/"
    dry_run: bool = False


class CancelRequest(Request):
    issues: SomeIssues
    cwd: Directory = "/"


class StatusRequest(Request):
    issues: Issues = ()
    cwd: Directory = "/"
    all: bool = False


class TailRequest(Request):
    issues: Issues = ()
    cwd: Directory = "/"
    last: Natural = 20
    after: Natural | None = None
    types: tuple[str, ...] = ()
    follow: bool = False


class PauseRequest(Request):
    pass


class ResumeRequest(Request):
    issues: Issues = ()
    cwd: Directory = "/"
    now: bool = False


class DrainRequest(Request):
    pass


class RebuildRequest(Request):
    pass


class StopRequest(Request):
    pass


AnyRequest = (
    PingRequest
    | EnqueueRequest
    | RetryRequest
    | ReadyRequest
    | ImportRequest
    | ApproveRequest
    | TakeRequest
    | ReleaseRequest
    | DiffRequest
    | CheckRequest
    | MergeCheckRequest
    | IntakeAddRequest
    | IntakeRemoveRequest
    | IntakeListRequest
    | CleanRequest
    | CancelRequest
    | StatusRequest
    | TailRequest
    | PauseRequest
    | ResumeRequest
    | DrainRequest
    | RebuildRequest
    | StopRequest
)


class PhaseView(Value):
    name: str
    status: PhaseStatus


class ModelView(Value):
    phase: str
    requested: str | None
    model: str | None
    effort: Effort | None


class CriterionView(Value):
    id: str
    description: str
    status: CriterionStatus
    evidence: str


class CheckView(Value):
    command: str
    outcome: str
    output_file: str | None


class IssueView(Value):
    ref: str
    issue: int | None
    title: str
    status: Status
    run: int
    phase: str | None
    phases: tuple[PhaseView, ...]
    criteria: tuple[CriterionView, ...]
    verdict: Verdict | None
    findings: tuple[Finding, ...]
    checks: tuple[CheckView, ...]
    reservations: tuple[str, ...]
    branch: str
    base: str | None
    worktree: str | None
    slot: int | None
    backups: tuple[str, ...]
    pr: PullRequest | None
    cost_usd: float
    unknown_cost_attempts: int
    started: datetime | None
    duration: float | None
    wait: Wait | None
    error: Failure | None
    next: str
    agent: str = "claude-code"
    plan_source: PlanSource | None = None
    models: tuple[ModelView, ...] = ()
    mcp: tuple[str, ...] = ()
    gate: GateClosed | None = None
    imported: bool = False
    priority: int = 0
    waits_for: tuple[Edge, ...] = ()
    follows: str | None = None
    ci: CiOutcome | None = None
    reactions: tuple[Reaction, ...] = ()
    resolved: datetime | None = None


class EventView(Value):
    seq: int
    time: str
    ref: str | None
    issue: int | None
    run: int | None
    type: str
    data: dict[str, Any]


class Reply(Value, tag=lambda name: snake_case(name.removesuffix("Reply")), kw_only=True):
    version: str = __version__


class ErrorReply(Reply):
    code: Code
    message: str
    remedy: str


class DaemonReply(Reply):
    pid: int


class SignIn(Value):
    kind: Literal["api_key", "subscription", "cloud", "stored"]
    description: str
    cost_is_estimate: bool


class DaemonView(Value):
    sign_in: SignIn
    paused: bool  # by the user, or held
    hold: Failure | None
    limited_until: datetime | None
    windows: tuple[Window, ...]
    spent_today_usd: float
    daily_budget_usd: float | None
    storage_fault: str | None
    sandbox: SandboxMode = "off"
    sandbox_fault: str | None = None
    poll_faults: tuple[str, ...] = ()


class IssuesReply(Reply):
    issues: tuple[IssueView, ...]
    seq: int  # the views hold every event up to this one
    daemon: DaemonView
    changed: tuple[str, ...] = ()  # the refs that the request acted on
    notes: tuple[str, ...] = ()
    hidden: int = 0  # resolved too long ago to be listed


class EventsReply(Reply):
    events: tuple[EventView, ...]
    seq: int  # pass as `after` to go on from here
    more: bool  # stored events remain


class RebuiltReply(Reply):
    events: int
    issues: int


class TakenReply(Reply):
    taken: IssuesReply
    variables: dict[str, str]  # all that the run's children get
    wrapper: str | None
    services: tuple[str, ...]  # the `up` commands, which are not running
    agent: tuple[str, ...] = ()  # the command that opens its session, if that was asked for


class DiffReply(Reply):
    patch: bytes


class CheckedView(Value):
    kind: str
    command: str
    passed: bool
    outcome: str
    duration: float
    output: str
    output_file: str


class CheckReply(Reply):
    more: bool = True
    doing: str = ""
    base: str = ""
    commit: str = ""
    results: tuple[CheckedView, ...] = ()


Grade = Literal["PASS", "WARN", "FAIL"]
BatchVerdict = Literal["READY", "NEEDS_ATTENTION", "BLOCKED"]


class BranchView(Value):
    ref: str
    issue: int | None
    branch: str
    commit: str | None
    pr: PullRequest | None
    verdict: Grade
    reasons: tuple[str, ...]
    conflicts: tuple[str, ...]
    ci: CiOutcome | None


class OverlapView(Value):
    path: str
    refs: tuple[str, ...]
    kind: Literal["conflicting", "additive"]


class MergeReport(Value):
    verdict: BatchVerdict
    base: str
    commit: str
    issues: tuple[BranchView, ...]
    overlaps: tuple[OverlapView, ...]
    results: tuple[CheckedView, ...]


class MergeCheckReply(Reply):
    doing: str = ""
    report: MergeReport | None = None  # in the last one


class IntakeView(Value):
    repo: str
    label: str
    checkout: str
    flags: Flags
    concurrency: int | None
    passed_over: dict[str, str]  # why, by ref


class IntakesReply(Reply):
    intakes: tuple[IntakeView, ...]
    notes: tuple[str, ...] = ()


class Holding(Value):
    """What one issue has on disk."""

    ref: str | None  # None for outputs that are no issue's
    kind: Literal["worktree", "dependencies", "outputs"]
    path: str
    bytes: int
    freed: bool  # or, in a dry run, would be
    note: str = ""


class CleanedReply(Reply):
    items: tuple[Holding, ...]
    free_bytes: int


AnyReply = (
    ErrorReply
    | DaemonReply
    | IssuesReply
    | EventsReply
    | RebuiltReply
    | TakenReply
    | DiffReply
    | CheckReply
    | MergeCheckReply
    | IntakesReply
    | CleanedReply
)

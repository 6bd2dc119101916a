"""What the daemon answers."""

from typing import Literal

from msgspec import field

from sequantd import __version__
from sequantd.errors import Code
from sequantd.model.events import Status
from sequantd.model.options import Flags
from sequantd.model.refs import IssueRef
from sequantd.model.results import CiOutcome, PullRequest
from sequantd.model.value import Value
from sequantd.protocol.history import RunRow, RunView, Stats
from sequantd.protocol.views import DaemonView, EventView, IssueView


class Reply(Value, kw_only=True):
    version: str = __version__


class ErrorReply(Reply, tag="error"):
    code: Code
    message: str
    remedy: str


class DaemonReply(Reply, tag="daemon"):
    pid: int


class IssuesReply(Reply, tag="issues"):
    issues: tuple[IssueView, ...]
    seq: int  # the views hold every event up to this one
    daemon: DaemonView
    changed: tuple[IssueRef, ...] = ()  # the refs that the request acted on
    notes: tuple[str, ...] = ()
    hidden: int = 0  # resolved too long ago to be listed
    unsent: dict[Status, int] = field(default_factory=dict)  # those beyond the request's `each`


class EventsReply(Reply, tag="events"):
    events: tuple[EventView, ...]
    seq: int  # pass as `after` to go on from here
    more: bool  # stored events remain


class RebuiltReply(Reply, tag="rebuilt"):
    events: int
    issues: int


class TakenReply(Reply, tag="taken"):
    taken: IssuesReply
    variables: dict[str, str]  # all that the run's children get
    wrapper: str | None
    services: tuple[str, ...]  # the `up` commands, which are not running
    agent: tuple[str, ...] = ()  # the command that opens its session, if that was asked for


class DiffReply(Reply, tag="diff"):
    patch: bytes


class CheckedView(Value):
    kind: str
    command: str
    passed: bool
    outcome: str
    duration: float
    output: str
    output_file: str


class CheckReply(Reply, tag="check"):
    more: bool = True
    doing: str = ""
    base: str = ""
    commit: str = ""
    results: tuple[CheckedView, ...] = ()


Grade = Literal["PASS", "WARN", "FAIL"]
BatchVerdict = Literal["READY", "NEEDS_ATTENTION", "BLOCKED"]


class BranchView(Value):
    ref: IssueRef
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
    refs: tuple[IssueRef, ...]
    kind: Literal["conflicting", "additive"]


class MergeReport(Value):
    verdict: BatchVerdict
    base: str
    commit: str
    issues: tuple[BranchView, ...]
    overlaps: tuple[OverlapView, ...]
    results: tuple[CheckedView, ...]


class MergeCheckReply(Reply, tag="merge_check"):
    doing: str = ""
    report: MergeReport | None = None  # in the last one


class IntakeView(Value):
    repo: str
    label: str
    checkout: str
    flags: Flags
    concurrency: int | None
    passed_over: dict[IssueRef, str]  # why, by ref


class IntakesReply(Reply, tag="intakes"):
    intakes: tuple[IntakeView, ...]
    notes: tuple[str, ...] = ()


class Holding(Value):
    """What one issue has on disk."""

    ref: IssueRef | None  # None for outputs that are no issue's
    kind: Literal["worktree", "dependencies", "outputs"]
    path: str
    bytes: int
    freed: bool  # or, in a dry run, would be
    note: str = ""


class CleanedReply(Reply, tag="cleaned"):
    items: tuple[Holding, ...]
    free_bytes: int


class PromptedReply(Reply, tag="prompted"):
    id: str
    prompted: IssuesReply


class LogsReply(Reply, tag="logs"):
    issues: tuple[IssueView, ...]
    runs: tuple[RunView, ...]  # oldest first


class StatsReply(Reply, tag="stats"):
    stats: Stats
    rows: tuple[RunRow, ...] = ()


class Diagnosis(Value):
    name: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    remedy: str = ""


class DoctorReply(Reply, tag="doctor"):
    checks: tuple[Diagnosis, ...]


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
    | PromptedReply
    | LogsReply
    | StatsReply
    | DoctorReply
)

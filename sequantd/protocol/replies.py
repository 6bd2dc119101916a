"""The replies that the daemon sends."""

from typing import Literal

from msgspec import field

from sequantd import __version__
from sequantd.errors import Code
from sequantd.model.backtest import BacktestReport, CaseResult, Selection
from sequantd.model.forge_words import DEFAULT_WORDS, ForgeWords
from sequantd.model.options import Flags
from sequantd.model.refs import IssueRef
from sequantd.model.results import CiJob, CiOutcome, PullRequest, ReportSummary
from sequantd.model.statuses import Status
from sequantd.model.triage import Enqueue, Recommendation
from sequantd.model.value import Value
from sequantd.protocol.history import CommandOutput, RunRow, RunView, Stats
from sequantd.protocol.views import DaemonView, EventView, HostView, IssueView


class Reply(Value, kw_only=True):
    """The base of all replies. Each carries the daemon's version."""

    version: str = __version__


class ErrorReply(Reply, tag="error"):
    """The request failed."""

    code: Code
    message: str
    remedy: str


class DaemonReply(Reply, tag="daemon"):
    """The daemon is there."""

    pid: int


class IssuesReply(Reply, tag="issues"):
    """The issues that a request asked about or acted on."""

    issues: tuple[IssueView, ...]
    seq: int  # the views hold every event up to this one
    daemon: DaemonView
    changed: tuple[IssueRef, ...] = ()  # the refs that the request acted on
    notes: tuple[str, ...] = ()
    hidden: int = 0  # resolved too long ago to be listed
    unsent: dict[Status, int] = field(default_factory=dict)  # how many were beyond the request's `each`


class EventsReply(Reply, tag="events"):
    """One page of events."""

    events: tuple[EventView, ...]
    seq: int  # pass as `after` to go on from here
    more: bool  # stored events remain


class RebuiltReply(Reply, tag="rebuilt"):
    """The projections were rebuilt."""

    events: int
    issues: int


class TakenReply(Reply, tag="taken"):
    """What the client needs to let a person work in the worktree of an issue that they have taken."""

    taken: IssuesReply
    variables: dict[str, str]  # all that the run's children get
    wrapper: str | None
    services: tuple[str, ...]  # the `up` commands, which are not running
    agent: tuple[str, ...] = ()  # the command that opens its session, if that was asked for
    agent_name: str = "claude-code"  # whose session that is
    agent_variables: tuple[str, ...] = ()  # the names of those in `variables` that lead to the session


class DiffReply(Reply, tag="diff"):
    """An issue's changes against its base."""

    patch: bytes


class DetailsReply(Reply, tag="details"):
    """An issue's work, as it was at one moment."""

    issue: IssueView
    plan: str  # in Markdown
    commit: str | None  # the branch's head
    title: str  # as the agent proposes it for the pull request, and likewise `description`
    description: str
    review: str  # qa's summary
    checks: tuple[CommandOutput, ...]  # on the head, and then the criteria's commands
    ci_jobs: tuple[CiJob, ...]  # those that have finished and not passed
    needs_higher_cost_limit: bool  # for a retry to get any further


class CommandView(Value):
    """The result of one command that `check` or `merge-check` ran."""

    kind: str
    command: str
    passed: bool
    outcome: str
    duration: float
    output: str
    output_file: str
    tests: ReportSummary | None = None
    report_error: str = ""


class CheckReply(Reply, tag="check"):
    """The progress or the results of `check`."""

    more: bool = True  # further replies follow
    doing: str = ""
    base: str = ""
    commit: str = ""
    results: tuple[CommandView, ...] = ()
    hosts: tuple[HostView, ...] = ()  # that were asked for, if there is an allow-list


Grade = Literal["PASS", "WARN", "FAIL"]
MergeVerdict = Literal["READY", "NEEDS_ATTENTION", "BLOCKED"]


class BranchView(Value):
    """What `merge-check` found of one issue's branch."""

    ref: IssueRef
    issue: int | None
    branch: str
    commit: str | None
    pr: PullRequest | None
    verdict: Grade
    reasons: tuple[str, ...]
    conflicts: tuple[str, ...]
    ci: CiOutcome | None
    forge: ForgeWords = DEFAULT_WORDS


class OverlapView(Value):
    """A file that several branches change."""

    path: str
    refs: tuple[IssueRef, ...]
    kind: Literal["conflicting", "additive"]


class MergeReport(Value):
    """Whether the branches can be merged together."""

    verdict: MergeVerdict
    base: str
    commit: str
    issues: tuple[BranchView, ...]
    overlaps: tuple[OverlapView, ...]
    results: tuple[CommandView, ...]


class MergeCheckReply(Reply, tag="merge_check"):
    """The progress or the report of `merge-check`."""

    doing: str = ""
    report: MergeReport | None = None  # in the last one


class IntakeView(Value):
    """A label whose issues are queued automatically."""

    repo: str
    label: str
    checkout: str
    flags: Flags
    concurrency: int | None
    passed_over: dict[IssueRef, str]  # labelled issues that were not queued, and why


class IntakesReply(Reply, tag="intakes"):
    """The intakes."""

    intakes: tuple[IntakeView, ...]
    notes: tuple[str, ...] = ()


class DiskUsage(Value):
    """A directory that takes up disk space, and whether `clean` freed it."""

    ref: IssueRef | None  # None for a scratch worktree, and for outputs that are no issue's
    kind: Literal["worktree", "dependencies", "outputs", "sessions"]
    path: str
    bytes: int
    freed: bool  # or, in a dry run, would be
    note: str = ""


class CleanedReply(Reply, tag="cleaned"):
    """What `clean` freed and kept."""

    items: tuple[DiskUsage, ...]
    free_bytes: int


class BacktestReply(Reply, tag="backtest"):
    """A line of progress, the cases, or one result with the `label` of its flags. The last has the report."""

    more: bool = True
    doing: str = ""
    selection: Selection | None = None
    forge: ForgeWords = DEFAULT_WORDS
    label: str = ""
    result: CaseResult | None = None
    report: BacktestReport | None = None  # None if nothing was to be spent


class PromptedReply(Reply, tag="prompted"):
    """A message was stored for an issue's agent."""

    id: str
    prompted: IssuesReply


class LogsReply(Reply, tag="logs"):
    """The timelines of runs, with the issues that they belong to."""

    issues: tuple[IssueView, ...]
    runs: tuple[RunView, ...]  # oldest first


class StatsReply(Reply, tag="stats"):
    """Totals over runs, and a row for each if the request asked for that."""

    stats: Stats
    rows: tuple[RunRow, ...] = ()


class TriageResult(Value, kw_only=True):
    """What triage recommends, as `sequantctl triage --json` prints it."""

    issues: tuple[Recommendation, ...]
    commands: tuple[Enqueue, ...]
    flags: Flags  # that each of the commands has
    forge: ForgeWords
    base: str
    commit: str
    cost_usd: float = 0  # that this command has paid
    unknown_costs: int = 0  # attempts that reported none
    errors: tuple[str, ...]  # what could not be posted or queued


class TriageReply(Reply, tag="triage"):
    """What triage is doing or, last, its result."""

    doing: str = ""
    result: TriageResult | None = None


class Diagnosis(Value):
    """The result of one of the checks that `doctor` makes."""

    name: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    remedy: str = ""


class DoctorReply(Reply, tag="doctor"):
    """What `doctor` found."""

    checks: tuple[Diagnosis, ...]


AnyReply = (
    ErrorReply
    | DaemonReply
    | IssuesReply
    | EventsReply
    | RebuiltReply
    | TakenReply
    | DiffReply
    | DetailsReply
    | CheckReply
    | MergeCheckReply
    | TriageReply
    | BacktestReply
    | IntakesReply
    | CleanedReply
    | PromptedReply
    | LogsReply
    | StatsReply
    | DoctorReply
)

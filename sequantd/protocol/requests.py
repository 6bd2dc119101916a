"""The requests that a client can send. Issues are named as the user typed them, and resolved against `cwd`."""

from datetime import date, datetime
from typing import Annotated, Literal

from msgspec import Meta

from sequantd.model.approvals import Approval
from sequantd.model.backtest import Variant
from sequantd.model.options import Count, Flags, Grouping, Name
from sequantd.model.value import Value

PROTOCOL = 1
MAX_REQUEST_BYTES = 1 << 20
MAX_ISSUES = 1000
MAX_CASES = 100  # of a backtest
MAX_VARIANTS = 10

Directory = Annotated[str, Meta(pattern=r"^/[^\x00]*$")]
Issues = Annotated[tuple[Name, ...], Meta(max_length=MAX_ISSUES)]
SomeIssues = Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_ISSUES)]
Natural = Annotated[int, Meta(ge=0, le=2**62)]


class Request(Value, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The base of all requests. Defaults are not sent, so an older daemon refuses only what it really lacks."""

    protocol: int
    ssh_auth_sock: Directory | None = None  # the client's ssh agent, for git to use


class PingRequest(Request, tag="ping"):
    """Ask whether the daemon is there."""


class EnqueueRequest(Request, tag="enqueue"):
    """Queue a run of each issue."""

    issues: SomeIssues
    cwd: Directory
    flags: Flags = Flags()
    force: bool = False
    dry_run: bool = False
    group: Grouping = Grouping()


class RetryRequest(Request, tag="retry"):
    """Queue another run of issues that have stopped."""

    issues: SomeIssues
    cwd: Directory = "/"
    flags: Flags = Flags()
    start: Name | None = None
    message: str | None = None  # for the agent


class ReadyRequest(Request, tag="ready"):
    """Put an issue's existing work through the ready gate."""

    issue: Name
    cwd: Directory = "/"
    flags: Flags = Flags()


class AdoptRequest(Request, tag="adopt"):
    """Look after a pull request that a person opened."""

    pull: Name
    cwd: Directory = "/"
    flags: Flags = Flags()


class ImportRequest(Request, tag="import"):
    """Import the issues of sequant's state file."""

    cwd: Directory
    file: Name | None = None


class ApproveRequest(Request, tag="approve"):
    """Approve the plan, or the publishing, that each issue waits at."""

    issues: SomeIssues
    cwd: Directory = "/"
    shown: Approval | None = None  # the request is refused if anything else waits
    message: str | None = None  # for the agent


class RejectRequest(Request, tag="reject"):
    """Cancel an issue that waits for approval."""

    issue: Name
    cwd: Directory = "/"
    shown: Approval | None = None
    message: str | None = None  # for the agent, if the issue is retried


class TakeRequest(Request, tag="take"):
    """Stop work on an issue, and hand its worktree to a person."""

    issue: Name
    cwd: Directory = "/"
    agent: bool = False


class ReleaseRequest(Request, tag="release"):
    """Give taken issues back to the daemon."""

    issues: SomeIssues
    cwd: Directory = "/"
    subject: str = ""


class DiffRequest(Request, tag="diff"):
    """Get an issue's changes against its base."""

    issue: Name
    cwd: Directory = "/"
    stat: bool = False
    commit: Name | None = None  # the branch's head, to get its diff without what is uncommitted


class DetailsRequest(Request, tag="details"):
    """Get what a person needs to review an issue's work."""

    issue: Name
    cwd: Directory = "/"


class CheckRequest(Request, tag="check"):
    """Run a repository's setup, services and checks without an agent."""

    cwd: Directory
    base: Name | None = None
    cached: bool = False
    find_hosts: bool = False  # let every public host through, to list them all


class MergeCheckRequest(Request, tag="merge_check"):
    """Find out whether issues' branches can be merged together."""

    cwd: Directory
    issues: Issues = ()
    watch: bool = False
    interval: Count = 30
    timeout: Count = 1800
    post: bool = False


class TriageRequest(Request, tag="triage"):
    """Say what to do with each issue. A request that is sent again with the same `started` pays for nothing twice."""

    cwd: Directory
    issues: Issues = ()
    label: Name | None = None
    flags: Flags = Flags()
    post: bool = False
    enqueue: bool = False
    refresh: bool = False
    started: Annotated[datetime, Meta(tz=True)] | None = None  # when the user gave the command. None: now


class IntakeAddRequest(Request, tag="intake_add"):
    """Queue the issues that have a label, from now on."""

    cwd: Directory
    label: Name
    flags: Flags = Flags()
    concurrency: Count | None = None


class IntakeRemoveRequest(Request, tag="intake_remove"):
    """Stop queueing the issues that have a label."""

    cwd: Directory
    label: Name
    repo: Name | None = None


class IntakeListRequest(Request, tag="intake_list"):
    """List the intakes."""


class CleanRequest(Request, tag="clean"):
    """Free disk space, or discard the given issues' worktrees."""

    discard: Issues = ()
    cwd: Directory = "/"
    dry_run: bool = False


class CancelRequest(Request, tag="cancel"):
    """Stop the issues' runs."""

    issues: SomeIssues
    cwd: Directory = "/"


class StatusRequest(Request, tag="status"):
    """Get the state of the given issues, or of the current ones."""

    issues: Issues = ()
    cwd: Directory = "/"
    all: bool = False
    each: Count | None = None  # the most issues to send of each status


class TailRequest(Request, tag="tail"):
    """Get events, and with `follow` each new one as it is appended."""

    issues: Issues = ()
    cwd: Directory = "/"
    last: Natural = 20
    after: Natural | None = None
    types: tuple[str, ...] = ()
    follow: bool = False


class PromptRequest(Request, tag="prompt"):
    """Send a message to an issue's agent."""

    issue: Name
    text: str
    cwd: Directory = "/"
    kind: Literal["directive", "query"] = "directive"


class LogsRequest(Request, tag="logs"):
    """Get the timelines of runs."""

    issues: Issues = ()
    cwd: Directory = "/"
    last: Annotated[int, Meta(ge=1, le=1000)] = 100
    run_id: str = ""


class StatsRequest(Request, tag="stats"):
    """Get totals over runs."""

    since: date | None = None
    label: Name | None = None
    rows: bool = False


class DoctorRequest(Request, tag="doctor"):
    """Check the installation and the repository for problems."""

    cwd: Directory
    path: str = ""


class BacktestRequest(Request, tag="backtest"):
    """Replay past issues and score the results, while the connection stays open. Sending it again resumes."""

    cwd: Directory
    last: Annotated[int, Meta(ge=1, le=MAX_CASES)] = 10
    flags: Flags = Flags()
    compare: Annotated[tuple[Variant, ...], Meta(max_length=MAX_VARIANTS)] = ()
    max_total_cost: Annotated[float, Meta(gt=0, le=1_000_000_000)] | None = None  # None only chooses the cases
    fresh: Annotated[str, Meta(pattern=r"^[0-9a-f]{8}\Z")] | None = None  # a random name for a new backtest


class PauseRequest(Request, tag="pause"):
    """Start no more phases."""


class ResumeRequest(Request, tag="resume"):
    """End a pause or a hold, and queue the issues that it stopped."""

    issues: Issues = ()
    cwd: Directory = "/"
    now: bool = False


class DrainRequest(Request, tag="drain"):
    """Let the steps under way finish, and start no others while the connection stays open."""


class RebuildRequest(Request, tag="rebuild"):
    """Recompute the projections from the events."""


class StopRequest(Request, tag="stop"):
    """Shut the daemon down."""


AnyRequest = (
    PingRequest
    | EnqueueRequest
    | RetryRequest
    | ReadyRequest
    | AdoptRequest
    | ImportRequest
    | ApproveRequest
    | RejectRequest
    | TakeRequest
    | ReleaseRequest
    | DiffRequest
    | DetailsRequest
    | CheckRequest
    | MergeCheckRequest
    | TriageRequest
    | BacktestRequest
    | IntakeAddRequest
    | IntakeRemoveRequest
    | IntakeListRequest
    | CleanRequest
    | CancelRequest
    | StatusRequest
    | TailRequest
    | PromptRequest
    | LogsRequest
    | StatsRequest
    | DoctorRequest
    | PauseRequest
    | ResumeRequest
    | DrainRequest
    | RebuildRequest
    | StopRequest
)

"""What a client can ask."""

from datetime import date
from typing import Annotated, Literal

from msgspec import Meta

from sequantd.model.options import Count, Flags, Grouping, Name
from sequantd.model.value import Value

PROTOCOL = 1
MAX_REQUEST_BYTES = 1 << 20
MAX_ISSUES = 1000

Directory = Annotated[str, Meta(pattern=r"^/[^\x00]*$")]
Issues = Annotated[tuple[Name, ...], Meta(max_length=MAX_ISSUES)]
SomeIssues = Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_ISSUES)]
Natural = Annotated[int, Meta(ge=0, le=2**62)]


class Request(Value, kw_only=True, forbid_unknown_fields=True):
    protocol: int
    ssh_auth_sock: Directory | None = None


class PingRequest(Request, tag="ping"):
    pass


class EnqueueRequest(Request, tag="enqueue"):
    issues: SomeIssues
    cwd: Directory
    flags: Flags = Flags()
    force: bool = False
    dry_run: bool = False
    group: Grouping = Grouping()


class RetryRequest(Request, tag="retry"):
    issues: SomeIssues
    cwd: Directory = "/"
    flags: Flags = Flags()
    start: Name | None = None


class ReadyRequest(Request, tag="ready"):
    issue: Name
    cwd: Directory = "/"
    flags: Flags = Flags()


class ImportRequest(Request, tag="import"):
    cwd: Directory
    file: Name | None = None


class ApproveRequest(Request, tag="approve"):
    issues: SomeIssues
    cwd: Directory = "/"


class TakeRequest(Request, tag="take"):
    issue: Name
    cwd: Directory = "/"
    agent: bool = False


class ReleaseRequest(Request, tag="release"):
    issues: SomeIssues
    cwd: Directory = "/"
    subject: str = ""


class DiffRequest(Request, tag="diff"):
    issue: Name
    cwd: Directory = "/"
    stat: bool = False


class CheckRequest(Request, tag="check"):
    cwd: Directory
    base: Name | None = None


class MergeCheckRequest(Request, tag="merge_check"):
    cwd: Directory
    issues: Issues = ()
    watch: bool = False
    interval: Count = 30
    timeout: Count = 1800
    post: bool = False


class IntakeAddRequest(Request, tag="intake_add"):
    cwd: Directory
    label: Name
    flags: Flags = Flags()
    concurrency: Count | None = None


class IntakeRemoveRequest(Request, tag="intake_remove"):
    cwd: Directory
    label: Name
    repo: Name | None = None


class IntakeListRequest(Request, tag="intake_list"):
    pass


class CleanRequest(Request, tag="clean"):
    discard: Issues = ()
    cwd: Directory = "/"
    dry_run: bool = False


class CancelRequest(Request, tag="cancel"):
    issues: SomeIssues
    cwd: Directory = "/"


class StatusRequest(Request, tag="status"):
    issues: Issues = ()
    cwd: Directory = "/"
    all: bool = False
    each: Count | None = None


class TailRequest(Request, tag="tail"):
    issues: Issues = ()
    cwd: Directory = "/"
    last: Natural = 20
    after: Natural | None = None
    types: tuple[str, ...] = ()
    follow: bool = False


class PromptRequest(Request, tag="prompt"):
    issue: Name
    text: str
    cwd: Directory = "/"
    kind: Literal["directive", "query"] = "directive"


class LogsRequest(Request, tag="logs"):
    issues: Issues = ()
    cwd: Directory = "/"
    last: Annotated[int, Meta(ge=1, le=1000)] = 100
    run_id: str = ""


class StatsRequest(Request, tag="stats"):
    since: date | None = None
    label: Name | None = None
    rows: bool = False


class DoctorRequest(Request, tag="doctor"):
    cwd: Directory
    path: str = ""


class PauseRequest(Request, tag="pause"):
    pass


class ResumeRequest(Request, tag="resume"):
    issues: Issues = ()
    cwd: Directory = "/"
    now: bool = False


class DrainRequest(Request, tag="drain"):
    pass


class RebuildRequest(Request, tag="rebuild"):
    pass


class StopRequest(Request, tag="stop"):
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

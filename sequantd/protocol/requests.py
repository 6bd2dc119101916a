"""What a client can ask."""

from datetime import date
from typing import Annotated, Literal

from msgspec import Meta

from sequantd.workflow.events import snake_case
from sequantd.workflow.options import Count, Flags, Grouping, Name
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
    each: Count | None = None


class TailRequest(Request):
    issues: Issues = ()
    cwd: Directory = "/"
    last: Natural = 20
    after: Natural | None = None
    types: tuple[str, ...] = ()
    follow: bool = False


class PromptRequest(Request):
    issue: Name
    text: str
    cwd: Directory = "/"
    kind: Literal["directive", "query"] = "directive"


class LogsRequest(Request):
    issues: Issues = ()
    cwd: Directory = "/"
    last: Annotated[int, Meta(ge=1, le=1000)] = 100
    run_id: str = ""


class StatsRequest(Request):
    since: date | None = None
    label: Name | None = None
    rows: bool = False


class DoctorRequest(Request):
    cwd: Directory
    path: str = ""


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

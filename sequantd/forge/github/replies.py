"""The parts of GitHub's replies that are read. The fields have the names that its REST API gives them."""

from datetime import datetime

from msgspec import Struct

from sequantd.forge.hosted.records import LONG_AGO
from sequantd.model.refs import PullNumber


class UserReply(Struct, frozen=True):
    login: str
    type: str = "User"


class Label(Struct):
    name: str = ""


class PullOfIssue(Struct):
    """The field that marks an issue as a pull request."""

    merged_at: datetime | None = None


class DependencyCounts(Struct):
    total_blocked_by: int = 1


class IssueReply(Struct):
    """An issue, or a pull request seen as one."""

    number: int
    title: str
    state: str
    state_reason: str | None = None
    html_url: str | None = None
    body: str | None = None
    user: UserReply | None = None
    author_association: str = ""
    labels: list[Label | str] = []
    pull_request: PullOfIssue | None = None
    created_at: datetime = LONG_AGO
    updated_at: datetime = LONG_AGO
    issue_dependencies_summary: DependencyCounts | None = None


class Rename(Struct, rename={"old": "from"}):
    old: str


class IssueEventReply(Struct):
    event: str
    created_at: datetime = LONG_AGO
    actor: UserReply | None = None
    label: Label | None = None
    rename: Rename | None = None


class CommentReply(Struct):
    id: int
    html_url: str = ""
    body: str | None = None
    user: UserReply | None = None
    author_association: str = ""
    created_at: datetime = LONG_AGO
    updated_at: datetime = LONG_AGO


class Rendered(Struct):
    """An issue or a comment as HTML."""

    body_html: str | None = None


class ReviewReply(CommentReply):
    state: str = ""


class ReviewCommentReply(CommentReply):
    """A review's comment on a file."""

    path: str = ""
    line: int | None = None
    original_line: int | None = None  # where it was when it was written
    start_line: int | None = None
    original_start_line: int | None = None
    side: str | None = None
    subject_type: str = "line"
    diff_hunk: str = ""
    in_reply_to_id: int | None = None
    pull_request_review_id: int | None = None


class Permission(Struct):
    permission: str


class RepositoryPermissions(Struct):
    push: bool = False


class RepositoryReply(Struct):
    full_name: str = ""
    private: bool = True
    default_branch: str = ""
    permissions: RepositoryPermissions | None = None


class BranchReply(Struct):
    ref: str
    sha: str = ""
    repo: RepositoryReply | None = None
    label: str | None = None  # `owner:branch`


class NamedBranch(Struct):
    name: str


class PullReply(Struct):
    number: PullNumber
    html_url: str
    base: BranchReply
    head: BranchReply
    state: str = "open"
    title: str = ""
    maintainer_can_modify: bool = False
    user: UserReply | None = None
    author_association: str = ""
    body: str | None = None
    updated_at: datetime = LONG_AGO
    closed_at: datetime | None = None
    merged_at: datetime | None = None


class FileReply(Struct):
    filename: str
    previous_filename: str | None = None


class GitCommit(Struct):
    message: str


class CommitReply(Struct):
    commit: GitCommit


class CheckOutput(Struct):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class App(Struct):
    slug: str = ""


class Suite(Struct):
    id: int


class WorkflowRun(Struct):
    id: int = 0
    name: str | None = None
    path: str = ""
    status: str | None = "completed"
    conclusion: str | None = None
    html_url: str | None = None
    check_suite_id: int | None = None
    workflow_id: int = 0
    event: str = ""


class WorkflowStep(Struct):
    name: str = ""
    conclusion: str | None = None


class WorkflowJob(Struct):
    """A job of a workflow run. Its id is that of its check run."""

    id: int
    name: str
    status: str
    conclusion: str | None = None
    html_url: str | None = None
    steps: list[WorkflowStep] = []
    runner_id: int | None = None
    runner_name: str | None = None


class CheckRunReply(Struct):
    id: int
    name: str
    status: str
    conclusion: str | None = None
    html_url: str | None = None
    output: CheckOutput | None = None
    app: App | None = None
    check_suite: Suite | None = None


class StatusReply(Struct):
    context: str
    state: str
    id: int = 0
    description: str | None = None
    target_url: str | None = None


class CiReply(Struct):
    """A page of check runs, of statuses, of workflow runs or of their jobs."""

    check_runs: list[CheckRunReply] = []
    statuses: list[StatusReply] = []
    workflow_runs: list[WorkflowRun] = []
    jobs: list[WorkflowJob] = []


class Annotation(Struct):
    path: str = ""
    start_line: int | None = None
    annotation_level: str | None = None
    message: str | None = None


class RuleParameters(Struct, frozen=True):
    operator: str = ""
    pattern: str = ""
    negate: bool = False
    do_not_enforce_on_create: bool | None = None
    required_status_checks: tuple[object, ...] = ()
    workflows: tuple[object, ...] = ()


class RuleReply(Struct):
    type: str
    ruleset_id: int = 0
    parameters: RuleParameters = RuleParameters()


class BypassActor(Struct):
    actor_type: str = ""


class RulesetReply(Struct):
    name: str
    enforcement: str
    current_user_can_bypass: str | None = None
    bypass_actors: list[BypassActor] = []  # shown only to those who may edit the ruleset

"""The parts of Gitea's replies that are read. The fields have the names that its API gives them.

An empty list may come as `null`.
"""

from datetime import datetime

from msgspec import Struct

from sequantd.forge.hosted.records import LONG_AGO
from sequantd.model.refs import PullNumber


class UserReply(Struct):
    id: int
    login: str


class Label(Struct):
    id: int
    name: str


class Asset(Struct):
    name: str
    uuid: str
    created_at: datetime = LONG_AGO


class Permissions(Struct, frozen=True):
    admin: bool = False
    push: bool = False


class Permission(Struct):
    permission: str


class Team(Struct):
    id: int
    name: str
    units_map: dict[str, str] | None = None  # its access to each part of a repository


class NamedRepository(Struct):
    id: int = 0
    full_name: str = ""


class RepositoryReply(NamedRepository):
    private: bool = True
    archived: bool = False
    default_branch: str = ""
    has_issues: bool = True
    has_pull_requests: bool = True
    has_actions: bool = False
    external_tracker: dict[str, object] | None = None
    permissions: Permissions = Permissions()


class PullOfIssue(Struct):
    """The field that marks an issue as a pull request."""

    merged: bool = False


class PostReply(Struct, kw_only=True):
    user: UserReply | None = None
    original_author: str = ""  # of what was imported from another forge. `user` is then whoever imported it
    body: str = ""
    html_url: str = ""
    assets: list[Asset] | None = None
    created_at: datetime = LONG_AGO
    updated_at: datetime = LONG_AGO


class IssueReply(PostReply):
    """An issue, or a pull request seen as one."""

    number: int
    title: str
    state: str
    labels: list[Label] | None = None
    pull_request: PullOfIssue | None = None
    repository: NamedRepository | None = None


class CommentReply(PostReply):
    id: int
    issue_url: str = ""
    pull_request_url: str = ""


class TimelineEntry(PostReply):
    """For a label, `body` is `1` if it was added."""

    type: str
    label: Label | None = None
    old_title: str = ""
    ref_issue: IssueReply | None = None  # what refers to this issue
    ref_action: str = ""


class ReviewReply(PostReply):
    id: int
    state: str
    commit_id: str = ""
    comments_count: int = 0
    dismissed: bool = False
    stale: bool = False  # the pull request has changed since
    submitted_at: datetime = LONG_AGO


class ReviewCommentReply(CommentReply):
    path: str = ""
    position: int = 0  # the line in the new file, or else 0
    original_position: int = 0  # the line in the old file
    diff_hunk: str = ""
    resolver: UserReply | None = None  # only a thread's first comment has one


class PullBranch(Struct):
    label: str = ""  # the branch's name, which `ref` loses when the branch is deleted
    sha: str = ""
    repo: RepositoryReply | None = None


class PullReply(PostReply):
    number: PullNumber
    title: str
    state: str
    base: PullBranch
    head: PullBranch
    draft: bool | None = None  # an older server does not say
    merged: bool = False
    allow_maintainer_edit: bool = False
    closed_at: datetime | None = None
    merged_at: datetime | None = None
    merge_commit_sha: str | None = None

    @property
    def url(self) -> str:
        return self.html_url


class FileReply(Struct):
    filename: str
    previous_filename: str = ""


class GitCommit(Struct):
    message: str


class CommitReply(Struct):
    commit: GitCommit


class DirectoryEntry(Struct):
    name: str
    path: str


class GitObject(Struct):
    sha: str


class GitRef(Struct):
    ref: str
    object: GitObject


class BranchReply(Struct):
    name: str
    protected: bool = False
    user_can_push: bool = True


class Protection(Struct):
    rule_name: str
    enable_push: bool
    enable_push_whitelist: bool = False
    push_whitelist_usernames: list[str] | None = None
    push_whitelist_teams: list[str] | None = None
    push_whitelist_deploy_keys: bool = False
    require_signed_commits: bool = False
    unprotected_file_patterns: str = ""


class StatusReply(Struct):
    id: int
    context: str
    status: str
    description: str = ""
    target_url: str = ""


class CombinedStatus(Struct):
    statuses: list[StatusReply] | None = None


class ActionsItem(Struct):
    """A run of a workflow, or one of its jobs."""

    id: int
    html_url: str = ""
    head_sha: str = ""


class ActionsPage(Struct):
    workflow_runs: list[ActionsItem] | None = None
    jobs: list[ActionsItem] | None = None

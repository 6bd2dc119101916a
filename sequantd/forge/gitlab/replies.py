"""The parts of GitLab's replies that are read. The fields have the names that its REST API gives them."""

from datetime import datetime

from msgspec import Struct, field

from sequantd.forge.hosted.records import LONG_AGO

DEVELOPER = 30  # the lowest role that may push


class UserReply(Struct):
    id: int
    username: str
    bot: bool = False  # only in a reply about the user alone


class MemberReply(Struct):
    access_level: int
    state: str = "active"  # of the account
    membership_state: str | None = None  # only in the paid editions

    @property
    def is_active(self) -> bool:
        """A member who awaits an owner's approval has a role, and no access yet."""
        return self.state == "active" and self.membership_state != "awaiting"


class TokenReply(Struct):
    scopes: list[str] = []


class ProjectReply(Struct):
    id: int
    path_with_namespace: str
    visibility: str = "private"
    default_branch: str | None = None
    archived: bool = False
    issues_access_level: str = "enabled"
    merge_requests_access_level: str = "enabled"
    builds_access_level: str = "enabled"
    autoclose_referenced_issues: bool = True

    @property
    def namespace(self) -> str:
        return self.path_with_namespace.rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.path_with_namespace.rpartition("/")[2]


class Named(Struct):
    """A label, or a branch."""

    name: str


# Issues and merge requests


class References(Struct):
    full: str  # `group/project#1`, or `group/project!1`


class ItemReply(Struct, kw_only=True):
    """What issues and merge requests have in common. People know one by its `iid`."""

    id: int
    iid: int
    title: str
    state: str
    web_url: str
    references: References
    updated_at: datetime
    created_at: datetime = LONG_AGO
    description: str | None = None
    author: UserReply | None = None
    imported: bool = False
    labels: list[str] = []


class IssueAddresses(Struct):
    closed_as_duplicate_of: str | None = None


class IssueReply(ItemReply, kw_only=True):
    confidential: bool = False
    moved_to_id: int | None = None
    addresses: IssueAddresses = field(default_factory=IssueAddresses, name="_links")


class LinkedIssueReply(Struct):
    references: References
    link_type: str


class LabelEventReply(Struct):
    action: str
    created_at: datetime
    user: UserReply | None = None
    label: Named | None = None  # None if it was deleted


class PipelineReply(Struct):
    id: int
    project_id: int
    sha: str
    status: str
    ref: str | None = None
    source: str | None = None
    web_url: str = ""


class MergeRequestReply(ItemReply, kw_only=True):
    source_branch: str
    target_branch: str
    target_project_id: int
    source_project_id: int | None = None  # None if the fork was deleted
    sha: str | None = None  # None for a moment after it is opened
    closed_at: datetime | None = None
    merged_at: datetime | None = None
    merge_commit_sha: str | None = None  # None after a fast-forward
    squash_commit_sha: str | None = None
    allow_collaboration: bool | None = None
    reviewers: list[UserReply] | None = None
    head_pipeline: PipelineReply | None = None  # not in a list

    @property
    def is_open(self) -> bool:
        return self.state in ("opened", "locked")  # it is locked while it is being merged

    @property
    def is_from_fork(self) -> bool:
        return self.source_project_id != self.target_project_id

    @property
    def url(self) -> str:
        return self.web_url


class Numbered(Struct):
    """An issue or a merge request in a list that has few of its fields. An outside tracker's issue has neither."""

    iid: int | None = None
    project_id: int | None = None


class StateEventReply(Struct):
    state: str
    created_at: datetime


class DiffReply(Struct):
    old_path: str
    new_path: str


# Notes


class Line(Struct):
    """A line of a diff. One that is added has no old number, and one that is removed has no new one."""

    old_line: int | None = None
    new_line: int | None = None


class LineRange(Struct):
    start: Line | None = None


class Position(Line):
    base_sha: str | None = None
    head_sha: str | None = None
    old_path: str | None = None
    new_path: str | None = None
    line_range: LineRange | None = None


class NoteReply(Struct):
    """A comment, or a `system` note in which GitLab says what its author did."""

    id: int
    body: str | None = None
    author: UserReply | None = None
    created_at: datetime = LONG_AGO
    updated_at: datetime = LONG_AGO
    system: bool = False
    internal: bool | None = None
    imported: bool = False
    resolved: bool | None = None
    position: Position | None = None
    noteable_type: str = ""
    noteable_iid: int | None = None

    @property
    def is_public_comment(self) -> bool:
        """Whether a user wrote it, for everyone who can read the issue or the merge request."""
        return not (self.system or self.internal)


class DiscussionReply(Struct):
    id: str
    individual_note: bool  # it is a plain comment or a system note, and no thread
    notes: list[NoteReply]


class EventReply(Struct):
    created_at: datetime
    note: NoteReply | None = None


# CI


class JobReply(Struct):
    """A job of a pipeline, a job that triggers another pipeline, or a commit's status."""

    id: int
    name: str
    status: str
    allow_failure: bool | None = None
    failure_reason: str | None = None
    web_url: str | None = None
    downstream_pipeline: PipelineReply | None = None
    # Of a status.
    pipeline_id: int | None = None
    target_url: str | None = None
    description: str | None = None


class CommitReply(Struct):
    parent_ids: list[str] = []
    message: str = ""


# Rules for pushes


class PushAccess(Struct):
    """Who may push to a protected branch: a role and those above it, or else a user, a group or a deploy key."""

    access_level: int | None = None
    user_id: int | None = None
    group_id: int | None = None
    deploy_key_id: int | None = None


class ProtectedBranchReply(Struct):
    name: str  # it may have wildcards
    push_access_levels: list[PushAccess] = []


class PushRuleReply(Struct):
    reject_unsigned_commits: bool | None = None
    branch_name_regex: str | None = None
    author_email_regex: str | None = None

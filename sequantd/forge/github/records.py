"""Translating GitHub's replies into the records that all platforms share."""

import re

from sequantd.forge.forge import Pull
from sequantd.forge.github.replies import (
    CommentReply,
    IssueReply,
    PullReply,
    ReviewCommentReply,
    ReviewReply,
    UserReply,
)
from sequantd.forge.hosted.records import (
    CommentRecord,
    IssueRecord,
    PullRecord,
    ReviewRecord,
    ReviewState,
    ThreadRecord,
    User,
)
from sequantd.forge.hosted.trust import BOT_SUFFIX
from sequantd.forge.tracker import IssueState
from sequantd.model.events import PrClosed
from sequantd.model.refs import IssueRef, Repo

REVIEW_STATES: dict[str, ReviewState] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes_requested",
    "COMMENTED": "commented",
    "PENDING": "pending",
    "DISMISSED": "dismissed",
}


def user(reply: UserReply | None, association: str = "") -> User | None:
    if reply is None:
        return None
    is_bot = reply.type == "Bot" or reply.login.endswith(BOT_SUFFIX)
    return User(reply.login, is_bot, association=association)


def issue(reply: IssueReply, asked_in: Repo) -> IssueRecord:
    """Return the record. Its ref follows the issue's URL, which may be in another repository."""
    repo = asked_in
    in_url = re.search(r"/([\w-]+)/([\w.-]+)/issues/\d+$", reply.html_url or "")
    if in_url:
        repo = Repo(repo.host, owner=in_url[1], name=in_url[2])
    counts = reply.issue_dependencies_summary
    return IssueRecord(
        ref=IssueRef.of_issue(repo, reply.number),
        author=user(reply.user, reply.author_association),
        title=reply.title,
        body=reply.body or "",
        url=reply.html_url or "",
        updated=reply.updated_at,
        state=_state(reply),
        created=reply.created_at,
        labels=tuple(label if isinstance(label, str) else label.name for label in reply.labels),
        is_pull=reply.pull_request is not None,
        may_be_blocked=counts is None or counts.total_blocked_by > 0,
    )


def comment(reply: CommentReply) -> CommentRecord:
    return CommentRecord(
        id=reply.id,
        author=user(reply.user, reply.author_association),
        body=reply.body or "",
        url=reply.html_url,
        created=reply.created_at,
        updated=reply.updated_at,
    )


def review(reply: ReviewReply) -> ReviewRecord:
    return ReviewRecord(**vars(comment(reply)), state=REVIEW_STATES.get(reply.state, "pending"))


def thread_comment(reply: ReviewCommentReply) -> ThreadRecord:
    first_line, line = _lines(reply)
    return ThreadRecord(
        **vars(comment(reply)),
        thread=reply.in_reply_to_id or reply.id,
        review=reply.pull_request_review_id,
        path=reply.path,
        first_line=first_line,
        line=line,
        on_old_side=reply.side == "LEFT",
        outdated=line is not None and reply.line is None,
        diff_hunk=reply.diff_hunk,
    )


def pull(reply: PullReply) -> PullRecord:
    closed = None
    if reply.state != "open":
        closed = PrClosed(
            number=reply.number,
            url=reply.html_url,
            merged=reply.merged_at is not None,
            head=reply.head.sha,
            base=reply.base.ref,
            at=reply.closed_at or reply.updated_at,
        )
    head_owner, _, branch = (reply.head.label or "").partition(":")
    return PullRecord(
        pull=Pull(
            number=reply.number,
            updated=reply.updated_at,
            head_owner=head_owner,
            branch=branch,
            head=reply.head.sha,
            base=reply.base.ref,
            closed=closed,
        ),
        author=user(reply.user, reply.author_association),
        title=reply.title,
        body=reply.body or "",
        url=reply.html_url,
        updated=reply.updated_at,
    )


def _state(reply: IssueReply) -> IssueState:
    if reply.state == "open":
        return "open"
    if reply.pull_request:
        completed = reply.pull_request.merged_at is not None
    else:
        completed = reply.state_reason not in ("not_planned", "duplicate")
    if completed:
        return "completed"
    return "dropped"


def _lines(reply: ReviewCommentReply) -> tuple[int | None, int | None]:
    """Return the first line that a comment is about, if it is about several, and the last."""
    if reply.subject_type == "file":
        return None, None
    if reply.line is None:
        return reply.original_start_line, reply.original_line
    return reply.start_line, reply.line

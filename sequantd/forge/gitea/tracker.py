"""Gitea as a tracker: one repository's issues, comments, labels and permissions."""

import re
from datetime import UTC, datetime, timedelta

import httpx

from sequantd.errors import DownloadError, HttpError, UserError
from sequantd.forge.gitea import access, labels
from sequantd.forge.gitea.api import GiteaApi, issue_path
from sequantd.forge.gitea.replies import CommentReply, IssueReply
from sequantd.forge.hosted.commands import RecentComment
from sequantd.forge.hosted.downloads import download
from sequantd.forge.hosted.issue_as_of import EarlierText
from sequantd.forge.hosted.offload import Offload
from sequantd.forge.hosted.records import CommentRecord, IssueRecord, LabelEvent, Post
from sequantd.forge.hosted.tracker import HostedTracker
from sequantd.forge.tracker import IssueSummary
from sequantd.model.comment_commands import CommandComment
from sequantd.model.issue import Attachment, Issue
from sequantd.model.options import TrustOptions
from sequantd.model.refs import IssueRef, PullNumber, Repo

COMMIT_LAG = timedelta(seconds=5)  # a change is stamped a moment before it shows
HIDDEN = 0  # the number that Gitea gives for a blocker that it does not show
UPLOAD_PATH = re.compile(r"(?:[\w./-]*/)?attachments/(?P<uuid>[0-9a-f-]{36})")


class GiteaTracker(HostedTracker):
    """The `Tracker` of a Gitea repository."""

    _api: GiteaApi

    def __init__(self, api: GiteaApi, trust: TrustOptions, offload: Offload) -> None:
        super().__init__(api.rest, api, trust, offload)
        self._path = api.path
        self._records = api.records

    async def limitations(self) -> list[str]:
        try:
            return await access.trust_limitations(self._api)
        except HttpError:
            return []  # whoever asks is about to meet that error too

    async def download(self, ref: IssueRef, attachment: Attachment, max_bytes: int) -> bytes:
        """The token is sent only for a file of this very issue or comment. A text can name any repository's."""
        if self._upload_url(self._repo, attachment.url) != attachment.url:
            raise DownloadError(f"it is not on {self._words.name}")
        post = await self._post_with(ref, attachment)
        is_own = post is not None and any(file.url == attachment.url for file in post.files)
        return await download(self._rest, httpx.URL(attachment.url), max_bytes, with_token=is_own)

    async def list_issues(
        self, page: str | None, since: datetime | None = None
    ) -> tuple[list[IssueSummary], str | None]:
        """Gitea lists the newest first, whenever they were updated. So all that have changed are sorted here."""
        path = f"{self._path}/issues"
        if since is None:
            replies, next_page = await self._rest.get_page(path, list[IssueReply], page, state="all")
        else:
            replies = await self._rest.get_all(path, list[IssueReply], state="all", since=_time(since - COMMIT_LAG))
            replies.sort(key=lambda reply: reply.updated_at, reverse=True)
            next_page = None
        return [self._summary(self._records.issue(reply)) for reply in replies], next_page

    def lists_are_complete_until(self) -> datetime | None:
        """Without this, each poll would read the last change again, which may have been to hundreds of issues."""
        return self._rest.last_answered

    async def dependencies(self, ref: IssueRef, issue: Issue) -> tuple[IssueRef, ...]:
        if any(blocker.number == HIDDEN for blocker in issue.blocked_by):
            message = f"{ref} is blocked by an issue in a repository that the daemon's token cannot read"
            raise UserError(message, "Give the token's user access to it, or add --ignore-dependencies.")
        return await super().dependencies(ref, issue)

    async def react(self, comment: CommandComment, *, accepted: bool) -> None:
        content = "+1" if accepted else "confused"
        await self._rest.send("POST", f"{self._path}/issues/comments/{comment.id}/reactions", {"content": content})

    async def _blockers(self, ref: IssueRef) -> list[IssueRef]:
        try:
            replies = await self._rest.get_all(f"{issue_path(ref)}/dependencies", list[IssueReply])
        except HttpError as error:
            if error.status == 404:  # the repository has turned dependencies off
                return []
            raise
        return [self._records.issue(reply).ref for reply in replies]

    async def _recent_comments(self, since: datetime) -> list[RecentComment]:
        replies = await self._rest.get_all(f"{self._path}/issues/comments", list[CommentReply], since=_time(since))
        return [self._recent_comment(reply) for reply in replies]

    def _recent_comment(self, reply: CommentReply) -> RecentComment:
        record = self._records.comment(reply)
        number = int((reply.pull_request_url or reply.issue_url).rpartition("/")[2])
        if reply.pull_request_url:
            return RecentComment(record, pull=PullNumber(number))
        return RecentComment(record, issue=IssueRef.of_issue(self._repo, number))

    async def _comment_if_shown(self, comment: CommandComment) -> CommentRecord | None:
        reply = await self._rest.get_if_shown(f"{self._path}/issues/comments/{comment.id}", CommentReply)
        if reply is None:
            return None
        return self._records.comment(reply)

    async def _add_label(self, ref: IssueRef, label: str) -> None:
        await labels.add_labels(self._api, ref, [label])

    async def _remove_label(self, ref: IssueRef, label: str) -> None:
        await labels.remove_label(self._api, ref, label)

    async def _with_label(self, label: str) -> list[IssueRecord]:
        """The filter finds only one of several labels with a name, and splits a name at its commas."""
        existing = await labels.labels_named(self._api, label)
        if not existing:
            return []
        query = {"state": "open", "type": "issues"}
        if len(existing) == 1 and "," not in label:
            query["labels"] = existing[0].name
        replies = await self._rest.get_all(f"{self._path}/issues", list[IssueReply], **query)
        return [self._records.issue(reply) for reply in replies]

    async def _newest_open(self, limit: int) -> list[IssueRecord]:
        path = f"{self._path}/issues"
        replies = await self._rest.get_first(limit, path, list[IssueReply], _is_open_issue, state="open", type="issues")
        replies.sort(key=lambda reply: (reply.created_at, reply.number), reverse=True)
        return [self._records.issue(reply) for reply in replies]

    async def _text_at(self, ref: IssueRef, record: IssueRecord, time: datetime) -> EarlierText | None:
        """The body is the present one, since the API does not say whether it was edited."""
        for entry in await self._api.timeline(ref):
            if entry.type == "change_title" and entry.created_at > time:
                return EarlierText(entry.old_title, record.body)
        return EarlierText(record.title, record.body)

    async def _label_events(self, ref: IssueRef) -> list[LabelEvent]:
        return [
            LabelEvent(entry.label.name, entry.body == "1", self._records.author(entry), entry.created_at)
            for entry in await self._api.timeline(ref)
            if entry.type == "label" and entry.label
        ]

    def _upload_url(self, repo: Repo, link: str) -> str | None:
        match = UPLOAD_PATH.fullmatch(link.removeprefix(f"{self._api.site.url}/"))
        if match is None:
            return None
        return self._records.attachment_url(match["uuid"])

    async def _post_with(self, ref: IssueRef, attachment: Attachment) -> Post | None:
        """Return the issue or the comment that the attachment came with, if that is still there."""
        try:
            if attachment.comment_id is None:
                return await self._api.issue(ref)
            comments = await self._api.comments(ref)
        except HttpError:
            return None
        return next((comment for comment in comments if str(comment.id) == attachment.comment_id), None)


def _is_open_issue(reply: IssueReply) -> bool:
    return reply.state == "open" and reply.pull_request is None


def _time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"

"""GitHub as a tracker: one repository's issues, comments, labels and permissions."""

from datetime import datetime
from typing import Any
from urllib.parse import quote

from sequantd.errors import HttpError, UserError
from sequantd.forge.github import records
from sequantd.forge.github.api import GitHubApi, issue_path
from sequantd.forge.github.attachments import Attachments
from sequantd.forge.github.edits import body_at
from sequantd.forge.github.replies import CommentReply, IssueEventReply, IssueReply
from sequantd.forge.github.rest import LATEST_FIRST, GitHubRest
from sequantd.forge.hosted.commands import RecentComment
from sequantd.forge.hosted.issue_as_of import EarlierText
from sequantd.forge.hosted.offload import Offload
from sequantd.forge.hosted.records import CommentRecord, IssueRecord, LabelEvent
from sequantd.forge.hosted.rest import MAX_PAGES
from sequantd.forge.hosted.tracker import HostedTracker
from sequantd.forge.tracker import IssueSummary
from sequantd.model.comment_commands import CommandComment
from sequantd.model.issue import Attachment
from sequantd.model.options import TrustOptions
from sequantd.model.refs import IssueRef, PullNumber, Repo


class GitHubTracker(HostedTracker):
    """The `Tracker` of a GitHub repository."""

    _rest: GitHubRest

    def __init__(self, api: GitHubApi, trust: TrustOptions, offload: Offload) -> None:
        super().__init__(api.rest, api, trust, offload)
        self._path = api.path

    async def download(self, ref: IssueRef, attachment: Attachment, max_bytes: int) -> bytes:
        place = await self.locate(ref)
        assert place.repo
        return await Attachments(self._rest, place.repo).download(issue_path(place), attachment, max_bytes)

    async def locate(self, ref: IssueRef) -> IssueRef:
        try:
            return await self._place_of(ref, await self._api.issue(ref))
        except HttpError:
            return ref

    async def list_issues(
        self, page: str | None, since: datetime | None = None
    ) -> tuple[list[IssueSummary], str | None]:
        replies, next_page = await self._rest.get_page(f"{self._path}/issues", list[IssueReply], page, **LATEST_FIRST)
        return [self._summary(records.issue(reply, self._repo)) for reply in replies], next_page

    async def react(self, comment: CommandComment, *, accepted: bool) -> None:
        content = "+1" if accepted else "confused"
        path = f"{self._path}/issues/comments/{comment.id}/reactions"
        await self._rest.write("POST", path, {"content": content}, dict[str, Any])

    async def _blockers(self, ref: IssueRef) -> list[IssueRef]:
        try:
            replies = await self._rest.get_all(f"{issue_path(ref)}/dependencies/blocked_by", list[IssueReply])
        except HttpError as error:
            if error.status == 404:  # an Enterprise Server without issue dependencies
                return []
            raise
        return [records.issue(reply, self._repo).ref for reply in replies]

    async def _recent_comments(self, since: datetime) -> list[RecentComment]:
        """The API's own `since` would change the address at each poll, and so lose the ETag."""
        path = f"{self._path}/issues/comments"
        found: list[RecentComment] = []
        url = None
        for _ in range(MAX_PAGES):
            page, url = await self._rest.get_page(path, list[CommentReply], url, sort="updated", direction="desc")
            found += map(self._recent_comment, page)
            if url is None or any(reply.updated_at < since for reply in page):
                break
        return found

    def _recent_comment(self, reply: CommentReply) -> RecentComment:
        address = reply.html_url.partition("#")[0]
        *_, kind, number = address.split("/")
        if kind == "pull":
            return RecentComment(records.comment(reply), pull=PullNumber(int(number)))
        return RecentComment(records.comment(reply), issue=IssueRef.of_issue(self._repo, int(number)))

    async def _comment_if_shown(self, comment: CommandComment) -> CommentRecord | None:
        reply = await self._rest.get_if_shown(f"{self._path}/issues/comments/{comment.id}", CommentReply)
        if reply is None:
            return None
        return records.comment(reply)

    async def _add_label(self, ref: IssueRef, label: str) -> None:
        await self._rest.write("POST", f"{issue_path(ref)}/labels", {"labels": [label]}, list[Any])

    async def _remove_label(self, ref: IssueRef, label: str) -> None:
        await self._rest.write("DELETE", f"{issue_path(ref)}/labels/{quote(label)}", None, list[Any])

    async def _with_label(self, label: str) -> list[IssueRecord]:
        replies = await self._rest.get_all(f"{self._path}/issues", list[IssueReply], labels=label)
        return [records.issue(reply, self._repo) for reply in replies]

    async def _newest_open(self, limit: int) -> list[IssueRecord]:
        query = {"state": "open", "sort": "created", "direction": "desc"}
        replies = await self._rest.get_first(
            limit, f"{self._path}/issues", list[IssueReply], lambda reply: reply.pull_request is None, **query
        )
        return [records.issue(reply, self._repo) for reply in replies]

    async def _text_at(self, ref: IssueRef, record: IssueRecord, time: datetime) -> EarlierText | None:
        body = await body_at(self._rest, ref, time)
        if body is None:
            return None
        for event in await self._events(ref):
            if event.rename and event.created_at > time:
                return EarlierText(event.rename.old, body)
        return EarlierText(record.title, body)

    async def _events(self, ref: IssueRef) -> list[IssueEventReply]:
        """Return them oldest first."""
        return await self._rest.get_all(f"{issue_path(ref)}/events", list[IssueEventReply])

    async def _label_events(self, ref: IssueRef) -> list[LabelEvent]:
        return [
            LabelEvent(event.label.name, event.event == "labeled", records.user(event.actor), event.created_at)
            for event in await self._events(ref)
            if event.label
        ]

    def _upload_url(self, repo: Repo, link: str) -> str | None:
        if Attachments(self._rest, repo).is_upload(link):
            return link
        return None

    async def _place_of(self, ref: IssueRef, record: IssueRecord) -> IssueRef:
        """A renamed repository redirects too, but still holds the issue."""
        if record.ref == ref or record.ref.number != ref.number:
            return record.ref
        repository = await self._rest.get(self._path, dict[str, Any])
        if record.url.lower().startswith(f"{repository.get('html_url')}/".lower()):
            return ref
        return record.ref

    async def _issue_if_shown(self, ref: IssueRef) -> IssueRecord | None:
        try:
            return await super()._issue_if_shown(ref)
        except HttpError as error:
            if error.status == 410 and not _has_issues_off(error):
                return IssueRecord(ref=ref, author=None, title="", state="dropped", deleted=True)
            raise

    def _unreadable(self, ref: IssueRef, error: HttpError) -> UserError:
        if _has_issues_off(error):
            return UserError(f"{ref.repo} has turned its issues off", "Turn them on in its settings on GitHub.")
        return super()._unreadable(ref, error)


def _has_issues_off(error: HttpError) -> bool:
    return error.status == 410 and "disabled" in str(error)

"""GitLab as a tracker: one project's issues, comments, labels and permissions."""

from datetime import datetime

from msgspec.structs import replace

from sequantd.errors import DownloadError, HttpError, UserError
from sequantd.forge.gitlab import records
from sequantd.forge.gitlab.api import GitLabApi
from sequantd.forge.gitlab.escape import may_hold_quick_action
from sequantd.forge.gitlab.replies import (
    EventReply,
    IssueReply,
    LabelEventReply,
    LinkedIssueReply,
    Named,
    NoteReply,
)
from sequantd.forge.gitlab.rest import LATEST_FIRST, GitLabRest, item_path
from sequantd.forge.gitlab.uploads import upload_at
from sequantd.forge.hosted.commands import RecentComment
from sequantd.forge.hosted.issue_as_of import EarlierText
from sequantd.forge.hosted.offload import Offload
from sequantd.forge.hosted.records import CommentRecord, IssueRecord, LabelEvent
from sequantd.forge.hosted.rest import MAX_PAGES
from sequantd.forge.hosted.tracker import HostedTracker
from sequantd.forge.tracker import IssueSummary
from sequantd.model.comment_commands import CommandComment
from sequantd.model.issue import Attachment, Background, Issue
from sequantd.model.options import TrustOptions
from sequantd.model.refs import IssueRef, PullNumber, Repo
from sequantd.workflow.evidence.wording import counted


class GitLabTracker(HostedTracker):
    """The `Tracker` of a GitLab project."""

    _api: GitLabApi
    _rest: GitLabRest

    def __init__(self, api: GitLabApi, trust: TrustOptions, offload: Offload) -> None:
        super().__init__(api.rest, api, trust, offload)
        self._path = api.path

    # Issues

    async def list_issues(
        self, page: str | None, since: datetime | None = None
    ) -> tuple[list[IssueSummary], str | None]:
        """An issue that was moved is left out. GitLab lists it as closed, and it lives on in its copy."""
        replies, next_page = await self._rest.get_page(f"{self._path}/issues", list[IssueReply], page, **LATEST_FIRST)
        return [self._summary(self._record(reply)) for reply in replies if reply.moved_to_id is None], next_page

    async def locate(self, ref: IssueRef) -> IssueRef:
        try:
            return (await self._api.issue(ref)).ref
        except HttpError:
            return ref

    async def _place_of(self, ref: IssueRef, record: IssueRecord) -> IssueRef:
        return record.ref

    async def _whole(
        self,
        ref: IssueRef,
        record: IssueRecord,
        earlier: Background,
        queued_at: datetime | None,
        kept: Issue | None = None,
    ) -> Issue:
        issue = await super()._whole(ref, record, earlier, queued_at, kept)
        internal = [note for note in await self._api.notes(ref) if note.internal and not note.system]
        if not internal:
            return issue
        left_out = (*issue.background.left_out, counted(len(internal), "internal note"))
        return replace(issue, background=replace(issue.background, left_out=left_out))

    async def _require_usable(self, ref: IssueRef, record: IssueRecord) -> None:
        """In a private project, whoever can read a merge request can read confidential issues too."""
        if not record.is_confidential:
            return
        project = await self._api.project()
        if project.visibility != "private":
            message = f"{ref} is confidential, and a merge request in this {project.visibility} project would reveal it"
            raise UserError(message, "Move it to a private fork and enqueue it there, or turn its confidentiality off.")

    async def _newest_open(self, limit: int) -> list[IssueRecord]:
        query = {"state": "opened", "order_by": "created_at", "sort": "desc"}
        replies = await self._rest.get_first(
            limit, f"{self._path}/issues", list[IssueReply], lambda reply: reply.state == "opened", **query
        )
        return [self._record(reply) for reply in replies]

    async def _text_at(self, ref: IssueRef, record: IssueRecord, time: datetime) -> EarlierText | None:
        """System notes say that the text was edited, and the API has no earlier description."""
        later = [note for note in await self._api.notes(ref) if note.created_at > time]
        if any(map(records.is_edit, later)):
            return None
        return EarlierText(record.title, record.body)

    async def _blockers(self, ref: IssueRef) -> list[IssueRef]:
        links = await self._rest.get_all(f"{item_path(ref)}/links", list[LinkedIssueReply])
        blockers = [link for link in links if link.link_type == "is_blocked_by"]
        return [self._api.ref_named(link.references.full, beside=ref) for link in blockers]

    def _record(self, reply: IssueReply) -> IssueRecord:
        return records.issue(reply, IssueRef.of_issue(self._repo, reply.iid))

    # Attachments

    async def download(self, ref: IssueRef, attachment: Attachment, max_bytes: int) -> bytes:
        place = await self.locate(ref)
        assert place.repo
        upload = upload_at(attachment.url, place.repo, self._api.site)
        if upload is None:
            raise DownloadError("it is not an upload of the issue's project")
        return await upload.download(self._rest, max_bytes)

    def _upload_url(self, repo: Repo, link: str) -> str | None:
        upload = upload_at(link, repo, self._api.site)
        if upload is None:
            return None
        return upload.web_url(self._api.site)

    # Commands in comments

    async def react(self, comment: CommandComment, *, accepted: bool) -> None:
        name = "thumbsup" if accepted else "confused"
        try:
            await self._rest.send("POST", f"{self._note_path(comment)}/award_emoji", {"name": name})
        except HttpError as error:
            if "already been taken" not in str(error):
                raise

    async def _recent_comments(self, since: datetime) -> list[RecentComment]:
        """Only the project's events list all notes. An edit makes no event, so it is seen only in a recent note."""
        found = []
        url = None
        for _ in range(MAX_PAGES):
            events, url = await self._rest.get_page(f"{self._path}/events", list[EventReply], url, action="commented")
            found += [self._recent_comment(event.note) for event in events if event.note]
            if url is None or any(event.created_at < since for event in events):
                break
        return [comment for comment in found if comment]

    def _recent_comment(self, note: NoteReply) -> RecentComment | None:
        """Return None for a note on a diff, which is part of a review, and for one on a commit or a snippet."""
        if not note.is_public_comment or note.position or note.noteable_iid is None:
            return None
        if note.noteable_type == "MergeRequest":
            number = PullNumber(note.noteable_iid)
            page = self._api.web_page(IssueRef.of_pull(self._repo, number, self._words))
            return RecentComment(records.comment(note, page), pull=number)
        ref = IssueRef.of_issue(self._repo, note.noteable_iid)
        return RecentComment(records.comment(note, self._api.web_page(ref)), issue=ref)

    async def _comment_if_shown(self, comment: CommandComment) -> CommentRecord | None:
        note = await self._rest.get_if_shown(self._note_path(comment), NoteReply)
        if note is None:
            return None
        return records.comment(note, self._api.web_page(self._commented_on(comment)))

    def _note_path(self, comment: CommandComment) -> str:
        return f"{item_path(self._commented_on(comment))}/notes/{comment.id}"

    def _commented_on(self, comment: CommandComment) -> IssueRef:
        if comment.pull:
            return IssueRef.of_pull(self._repo, comment.pull, self._words)
        assert comment.issue
        return comment.issue

    # Labels

    async def _add_label(self, ref: IssueRef, label: str) -> None:
        await self._update(ref, {"add_labels": label})

    async def _remove_label(self, ref: IssueRef, label: str) -> None:
        await self._update(ref, {"remove_labels": label})

    async def _update(self, ref: IssueRef, fields: dict[str, str]) -> None:
        """At any update GitLab runs what is left in the stored description, such as `/approve`, in our name."""
        record = await self._api.issue(ref)
        if may_hold_quick_action(record.body) and not await self._trust().is_trusted(record):
            raise HttpError(422, "a line of its description starts with a slash, and could run as a quick action")
        await self._rest.send("PUT", item_path(ref), fields)

    async def _with_label(self, label: str) -> list[IssueRecord]:
        """GitLab's filter minds the case of a name, so the project's spellings of it are looked up first."""
        similar = await self._rest.get_all(f"{self._path}/labels", list[Named], search=label)
        spellings = {each.name for each in similar if each.name.casefold() == label.casefold()}
        by_number: dict[int, IssueRecord] = {}
        for name in sorted(spellings):
            replies = await self._rest.get_all(f"{self._path}/issues", list[IssueReply], labels=name, state="opened")
            by_number |= {reply.iid: self._record(reply) for reply in replies}
        return list(by_number.values())

    async def _label_events(self, ref: IssueRef) -> list[LabelEvent]:
        events = await self._rest.get_all(f"{item_path(ref)}/resource_label_events", list[LabelEventReply])
        return [
            LabelEvent(event.label.name, event.action == "add", records.user(event.user), event.created_at)
            for event in sorted(events, key=lambda event: event.created_at)
            if event.label
        ]

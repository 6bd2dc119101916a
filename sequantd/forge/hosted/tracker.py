"""The part of a `Tracker` that is the same on every server."""

import dataclasses
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from sequantd.errors import HttpError, IssueClosedError, UserError
from sequantd.forge.hosted.api import Api
from sequantd.forge.hosted.commands import RecentComment, commands_in
from sequantd.forge.hosted.comments import put_comment
from sequantd.forge.hosted.issue_as_of import EarlierText, issue_at
from sequantd.forge.hosted.offload import Offload
from sequantd.forge.hosted.records import CommentRecord, IssueRecord, LabelEvent
from sequantd.forge.hosted.rest import Rest
from sequantd.forge.hosted.trust import Trust
from sequantd.forge.hosted.whole_issue import IssueReader, title_of
from sequantd.forge.render.comments import plan_in
from sequantd.forge.tracker import CommandListing, DependencyStatus, IssueSummary, Labelling, Tracker
from sequantd.markdown import markers
from sequantd.markdown.criteria import parse_criteria
from sequantd.markdown.depends_on import depends_on
from sequantd.model.comment_commands import CommandComment
from sequantd.model.issue import Background, Criterion, Issue
from sequantd.model.options import TrustOptions
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.reports import ProposedCriterion, SpecReport
from sequantd.model.status_labels import STATUS_LABELS, StatusLabel


class HostedTracker(Tracker, ABC):
    """One repository's issues.

    A platform adds the abstract methods, and `Tracker`'s `list_issues`, `download` and `react`.
    """

    has_comments = True

    def __init__(self, rest: Rest, api: Api, trust: TrustOptions, offload: Offload) -> None:
        self._rest = rest
        self._api = api
        self._repo = api.repo
        self._words = api.site.words
        self._trust_options = trust
        self._offload = offload

    async def read_issue(self, ref: IssueRef, digest: str | None = None, queued_at: datetime | None = None) -> Issue:
        try:
            record = await self._api.issue(ref)
            if await self._place_of(ref, record) != ref:
                raise UserError(f"{ref} was transferred to {record.url}", "Enqueue it from a clone of that repository.")
            self._require_open(ref, record)
            if digest not in (None, record.digest):
                raise UserError(f"{ref} was edited just now", "The next poll will read it again.")
            return await self._whole(ref, record, Background(), queued_at)
        except HttpError as error:
            raise self._unreadable(ref, error) from error

    async def read_pull(self, ref: IssueRef) -> Issue:
        try:
            record = await self._api.issue(ref)
            self._require_open(ref, record, is_pull=True)
            return await self._whole(ref, record, Background(), queued_at=None)
        except HttpError as error:
            raise self._unreadable(ref, error) from error

    async def read_again(
        self, ref: IssueRef, earlier: Issue, queued_at: datetime | None = None, *, keep_text: bool = False
    ) -> Issue:
        try:
            record = await self._issue_unless_gone(ref)
            if record is None:
                return replace(earlier, deleted=True)
            self._require_open(ref, record, is_pull=earlier.is_pull)
            place = await self._place_of(ref, record)
            return await self._whole(place, record, earlier.background, queued_at, earlier if keep_text else None)
        except HttpError as error:
            raise self._unreadable(ref, error) from error

    async def read_as_of(self, ref: IssueRef, time: datetime) -> Issue:
        try:
            record = await self._api.issue(ref)
            if record.is_pull:
                raise UserError(f"{ref} is a {self._words.pull}, not an issue", "Pass the number of an issue.")
            when = f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
            if record.created > time:
                raise UserError(f"{ref} was opened after {when}", "Choose another issue.")
            place = await self._place_of(ref, record)
            await self._require_usable(place, record)
            text = await self._text_at(place, record, time)
            if text is None:
                message = f"{ref} was edited after {when}, and {self._words.name} does not show its earlier text"
                raise UserError(message, "Choose another issue.")
            record = issue_at(record, time, text, await self._label_events(place))
            return await self._reader(place, record, Background()).read_as_of(time)
        except HttpError as error:
            raise self._unreadable(ref, error) from error

    async def summary(self, ref: IssueRef) -> IssueSummary | None:
        record = await self._issue_if_shown(ref)
        if record is None:
            return None
        summary = dataclasses.replace(self._summary(record), ref=ref)
        if record.deleted:
            return dataclasses.replace(summary, deleted=True)
        return dataclasses.replace(summary, transferred=await self._place_of(ref, record) != ref)

    async def dependencies(self, ref: IssueRef, issue: Issue) -> tuple[IssueRef, ...]:
        return await self._depends_on(issue)

    async def read_dependency(self, ref: IssueRef) -> DependencyStatus | None:
        record = await self._issue_if_shown(ref)
        if record is None:
            return None
        if record.state != "open" or record.is_pull:
            return DependencyStatus(record.state)
        blocked_by = await self._blocked_by(await self._place_of(ref, record), record)
        issue = Issue("", record.body, labels=record.labels, blocked_by=blocked_by)
        return DependencyStatus("open", await self._depends_on(issue))

    async def posted_plan(self, ref: IssueRef) -> SpecReport | None:
        record = await self._issue_if_shown(ref)
        if record is None or record.deleted:
            return None
        trust = self._trust()
        for comment in reversed(await self._api.comments(await self._place_of(ref, record))):
            body = comment.body.replace("\r\n", "\n")
            if markers.SPEC_MARKER in body and await trust.is_trusted(comment):
                plan = await self._offload(partial(_plan_in_comment, body))
                if plan:
                    return plan
        return None

    async def plan_was_edited(self, ref: IssueRef, since: datetime) -> bool:
        trust = self._trust()
        for comment in await self._api.comments(await self.locate(ref)):
            if markers.SPEC_MARKER in comment.body and comment.updated > since and await trust.is_trusted(comment):
                return True
        return False

    async def put_comment(self, ref: IssueRef, kind: str, body: str) -> str:
        return await put_comment(self._api, await self.locate(ref), kind, body)

    async def list_commands(self, since: datetime) -> CommandListing:
        complete_until = self.lists_are_complete_until()
        recent = [comment for comment in await self._recent_comments(since) if comment.record.updated >= since]
        commands = await commands_in(recent, self._rest.local_time, self._offload)
        times = [complete_until, *(comment.record.updated for comment in recent)]
        return CommandListing(commands, max(filter(None, times), default=None))

    async def is_by_trusted_person(self, comment: CommandComment) -> bool:
        record = await self._comment_if_shown(comment)
        return record is not None and await self._trust().is_by_trusted_person(record)

    async def put_status_label(self, ref: IssueRef, label: StatusLabel | None) -> None:
        record = await self._api.issue(ref)
        place = await self._place_of(ref, record)
        present = [name for name in record.labels if name.lower() in STATUS_LABELS]
        if label and label not in map(str.lower, present):
            await self._add_label(place, label)
        for name in present:
            if name.lower() != label:
                await self._remove_label(place, name)

    async def labelled(self, label: str) -> list[IssueSummary]:
        summaries = [self._summary(record) for record in await self._with_label(label)]
        return [summary for summary in summaries if summary.state == "open" and summary.has_label(label)]

    async def open_issues(self, limit: int) -> list[IssueSummary]:
        return [self._summary(record) for record in await self._newest_open(limit)]

    async def last_labelling(self, ref: IssueRef, label: str) -> Labelling | None:
        for event in reversed(await self._label_events(ref)):
            if event.label.casefold() == label.casefold():
                if not event.added or event.by is None:
                    return None
                return Labelling(event.by.login, await self._trust().trusts(event.by), event.at)
        return None

    async def may_write(self) -> bool:
        try:
            return await self._api.we_can_write()
        except HttpError:
            return False

    async def outsider_can_edit(self, ref: IssueRef) -> bool:
        """Return whether the issue's author is not trusted, or someone who the server says has edited it."""
        record = await self._issue_if_shown(ref)
        if record is None:
            return True
        return record.author is not None and not await self._trust().is_trusted(record)

    # What a platform adds. The answer to a filtered request may hold more than was asked for, and is filtered again.

    @abstractmethod
    async def _blockers(self, ref: IssueRef) -> list[IssueRef]:
        """Return the issues that the server's own links say this one is blocked by."""

    @abstractmethod
    async def _recent_comments(self, since: datetime) -> list[RecentComment]:
        """Return the comments on all issues and pull requests that were written or edited since then."""

    @abstractmethod
    async def _comment_if_shown(self, comment: CommandComment) -> CommentRecord | None: ...

    @abstractmethod
    async def _add_label(self, ref: IssueRef, label: str) -> None: ...

    @abstractmethod
    async def _remove_label(self, ref: IssueRef, label: str) -> None: ...

    @abstractmethod
    async def _with_label(self, label: str) -> list[IssueRecord]:
        """Return the open issues that have the label, in any case of its letters."""

    @abstractmethod
    async def _newest_open(self, limit: int) -> list[IssueRecord]:
        """Return up to `limit` open issues, the newest first, and no pull request."""

    @abstractmethod
    async def _text_at(self, ref: IssueRef, record: IssueRecord, time: datetime) -> EarlierText | None:
        """Return the issue's text of that time, or None if the server says that it has changed and not from what."""

    @abstractmethod
    async def _label_events(self, ref: IssueRef) -> list[LabelEvent]:
        """Return them oldest first."""

    @abstractmethod
    def _upload_url(self, repo: Repo, link: str) -> str | None:
        """Return the full address of the upload that a link in one of `repo`'s issues leads to, or else None."""

    async def _place_of(self, ref: IssueRef, record: IssueRecord) -> IssueRef:
        """Return where the issue is now. A platform on which issues can be transferred overrides this and `locate`."""
        return ref

    async def _require_usable(self, ref: IssueRef, record: IssueRecord) -> None:
        """Raise `UserError` if the issue's text must not reach an agent. Only some platforms have such issues."""

    async def _issue_if_shown(self, ref: IssueRef) -> IssueRecord | None:
        try:
            return await self._api.issue(ref)
        except HttpError as error:
            if error.status == 404:
                return None
            raise

    def _unreadable(self, ref: IssueRef, error: HttpError) -> UserError:
        forge = self._words.name
        if error.status in (404, 410):
            remedy = "Check the number and the daemon's token; in a fork, name the original as the remote `upstream`."
            return UserError(f"there is no issue {ref} on {forge}", remedy, "not_found")
        return UserError(f"{forge} will not show {ref}: {error}", "Check the daemon's token.")

    # The rest

    async def _whole(
        self,
        ref: IssueRef,
        record: IssueRecord,
        earlier: Background,
        queued_at: datetime | None,
        kept: Issue | None = None,
    ) -> Issue:
        """Return the whole issue."""
        await self._require_usable(ref, record)
        return await self._reader(ref, record, earlier).read(queued_at, await self._blocked_by(ref, record), kept)

    def _reader(self, ref: IssueRef, record: IssueRecord, earlier: Background) -> IssueReader:
        """Whoever may write to this repository is trusted, wherever the issue is now."""
        assert ref.repo
        return IssueReader(
            self._api,
            self._trust(),
            self._offload,
            place_of=self._place_of,
            upload_url=partial(self._upload_url, ref.repo),
            ref=ref,
            record=record,
            earlier=earlier,
        )

    async def _depends_on(self, issue: Issue) -> tuple[IssueRef, ...]:
        return await self._offload(partial(depends_on, issue, self._repo, self._api.site))

    async def _issue_unless_gone(self, ref: IssueRef) -> IssueRecord | None:
        record = await self._issue_if_shown(ref)
        if record is None:
            await self.list_issues(None)  # raises if all issues are hidden from the token
            record = await self._issue_if_shown(ref)
        if record and record.deleted:
            return None
        return record

    async def _blocked_by(self, ref: IssueRef, record: IssueRecord) -> tuple[IssueRef, ...]:
        if record.is_pull or not record.may_be_blocked:
            return ()
        return tuple(await self._blockers(ref))

    def _summary(self, record: IssueRecord) -> IssueSummary:
        """Return the summary under the repository's name as we know it, which may be from before a rename."""
        return IssueSummary(
            ref=record.ref.moved_to(self._repo),
            updated=record.updated,
            state=record.state,
            labels=record.labels,
            is_pull=record.is_pull,
            digest=record.digest,
            title=title_of(record),
            is_confidential=record.is_confidential,
        )

    def _require_open(self, ref: IssueRef, record: IssueRecord, *, is_pull: bool = False) -> None:
        pull = self._words.pull
        if record.is_pull and not is_pull:
            raise UserError(f"{ref} is a {pull}, not an issue", "Pass the number of an issue, or use `adopt`.")
        if is_pull and not record.is_pull:
            raise UserError(f"{ref} is an issue, not a {pull}", "Use `enqueue`.")
        if record.state != "open":
            raise IssueClosedError(f"{ref} is closed", "Reopen it first.")

    def _trust(self) -> Trust:
        return Trust(self._api, self._trust_options)


def _plan_in_comment(body: str) -> SpecReport | None:
    if not markers.payloads(body, markers.SPEC_MARKER):
        return None
    plan = plan_in(body)
    criteria = tuple(map(_as_proposed, parse_criteria(plan)))
    return SpecReport(plan, criteria, phases=markers.recommended_phases(body) or ())


def _as_proposed(criterion: Criterion) -> ProposedCriterion:
    """Return a posted plan's criterion. Its evidence is kept if that may be a command, which is in backticks there."""
    if "`" in criterion.evidence:
        return ProposedCriterion(criterion.id, criterion.description, criterion.evidence)
    return ProposedCriterion(criterion.id, criterion.description)

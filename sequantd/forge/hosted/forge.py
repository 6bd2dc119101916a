"""The part of a `Forge` that is the same on every server."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import partial

from sequantd.errors import HttpError, IssueClosedError, Outage, StepError, UserError
from sequantd.forge.forge import BaseFiles, Forge, Proposal, Pull, PullRequestDraft, PullToAdopt, Reviews
from sequantd.forge.hosted.api import Api
from sequantd.forge.hosted.comments import put_comment
from sequantd.forge.hosted.offload import Offload
from sequantd.forge.hosted.pull_lists import Closers
from sequantd.forge.hosted.records import GHOST_LOGIN, PullRecord, ReviewRecord, ThreadRecord
from sequantd.forge.hosted.reviews import ReviewReader
from sequantd.forge.hosted.trust import Trust
from sequantd.forge.render.markup import kind_of
from sequantd.forge.render.pull_text import first_body, updated_text
from sequantd.markdown import markers
from sequantd.model.issue import Target
from sequantd.model.options import TrustOptions
from sequantd.model.refs import IssueRef, PullNumber, Repo
from sequantd.model.reports import Mutation
from sequantd.model.results import PullRequest


class PullExistsError(Exception):
    """The server refuses to open a pull request, since the branch has one."""


@dataclass(frozen=True)
class PullChanges:
    """What is to change in a pull request. None stays as it is."""

    title: str | None = None
    body: str | None = None
    base: str | None = None


@dataclass(frozen=True)
class PullSource:
    """The repository that a pull request's branch is in."""

    repo: Repo | None  # None if it was deleted
    is_default_branch: bool = False  # the branch is the default one of the repository that it proposes to
    may_push: bool = False


class HostedForge(Forge, ABC):
    """One repository's pull requests. A platform adds the abstract methods, and those of `Forge` that are not here."""

    template_directories: tuple[str, ...]  # in the order that the server looks
    template_name = re.compile(r"pull_request_template(\.md|\.txt)?", re.I)
    draft_marker: re.Pattern[str] | None = None  # the start of a title, on a server where that makes a draft

    def __init__(self, api: Api, trust: TrustOptions, offload: Offload) -> None:
        self._api = api
        self._repo = api.repo
        self._words = api.site.words
        self._trust_options = trust
        self._offload = offload

    def closing_line(self, ref: IssueRef) -> str:
        if ref.repo and str(ref.repo) != str(self._repo):
            return f"Fixes {ref.repo.owner}/{ref.repo.name}#{ref.number}"
        return f"Fixes #{ref.number}"

    async def pull_template(self, files: BaseFiles) -> str:
        for directory in self.template_directories:
            for name in filter(self.template_name.fullmatch, await files.names(directory)):
                text = await files.text(posixpath.join(directory, name))
                if text is not None:
                    return text
        return ""

    async def put_pull_request(self, draft: PullRequestDraft) -> PullRequest:
        refused = f"{self._words.name} refused the {self._words.pull}"
        try:
            record = await self._find_open_pull(draft.head_owner, draft.branch)
            if record is None:
                record = await self._open_pull(draft)
            await self._update_pull(record, draft)
        except HttpError as error:
            if error.status == 404:  # how a server hides a private repository; it does not mean "gone"
                raise Outage(f"{self._words.name} does not show {self._repo} to the daemon's token") from error
            if error.status == 403:
                remedy = f"Give the daemon a token that may write {self._words.pull}s"
                raise StepError("auth", f"{refused}: {error}.", remedy) from error
            raise StepError("pr_creation", f"{refused}: {error}.") from error
        return PullRequest(record.pull.number, record.url)

    async def put_comment(self, number: PullNumber, kind: str, body: str) -> str:
        return await put_comment(self._api, self._ref_of(number), kind, body)

    async def reply_in_thread(self, number: PullNumber, thread: str, kind: str, body: str) -> str:
        for comment in await self._thread_comments(number):
            if kind_of(comment.body) == kind and await self._trust().is_ours(comment):
                return comment.url
        return await self._add_reply(number, int(thread), body)

    async def pull_to_adopt(self, number: PullNumber) -> PullToAdopt:
        name = self._ref_of(number)
        try:
            record = await self._pull_if_shown(number)
            if record is None:
                remedy = "Check the number and the daemon's token. For an issue, use `enqueue`."
                raise UserError(f"there is no {self._words.pull} {name} on {self._words.name}", remedy, "not_found")
            if record.pull.closed:
                raise IssueClosedError(f"{name} is closed", "Reopen it first.")
            source = await self._source_of(number)
            author_is_trusted = await self._trust().is_trusted(record)
        except HttpError as error:
            raise UserError(f"{self._words.name} will not show {name}: {error}", "Check the daemon's token.") from error
        return PullToAdopt(
            pr=PullRequest(number, record.url),
            author=_author_of(record),
            author_is_trusted=author_is_trusted,
            base=record.pull.base,
            branch=record.pull.branch,
            head_repo=source.repo,
            is_default_branch=source.is_default_branch,
            may_push=source.may_push,
        )

    async def pull(self, number: PullNumber) -> Pull | None:
        record = await self._pull_if_shown(number)
        if record is None:
            return None
        return record.pull

    async def last_pull(self, target: Target) -> Pull | None:
        records = await self._pulls_of_branch(target.head_owner or "", target.remote_branch, only_open=False)
        for record in sorted(records, key=lambda record: record.pull.number, reverse=True):
            was_merged = record.pull.closed is not None and record.pull.closed.merged
            if was_merged or not await self._is_by_outsider(record):
                return record.pull
        return None

    async def closing_pulls(self, ref: IssueRef) -> list[Proposal]:
        if ref.repo is None or ref.is_numbered_apart:
            return []  # a task file, or a merge request
        try:
            closers = await self._closers(ref)
        except HttpError as error:
            if error.status in (404, 410):
                return []
            raise
        return closers.that_count()

    async def open_pulls(self, limit: int) -> list[Proposal]:
        return [proposal_of(record) for record in await self._open_pulls(limit)]

    async def mutations(self, target: Target) -> tuple[Mutation, ...]:
        try:
            record = await self._find_open_pull(target.head_owner or "", target.remote_branch)
        except HttpError:
            return ()  # what is wrong with the token is reported when a pull request is due
        if record is None:
            return ()
        return await self._offload(partial(markers.mutations, record.body))

    async def reviews(self, number: PullNumber, known: Container[str]) -> Reviews:
        # The comments are read first, so that the review of each is known. A user is shown their own unsent drafts.
        comments = await self._thread_comments(number)
        reviews = await self._reviews(number)
        reader = ReviewReader(self._trust(), self._offload, partial(self.resolved_threads, number))
        return await reader.read(reviews, comments, known)

    # What a platform adds

    @abstractmethod
    async def _pull_if_shown(self, number: PullNumber) -> PullRecord | None: ...

    @abstractmethod
    async def _pulls_from(self, owner: str, branch: str, *, only_open: bool) -> list[PullRecord]:
        """Return the pull requests from a branch. The answer may hold others too, and is filtered again."""

    @abstractmethod
    async def _closers(self, ref: IssueRef) -> Closers:
        """Return this repository's pull requests whose merge closes the issue, with the times of its reopenings."""

    @abstractmethod
    async def _open_pulls(self, limit: int) -> list[PullRecord]:
        """Return up to `limit` open pull requests, the latest updated first."""

    @abstractmethod
    async def _create_pull(self, draft: PullRequestDraft, body: str) -> PullRecord:
        """Open a pull request with this body. Raises `PullExistsError` if the branch has one."""

    @abstractmethod
    async def _edit_pull(self, record: PullRecord, changes: PullChanges) -> None: ...

    @abstractmethod
    async def _source_of(self, number: PullNumber) -> PullSource: ...

    @abstractmethod
    async def _reviews(self, number: PullNumber) -> list[ReviewRecord]:
        """Return them oldest first."""

    @abstractmethod
    async def _thread_comments(self, number: PullNumber) -> list[ThreadRecord]:
        """Return the comments of all threads, oldest first."""

    @abstractmethod
    async def _add_reply(self, number: PullNumber, thread: int, body: str) -> str:
        """Reply in the thread whose first comment has this id, and return the reply's URL."""

    # The rest

    def _trust(self) -> Trust:
        return Trust(self._api, self._trust_options)

    def _ref_of(self, number: PullNumber) -> IssueRef:
        return IssueRef.of_pull(self._repo, number, self._words)

    async def _pulls_of_branch(self, owner: str, branch: str, *, only_open: bool) -> list[PullRecord]:
        """A server may ignore a filter, and would then offer us a stranger's pull request as our own."""
        records = await self._pulls_from(owner, branch, only_open=only_open)
        records = [record for record in records if record.pull.proposes(owner, branch)]
        if only_open:
            return [record for record in records if not record.pull.closed]
        return records

    async def _find_open_pull(self, owner: str, branch: str) -> PullRecord | None:
        for record in await self._pulls_of_branch(owner, branch, only_open=True):
            if not await self._is_by_outsider(record):
                return record
        return None

    async def _is_by_outsider(self, record: PullRecord) -> bool:
        """A reader may be able to open a pull request from our branch, and could then rewrite its evidence."""
        trust = self._trust()
        if record.author is None or await trust.is_ours(record):
            return False
        return not await trust.is_trusted(record)

    async def _open_pull(self, draft: PullRequestDraft) -> PullRecord:
        body = await self._offload(partial(first_body, draft.text))
        try:
            return await self._create_pull(draft, body)
        except PullExistsError as error:
            records = await self._pulls_of_branch(draft.head_owner, draft.branch, only_open=True)
            if not records:
                message = f"{self._words.name} has a {self._words.pull} for {draft.branch}, and does not list it yet"
                raise Outage(message) from error
        for record in records:
            if not await self._is_by_outsider(record):
                return record
        name = self._words.pull_name(records[0].pull.number)
        message = f"{_author_of(records[0])}, who is not trusted, has opened {name} from {draft.branch}."
        raise StepError("pr_creation", message, "Close it, or add them to trust.users")

    async def _update_pull(self, record: PullRecord, draft: PullRequestDraft) -> None:
        """Send only what has changed. A draft stays a draft, and one that a person has marked as ready stays ready."""
        marker = self._draft_marker_of(record.title)
        old_title = record.title.removeprefix(marker)
        title, body = await self._offload(partial(updated_text, old_title, record.body, draft.text))
        changes = PullChanges()
        if title != old_title:
            changes = replace(changes, title=marker + title)
        if body != record.body:
            changes = replace(changes, body=body)
        if draft.retargets and draft.base != record.pull.base:
            changes = replace(changes, base=draft.base)
        if changes != PullChanges():
            await self._edit_pull(record, changes)

    def _draft_marker_of(self, title: str) -> str:
        if self.draft_marker is None:
            return ""
        match = self.draft_marker.match(title)
        if match is None:
            return ""
        return match[0]


def proposal_of(record: PullRecord) -> Proposal:
    return Proposal(record.pull, record.url, _author_of(record))


def subject_of(message: str) -> str:
    """Return the first line of a commit's message."""
    return message.strip().partition("\n")[0].strip()


def _author_of(record: PullRecord) -> str:
    if record.author is None:
        return GHOST_LOGIN
    return record.author.login

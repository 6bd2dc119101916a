"""Gitea as a forge: one repository's branches and pull requests."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

from sequantd.errors import HttpError, StepError, UserError
from sequantd.forge.forge import MergedPull, PlannedPush, Pull, PullRequestDraft, PullToAdopt, RefusingRule
from sequantd.forge.gitea import access
from sequantd.forge.gitea.api import GiteaApi, issue_path
from sequantd.forge.gitea.ci import Ci
from sequantd.forge.gitea.closing import closing_numbers
from sequantd.forge.gitea.labels import add_labels
from sequantd.forge.gitea.protection import refusing_rules
from sequantd.forge.gitea.replies import (
    BranchReply,
    CommitReply,
    FileReply,
    GitRef,
    IssueReply,
    PullReply,
    RepositoryReply,
    TimelineEntry,
)
from sequantd.forge.gitea.rest import repo_path
from sequantd.forge.gitea.reviews import PullReviews
from sequantd.forge.hosted.forge import HostedForge, PullChanges, PullExistsError, PullSource, proposal_of, subject_of
from sequantd.forge.hosted.offload import Offload
from sequantd.forge.hosted.pull_lists import Closers, latest_merged
from sequantd.forge.hosted.records import PullRecord, ReviewRecord, ThreadRecord
from sequantd.markdown.links import issues_named_in
from sequantd.model.options import TrustOptions
from sequantd.model.refs import IssueRef, PullNumber, Repo
from sequantd.model.results import CiJob, PullRequest
from sequantd.protocol import Diagnosis

DRAFT_PREFIX = "WIP: "
LATEST_FIRST = {"state": "all", "sort": "recentupdate"}
MAX_PAGES_WITH_CLOSED = 4  # a closed pull request matters only if it was closed during a run
MAX_NAMED_ISSUES = 20  # that are asked whether a pull request closed them; a changelog may name hundreds


class GiteaForge(HostedForge):
    """The `Forge` of a Gitea repository."""

    template_directories = access.TEMPLATE_DIRECTORIES
    draft_marker = re.compile(r"(WIP:|\[WIP\])\s*", re.I)
    _api: GiteaApi

    def __init__(self, api: GiteaApi, trust: TrustOptions, offload: Offload) -> None:
        super().__init__(api, trust, offload)
        self._rest = api.rest
        self._path = api.path
        self._records = api.records

    async def diagnose(self, name: str) -> Diagnosis:
        return await access.diagnose(self._api, self._trust_options, name)

    async def is_public(self) -> bool:
        try:
            return not (await self._api.repository()).private
        except HttpError:
            return False  # Gitea hides only a private one

    async def has_branch(self, branch: str) -> bool:
        reply = await self._rest.get_if_shown(f"{self._path}/branches/{quote(branch)}", BranchReply)
        return reply is not None and reply.name == branch

    async def renamed_branch(self, branch: str) -> str | None:
        """Return None, since the API does not tell a renamed branch from a deleted one."""
        return None

    async def refusing_rules(self, push: PlannedPush) -> list[RefusingRule]:
        return await refusing_rules(self._api, push)

    def pull_ref(self, number: PullNumber) -> str:
        return f"refs/pull/{number}/head"

    async def add_labels(self, number: PullNumber, labels: Sequence[str]) -> None:
        await add_labels(self._api, self._ref_of(number), labels)

    async def request_review(self, number: PullNumber, reviewer: str) -> None:
        organisation, _, team = reviewer.rpartition("/")
        fields = {"reviewers": [reviewer]}
        if organisation:
            fields = {"team_reviewers": [team]}
        elif reviewer.casefold() == ((await self._api.identity()).login or "").casefold():
            return  # nobody can be asked to review their own pull request
        await self._rest.send("POST", f"{self._path}/pulls/{number}/requested_reviewers", fields)

    async def pull_to_adopt(self, number: PullNumber) -> PullToAdopt:
        """One that was imported, and each of its reviews, is shown as the work of whoever imported it."""
        pull = await super().pull_to_adopt(number)
        ref = self._ref_of(number)
        try:
            issue = await self._rest.get(issue_path(ref), IssueReply)
        except HttpError as error:
            raise UserError(f"{self._words.name} will not show {ref}: {error}", "Check the daemon's token.") from error
        if issue.original_author:
            message = f"{ref} was imported from another forge, so who wrote its code and its reviews is not known"
            raise UserError(message, "Read it, and open a new pull request from its branch.")
        return pull

    async def list_pulls(self, page: str | None) -> tuple[list[Pull], str | None]:
        replies, next_page = await self._rest.get_page(f"{self._path}/pulls", list[PullReply], page, **LATEST_FIRST)
        return [self._records.pull(reply).pull for reply in replies], next_page

    async def merged_pulls(self, limit: int) -> list[MergedPull]:
        query = LATEST_FIRST | {"state": "closed"}
        read_page = partial(self._rest.get_page, f"{self._path}/pulls", list[PullReply], **query)
        return [await self._merged_pull(reply) for reply in await latest_merged(read_page, limit)]

    async def changed_files(self, number: PullNumber) -> list[str]:
        files = await self._rest.get_all(f"{self._path}/pulls/{number}/files", list[FileReply])
        return sorted({path for file in files for path in (file.filename, file.previous_filename) if path})

    async def commit_subjects(self, number: PullNumber) -> list[str]:
        path = f"{self._path}/pulls/{number}/commits"
        newest_first = await self._rest.get_all(path, list[CommitReply], verification="false", files="false")
        return [subject_of(reply.commit.message) for reply in reversed(newest_first)]

    async def resolved_threads(self, number: PullNumber) -> set[str]:
        return await PullReviews(self._api, number).resolved_threads()

    async def ci_jobs(self, commit: str) -> list[CiJob]:
        return await Ci(self._api).jobs(commit)

    async def explain_jobs(self, commit: str, jobs: list[CiJob]) -> list[CiJob]:
        return await Ci(self._api).explain(commit, jobs)

    async def _pull_if_shown(self, number: PullNumber) -> PullRecord | None:
        reply = await self._rest.get_if_shown(f"{self._path}/pulls/{number}", PullReply)
        if reply is None:
            return None
        return await self._with_last_head(reply)

    async def _with_last_head(self, reply: PullReply) -> PullRecord:
        """Gitea shows a closed pull request with its branch's present tip, which a later push may have moved."""
        if reply.state != "open":
            name = self.pull_ref(reply.number)
            for ref in await self._rest.get_if_shown(f"{self._path}/git/{name}", list[GitRef]) or ():
                if ref.ref == name:
                    reply.head.sha = ref.object.sha
        return self._records.pull(reply)

    async def _pulls_from(self, owner: str, branch: str, *, only_open: bool) -> list[PullRecord]:
        """Gitea cannot filter by branch. A branch that was never pushed is not looked for among many pages."""
        if not only_open:
            replies = await self._recently_updated()
        elif owner.lower() == self._repo.owner.lower() and not await self.has_branch(branch):
            replies = []
        else:
            replies = await self._rest.get_all(f"{self._path}/pulls", list[PullReply], state="open")
        return [await self._with_last_head(reply) for reply in replies if reply.head.label == branch]

    async def _recently_updated(self) -> list[PullReply]:
        replies = []
        url = None
        for _ in range(MAX_PAGES_WITH_CLOSED):
            page, url = await self._rest.get_page(f"{self._path}/pulls", list[PullReply], url, **LATEST_FIRST)
            replies += page
            if url is None:
                break
        return replies

    async def _closers(self, ref: IssueRef) -> Closers:
        timeline = await self._timeline_of_issue(ref)
        numbers = closing_numbers(timeline, (await self._api.repository()).id)
        records = [await self._pull_if_shown(number) for number in numbers]
        reopenings = [entry.created_at for entry in timeline if entry.type == "reopen"]
        return Closers([proposal_of(record) for record in records if record], reopenings)

    async def _open_pulls(self, limit: int) -> list[PullRecord]:
        query = LATEST_FIRST | {"state": "open"}
        replies = await self._rest.get_first(
            limit, f"{self._path}/pulls", list[PullReply], lambda reply: reply.state == "open", **query
        )
        return [self._records.pull(reply) for reply in replies]

    async def _merged_pull(self, reply: PullReply) -> MergedPull:
        assert reply.merged_at
        return MergedPull(
            pr=PullRequest(reply.number, reply.html_url),
            opened=reply.created_at,
            merged=reply.merged_at,
            commit=reply.merge_commit_sha or reply.head.sha,
            closes=await self._closed_by(reply),
        )

    async def _closed_by(self, reply: PullReply) -> tuple[IssueRef, ...]:
        """Only an issue's timeline says what closes it, and a server may have its own keywords.

        So the issues that the pull request names are asked.
        """
        text = f"{reply.title}\n\n{reply.body}"
        named = await self._offload(partial(issues_named_in, text, self._repo, self._api.site))
        here = [ref for ref in named if str(ref.repo) == str(self._repo)]
        repository = reply.base.repo or await self._api.repository()
        closed = []
        for ref in here[:MAX_NAMED_ISSUES]:
            if reply.number in closing_numbers(await self._timeline_of_issue(ref), repository.id):
                closed.append(ref)
        return tuple(closed)

    async def _timeline_of_issue(self, ref: IssueRef) -> list[TimelineEntry]:
        """Return nothing unless it is an issue. For the timeline of one that does not exist, Gitea answers 500."""
        issue = await self._rest.get_if_shown(issue_path(ref), IssueReply)
        if issue is None or issue.pull_request:
            return []
        return await self._api.timeline(ref)

    async def _create_pull(self, draft: PullRequestDraft, body: str) -> PullRecord:
        fields = {"title": draft.text.title, "body": body, "head": draft.branch, "base": draft.base}
        if draft.draft:
            fields["title"] = DRAFT_PREFIX + draft.text.title
        if draft.head_repo:
            fields["head"] = f"{draft.head_owner}/{draft.head_repo}:{draft.branch}"
        elif draft.head_owner.lower() != self._repo.owner.lower():
            fields["head"] = f"{draft.head_owner}:{draft.branch}"
        try:
            reply = await self._write_pull("POST", f"{self._path}/pulls", fields)
        except HttpError as error:
            if error.status == 409:
                raise PullExistsError from error
            raise
        if draft.draft and reply.draft is False:
            message = f"This server does not take {DRAFT_PREFIX.strip()} for a draft, so {reply.html_url} is not one."
            raise StepError("pr_creation", message, "Mark it as a draft yourself")
        return self._records.pull(reply)

    async def _edit_pull(self, record: PullRecord, changes: PullChanges) -> None:
        fields = {name: value for name, value in vars(changes).items() if value is not None}
        await self._write_pull("PATCH", f"{self._path}/pulls/{record.pull.number}", fields)

    async def _write_pull(self, method: str, path: str, fields: dict[str, Any]) -> PullReply:
        """A missing branch is a 404, just as a hidden repository is."""
        try:
            return await self._rest.write(method, path, fields, PullReply)
        except HttpError as error:
            if error.status != 404:
                raise
            await self._api.repository()  # raises if it is hidden
            branches = " or ".join(fields[name] for name in ("head", "base") if name in fields)
            raise HttpError(422, f"it does not find {branches or 'the pull request'}") from error

    async def _source_of(self, number: PullNumber) -> PullSource:
        reply = await self._rest.get(f"{self._path}/pulls/{number}", PullReply)
        head = reply.head.repo
        if head is None:
            return PullSource(None)
        if reply.base.repo and head.full_name == reply.base.repo.full_name:
            return PullSource(self._repo, head.default_branch == reply.head.label, await self._api.we_can_write())
        fork = Repo(self._repo.host, *head.full_name.split("/"))
        if reply.allow_maintainer_edit and await self._api.we_can_write():
            return PullSource(fork, may_push=True)
        shown = await self._rest.get_if_shown(repo_path(fork), RepositoryReply)
        return PullSource(fork, may_push=shown is not None and shown.permissions.push)

    async def _reviews(self, number: PullNumber) -> list[ReviewRecord]:
        return await PullReviews(self._api, number).reviews()

    async def _thread_comments(self, number: PullNumber) -> list[ThreadRecord]:
        return await PullReviews(self._api, number).thread_comments()

    async def _add_reply(self, number: PullNumber, thread: int, body: str) -> str:
        return await PullReviews(self._api, number).reply(thread, body)

"""GitHub as a forge: one repository's branches and pull requests."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from sequantd.errors import HttpError, StepError
from sequantd.forge.forge import MergedPull, PlannedPush, Pull, PullRequestDraft, RefusingRule
from sequantd.forge.github import access, closing, records
from sequantd.forge.github.api import GitHubApi
from sequantd.forge.github.ci import Ci
from sequantd.forge.github.replies import (
    CommentReply,
    CommitReply,
    FileReply,
    NamedBranch,
    PullReply,
    RepositoryReply,
    ReviewCommentReply,
    ReviewReply,
)
from sequantd.forge.github.resolved_threads import resolved_threads
from sequantd.forge.github.rest import LATEST_FIRST, repo_path
from sequantd.forge.github.rulesets import refusing_rules
from sequantd.forge.hosted.forge import HostedForge, PullChanges, PullExistsError, PullSource, subject_of
from sequantd.forge.hosted.offload import Offload
from sequantd.forge.hosted.pull_lists import Closers
from sequantd.forge.hosted.records import PullRecord, ReviewRecord, ThreadRecord
from sequantd.model.options import TrustOptions
from sequantd.model.refs import IssueRef, PullNumber, Repo
from sequantd.model.results import CiJob
from sequantd.protocol import Diagnosis


class GitHubForge(HostedForge):
    """The `Forge` of a GitHub repository."""

    template_directories = (".github", "", "docs")
    _api: GitHubApi

    def __init__(self, api: GitHubApi, trust: TrustOptions, offload: Offload) -> None:
        super().__init__(api, trust, offload)
        self._rest = api.rest
        self._path = api.path
        self._ci = Ci(api.rest, api.path)

    async def diagnose(self, name: str) -> Diagnosis:
        return await access.diagnose(self._api, name)

    async def is_public(self) -> bool:
        try:
            return not (await self._rest.get(self._path, RepositoryReply)).private
        except HttpError:
            return False  # GitHub hides only a private one

    async def has_branch(self, branch: str) -> bool:
        return await self._present_name(branch) == branch

    async def renamed_branch(self, branch: str) -> str | None:
        name = await self._present_name(branch)
        if name == branch:
            return None
        return name

    async def refusing_rules(self, push: PlannedPush) -> list[RefusingRule]:
        return await refusing_rules(self._rest, self._path, push, self.has_branch)

    def pull_ref(self, number: PullNumber) -> str:
        return f"refs/pull/{number}/head"

    async def add_labels(self, number: PullNumber, labels: Sequence[str]) -> None:
        await self._rest.write("POST", f"{self._path}/issues/{number}/labels", {"labels": list(labels)}, list[Any])

    async def request_review(self, number: PullNumber, reviewer: str) -> None:
        organisation, _, team = reviewer.rpartition("/")
        fields = {"reviewers": [reviewer]}
        if organisation:
            fields = {"team_reviewers": [team]}
        elif reviewer.casefold() == ((await self._api.identity()).login or "").casefold():
            return  # nobody can be asked to review their own pull request, and a team's settings may name them all
        await self._rest.write("POST", f"{self._path}/pulls/{number}/requested_reviewers", fields, dict[str, Any])

    async def list_pulls(self, page: str | None) -> tuple[list[Pull], str | None]:
        replies, next_page = await self._rest.get_page(f"{self._path}/pulls", list[PullReply], page, **LATEST_FIRST)
        return [records.pull(reply).pull for reply in replies], next_page

    async def merged_pulls(self, limit: int) -> list[MergedPull]:
        return await closing.merged_pulls(self._rest, self._repo, limit)

    async def changed_files(self, number: PullNumber) -> list[str]:
        files = await self._rest.get_all(f"{self._path}/pulls/{number}/files", list[FileReply])
        return sorted({path for file in files for path in (file.filename, file.previous_filename) if path})

    async def commit_subjects(self, number: PullNumber) -> list[str]:
        commits = await self._rest.get_all(f"{self._path}/pulls/{number}/commits", list[CommitReply])
        return [subject_of(reply.commit.message) for reply in commits]

    async def resolved_threads(self, number: PullNumber) -> set[str]:
        return {str(id) for id in await resolved_threads(self._rest, self._repo, number)}

    async def ci_jobs(self, commit: str) -> list[CiJob]:
        return await self._ci.jobs(commit)

    async def explain_jobs(self, commit: str, jobs: list[CiJob]) -> list[CiJob]:
        return await self._ci.explain(jobs)

    async def _present_name(self, branch: str) -> str | None:
        """Return the name that a branch has now, or None if there is none. An old name redirects to the new one."""
        reply = await self._rest.get_if_shown(f"{self._path}/branches/{quote(branch)}", NamedBranch)
        if reply is None:
            return None
        return reply.name

    async def _pull_if_shown(self, number: PullNumber) -> PullRecord | None:
        reply = await self._rest.get_if_shown(f"{self._path}/pulls/{number}", PullReply)
        if reply is None:
            return None
        return records.pull(reply)

    async def _pulls_from(self, owner: str, branch: str, *, only_open: bool) -> list[PullRecord]:
        state = "open" if only_open else "all"
        replies = await self._rest.get_all(
            f"{self._path}/pulls", list[PullReply], head=f"{owner}:{branch}", state=state
        )
        return [records.pull(reply) for reply in replies]

    async def _closers(self, ref: IssueRef) -> Closers:
        """The GraphQL API does not follow an issue that was transferred, and the REST API does."""
        try:
            return await closing.closers(self._rest, self._repo, ref)
        except HttpError as error:
            if error.status != 404:
                raise
        return await closing.closers(self._rest, self._repo, (await self._api.issue(ref)).ref)

    async def _open_pulls(self, limit: int) -> list[PullRecord]:
        query = LATEST_FIRST | {"state": "open"}
        replies = await self._rest.get_first(
            limit, f"{self._path}/pulls", list[PullReply], lambda reply: reply.state == "open", **query
        )
        return [records.pull(reply) for reply in replies]

    async def _create_pull(
        self, draft: PullRequestDraft, body: str, *, maintainer_can_modify: bool = True
    ) -> PullRecord:
        fields = {
            "title": draft.text.title,
            "body": body,
            "head": draft.branch,
            "base": draft.base,
            "draft": draft.draft,
        }
        from_fork = draft.head_repo or draft.head_owner.lower() != self._repo.owner.lower()
        if from_fork:
            fields["head"] = f"{draft.head_owner}:{draft.branch}"
        if draft.head_repo:
            fields["head_repo"] = draft.head_repo
        if not maintainer_can_modify:
            fields["maintainer_can_modify"] = False
        try:
            return records.pull(await self._rest.write("POST", f"{self._path}/pulls", fields, PullReply))
        except HttpError as error:
            if "already exists" in str(error):
                raise PullExistsError from error
            # A fork that an organisation owns cannot grant that.
            if maintainer_can_modify and re.search("fork.collab", str(error), re.I):
                return await self._create_pull(draft, body, maintainer_can_modify=False)
            raise

    async def _edit_pull(self, record: PullRecord, changes: PullChanges) -> None:
        """In one of GitHub's own stacks, any base is refused, even the one that the pull request has."""
        pull = record.pull
        fields = {name: value for name, value in vars(changes).items() if value is not None}
        try:
            await self._rest.write("PATCH", f"{self._path}/pulls/{pull.number}", fields, PullReply)
        except HttpError as error:
            if error.status == 422 and "stack" in str(error):
                message = (
                    f"PR #{pull.number} belongs on {changes.base}, but its stack on GitHub keeps it on {pull.base}."
                )
                raise StepError("pr_creation", message, "Unstack the pull request on GitHub") from error
            raise

    async def _source_of(self, number: PullNumber) -> PullSource:
        reply = await self._rest.get(f"{self._path}/pulls/{number}", PullReply)
        head = reply.head.repo
        if head is None:
            return PullSource(None)
        if reply.base.repo and head.full_name == reply.base.repo.full_name:
            is_default_branch = head.default_branch == reply.head.ref
            return PullSource(self._repo, is_default_branch, await self._may_push(reply, self._repo))
        fork = Repo(self._repo.host, *head.full_name.split("/"))
        return PullSource(fork, may_push=await self._may_push(reply, fork))

    async def _may_push(self, reply: PullReply, head_repo: Repo) -> bool:
        """A fork's owner may let those with write access to this repository push to the pull request's branch."""
        is_open_to_us = head_repo == self._repo or reply.maintainer_can_modify
        if is_open_to_us and await self._api.we_can_write():
            return True
        fork = await self._rest.get_if_shown(repo_path(head_repo), RepositoryReply)
        return fork is not None and fork.permissions is not None and fork.permissions.push

    async def _reviews(self, number: PullNumber) -> list[ReviewRecord]:
        replies = await self._rest.get_all(f"{self._path}/pulls/{number}/reviews", list[ReviewReply])
        return [records.review(reply) for reply in replies]

    async def _thread_comments(self, number: PullNumber) -> list[ThreadRecord]:
        replies = await self._rest.get_all(f"{self._path}/pulls/{number}/comments", list[ReviewCommentReply])
        return [records.thread_comment(reply) for reply in replies]

    async def _add_reply(self, number: PullNumber, thread: int, body: str) -> str:
        path = f"{self._path}/pulls/{number}/comments/{thread}/replies"
        created = await self._rest.write("POST", path, {"body": body}, CommentReply)
        return created.html_url

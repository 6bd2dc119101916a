"""GitLab as a forge: one project's branches and merge requests."""

import re
from collections.abc import Container, Sequence
from functools import partial

from sequantd.errors import HttpError, StepError
from sequantd.forge.forge import MergedPull, PlannedPush, Pull, PullRequestDraft, RefusingRule, Reviews
from sequantd.forge.gitlab import access, discussions, records
from sequantd.forge.gitlab.api import GitLabApi
from sequantd.forge.gitlab.ci import Ci
from sequantd.forge.gitlab.escape import escape_quick_actions
from sequantd.forge.gitlab.forks import Forks
from sequantd.forge.gitlab.push_rules import refusing_rules
from sequantd.forge.gitlab.replies import (
    DEVELOPER,
    CommitReply,
    DiffReply,
    DiscussionReply,
    MergeRequestReply,
    Named,
    Numbered,
    StateEventReply,
    UserReply,
)
from sequantd.forge.gitlab.rest import LATEST_FIRST, escaped, item_path
from sequantd.forge.gitlab.thread_lines import ThreadLines
from sequantd.forge.hosted.forge import HostedForge, PullChanges, PullExistsError, PullSource, proposal_of, subject_of
from sequantd.forge.hosted.offload import Offload
from sequantd.forge.hosted.pull_lists import Closers, latest_merged
from sequantd.forge.hosted.records import PullRecord, ReviewRecord, ThreadRecord
from sequantd.model.options import TrustOptions
from sequantd.model.refs import IssueRef, PullNumber, Repo
from sequantd.model.results import CiJob, PullRequest
from sequantd.protocol import Diagnosis


class GitLabForge(HostedForge):
    """The `Forge` of a GitLab project."""

    template_directories = (".gitlab/merge_request_templates",)
    template_name = re.compile(r"default\.md", re.I)
    draft_marker = re.compile(r"((draft:|\[draft\]|\(draft\))\s*)+", re.I)
    _api: GitLabApi

    def __init__(self, api: GitLabApi, trust: TrustOptions, offload: Offload) -> None:
        super().__init__(api, trust, offload)
        self._rest = api.rest
        self._path = api.path
        self._forks = Forks(api)

    # The project and its branches

    async def diagnose(self, name: str) -> Diagnosis:
        return await access.diagnose(self._api, name)

    async def is_public(self) -> bool:
        """Anyone who has an account can read an internal project, and write an issue there."""
        try:
            return (await self._api.project()).visibility != "private"
        except HttpError:
            return False  # GitLab hides only a private one

    async def has_branch(self, branch: str) -> bool:
        return await self._project_has_branch(self._path, branch)

    async def renamed_branch(self, branch: str) -> str | None:
        """Return None, since GitLab cannot rename a branch."""
        return None

    async def refusing_rules(self, push: PlannedPush) -> list[RefusingRule]:
        return await refusing_rules(self._api, push, self.has_branch)

    async def _project_has_branch(self, project: str, branch: str) -> bool:
        return await self._rest.get_if_shown(f"{project}/repository/branches/{escaped(branch)}", Named) is not None

    # Reading merge requests

    def pull_ref(self, number: PullNumber) -> str:
        return f"refs/merge-requests/{number}/head"

    async def list_pulls(self, page: str | None) -> tuple[list[Pull], str | None]:
        path = f"{self._path}/merge_requests"
        replies, next_page = await self._rest.get_page(path, list[MergeRequestReply], page, **LATEST_FIRST)
        owners = await self._forks.owners_of(replies)
        return [records.pull(reply, owner).pull for reply, owner in zip(replies, owners, strict=True)], next_page

    async def merged_pulls(self, limit: int) -> list[MergedPull]:
        query = LATEST_FIRST | {"state": "merged"}
        read_page = partial(self._rest.get_page, f"{self._path}/merge_requests", list[MergeRequestReply], **query)
        return [await self._merged_pull(reply) for reply in await latest_merged(read_page, limit)]

    async def changed_files(self, number: PullNumber) -> list[str]:
        diffs = await self._rest.get_all(f"{self._pull_path(number)}/diffs", list[DiffReply])
        return sorted({path for diff in diffs for path in (diff.old_path, diff.new_path)})

    async def commit_subjects(self, number: PullNumber) -> list[str]:
        newest_first = await self._rest.get_all(f"{self._pull_path(number)}/commits", list[CommitReply])
        return [subject_of(commit.message) for commit in reversed(newest_first)]

    async def _closers(self, ref: IssueRef) -> Closers:
        """GitLab's list may keep a merge request that was retargeted. Only the default branch closes an issue."""
        listed = await self._rest.get_all(f"{item_path(ref)}/closed_by", list[Numbered])
        if not listed:
            return Closers([], [])
        project = await self._api.project()
        numbers = [PullNumber(each.iid) for each in listed if each.iid and each.project_id == project.id]
        found = [await self._pull_if_shown(number) for number in numbers]
        proposals = [proposal_of(record) for record in found if record and record.pull.base == project.default_branch]
        events = await self._rest.get_all(f"{item_path(ref)}/resource_state_events", list[StateEventReply])
        return Closers(proposals, [event.created_at for event in events if event.state in ("reopened", "opened")])

    async def _open_pulls(self, limit: int) -> list[PullRecord]:
        query = LATEST_FIRST | {"state": "opened"}
        replies = await self._rest.get_first(
            limit, f"{self._path}/merge_requests", list[MergeRequestReply], lambda reply: reply.is_open, **query
        )
        owners = await self._forks.owners_of(replies)
        return [records.pull(reply, owner) for reply, owner in zip(replies, owners, strict=True)]

    async def _merged_pull(self, reply: MergeRequestReply) -> MergedPull:
        """A fast-forward makes no merge commit. It ends at the squashed commit, or else at the head."""
        assert reply.merged_at
        number = PullNumber(reply.iid)
        issues = await self._rest.get_all(f"{self._pull_path(number)}/closes_issues", list[Numbered])
        here = [issue.iid for issue in issues if issue.iid and issue.project_id == reply.target_project_id]
        return MergedPull(
            pr=PullRequest(number, reply.web_url),
            opened=reply.created_at,
            merged=reply.merged_at,
            commit=reply.merge_commit_sha or reply.squash_commit_sha or reply.sha or "",
            closes=tuple(IssueRef.of_issue(self._repo, iid) for iid in here),
        )

    async def _pull_if_shown(self, number: PullNumber) -> PullRecord | None:
        reply = await self._rest.get_if_shown(self._pull_path(number), MergeRequestReply)
        if reply is None:
            return None
        return records.pull(reply, await self._forks.owner_of(reply))

    async def _pulls_from(self, owner: str, branch: str, *, only_open: bool) -> list[PullRecord]:
        """GitLab lists those from every fork's branch of that name. Its filter for open ones misses locked ones."""
        path = f"{self._path}/merge_requests"
        found = []
        for reply in await self._rest.get_all(path, list[MergeRequestReply], source_branch=branch, state="all"):
            if not reply.is_from_fork and owner.lower() == self._repo.owner.lower():
                found.append(records.pull(reply, owner))  # which may be from before a rename
            else:
                found.append(records.pull(reply, await self._forks.owner_of(reply)))
        return found

    async def _source_of(self, number: PullNumber) -> PullSource:
        """A fork's owner may let those who can merge here push to the merge request's branch."""
        reply = await self._rest.get(self._pull_path(number), MergeRequestReply)
        source = await self._forks.source_of(reply)
        if source is None:
            return PullSource(None)
        may_push = await self._api.own_role(f"/projects/{source.id}") >= DEVELOPER
        if not reply.is_from_fork:
            return PullSource(self._repo, source.default_branch == reply.source_branch, may_push)
        if reply.allow_collaboration and not may_push:
            may_push = await self._api.we_can_write()
        return PullSource(Repo(self._repo.host, source.namespace, source.name), may_push=may_push)

    def _pull_path(self, number: PullNumber) -> str:
        return f"{self._path}/merge_requests/{number}"

    # Writing merge requests

    async def add_labels(self, number: PullNumber, labels: Sequence[str]) -> None:
        await self._rest.send("PUT", self._pull_path(number), {"add_labels": ",".join(labels)})

    async def request_review(self, number: PullNumber, reviewer: str) -> None:
        """GitLab drops a reviewer whom it does not take, and reports success. That is raised as a refusal."""
        if reviewer.casefold() == (await self._api.own_user()).username.casefold():
            return  # a team's settings may name them all
        if "/" in reviewer:
            raise HttpError(422, "GitLab cannot ask a group for a review")
        users = await self._rest.get("/users", list[UserReply], username=reviewer)
        user = next((each for each in users if each.username.casefold() == reviewer.casefold()), None)
        if user is None:
            raise HttpError(404, "GitLab has no such user")
        path = self._pull_path(number)
        present = _reviewer_ids(await self._rest.get(path, MergeRequestReply))
        if user.id in present:
            return
        updated = await self._rest.write("PUT", path, {"reviewer_ids": [*present, user.id]}, MergeRequestReply)
        if user.id not in _reviewer_ids(updated):
            raise HttpError(422, "they cannot read the project, or GitLab's free tier allows no second reviewer")

    async def _create_pull(self, draft: PullRequestDraft, body: str) -> PullRecord:
        """It is posted to the project that has the branch. Some versions open one for a missing branch too."""
        target = await self._api.project()
        source = await self._forks.owned_by(draft.head_owner, draft.head_repo)
        for project, branch in ((source, draft.branch), (target, draft.base)):
            if not await self._project_has_branch(f"/projects/{project.id}", branch):
                raise StepError("pr_creation", f"{project.path_with_namespace} has no branch {branch} on GitLab.")
        title = draft.text.title
        if draft.draft:
            title = f"Draft: {title}"
        fields = {
            "title": title,
            "description": escape_quick_actions(body),
            "source_branch": draft.branch,
            "target_branch": draft.base,
            "target_project_id": target.id,
        }
        if source.id != target.id:
            fields["allow_collaboration"] = True
        try:
            reply = await self._rest.write("POST", f"/projects/{source.id}/merge_requests", fields, MergeRequestReply)
        except HttpError as error:
            if error.status == 409 and "already exists" in str(error):
                raise PullExistsError from error
            raise
        return records.pull(reply, draft.head_owner)

    async def _edit_pull(self, record: PullRecord, changes: PullChanges) -> None:
        fields = {}
        if changes.title is not None:
            fields["title"] = changes.title
        if changes.body is not None:
            fields["description"] = escape_quick_actions(changes.body)
        if changes.base is not None:
            fields["target_branch"] = changes.base
        await self._rest.send("PUT", self._pull_path(record.pull.number), fields)

    # Reviews

    async def reviews(self, number: PullNumber, known: Container[str]) -> Reviews:
        reviews = await super().reviews(number, known)
        if not any(comment.line for comment in reviews.comments):
            return reviews
        head = (await self._rest.get(self._pull_path(number), MergeRequestReply)).sha
        lines = ThreadLines(self._api, await self._discussions(number), head, self._offload)
        return Reviews([await lines.added_to(comment) for comment in reviews.comments], reviews.reviewed)

    async def resolved_threads(self, number: PullNumber) -> set[str]:
        return await self._offload(partial(discussions.resolved_threads, await self._discussions(number)))

    async def _reviews(self, number: PullNumber) -> list[ReviewRecord]:
        return await self._offload(partial(discussions.reviews, await self._discussions(number), self._page(number)))

    async def _thread_comments(self, number: PullNumber) -> list[ThreadRecord]:
        replies = await self._discussions(number)
        return await self._offload(partial(discussions.thread_comments, replies, self._page(number)))

    async def _add_reply(self, number: PullNumber, thread: int, body: str) -> str:
        discussion = discussions.discussion_with(await self._discussions(number), thread)
        if discussion is None:
            raise HttpError(404, "the thread was deleted")
        note = await self._api.save_note("POST", f"{self._pull_path(number)}/discussions/{discussion.id}/notes", body)
        return records.note_url(note, self._page(number))

    async def _discussions(self, number: PullNumber) -> list[DiscussionReply]:
        return await self._rest.get_all(f"{self._pull_path(number)}/discussions", list[DiscussionReply])

    def _page(self, number: PullNumber) -> str:
        return self._api.web_page(self._ref_of(number))

    # CI

    async def ci_jobs(self, commit: str) -> list[CiJob]:
        return await Ci(self._api, self._trust()).jobs(commit)

    async def explain_jobs(self, commit: str, jobs: list[CiJob]) -> list[CiJob]:
        return await Ci(self._api, self._trust()).explain(jobs)


def _reviewer_ids(reply: MergeRequestReply) -> list[int]:
    return [user.id for user in reply.reviewers or ()]

"""GitHub as a forge: one repository's branches and pull requests."""

import posixpath
import re
from collections.abc import Container, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

from sequantd.errors import HttpError, IssueClosedError, Outage, StepError, UserError
from sequantd.forge.forge import (
    BaseFiles,
    Forge,
    PlannedPush,
    Pull,
    PullRequestDraft,
    PullToAdopt,
    RefusingRule,
    Reviews,
)
from sequantd.forge.github import access
from sequantd.forge.github.ci import Ci
from sequantd.forge.github.comments import put_comment
from sequantd.forge.github.identity import identify
from sequantd.forge.github.offload import Offload
from sequantd.forge.github.replies import CommentReply, NamedBranch, PullReply, RepositoryReply, ReviewCommentReply
from sequantd.forge.github.resolved_threads import resolved_threads
from sequantd.forge.github.rest import LATEST_FIRST, Rest, repo_path
from sequantd.forge.github.reviews import ReviewReader
from sequantd.forge.github.rulesets import refusing_rules
from sequantd.forge.github.trust import Trust
from sequantd.forge.render.markup import kind_of
from sequantd.forge.render.pull_text import first_body, updated_text
from sequantd.markdown import markers
from sequantd.model.events import PrClosed
from sequantd.model.issue import Target
from sequantd.model.options import TrustOptions
from sequantd.model.refs import IssueRef, PullNumber, Repo
from sequantd.model.reports import Mutation
from sequantd.model.results import CiJob, PullRequest
from sequantd.protocol import Diagnosis

TEMPLATE_DIRECTORIES = (".github", "", "docs")  # in the order that GitHub looks
TEMPLATE_NAME = re.compile(r"pull_request_template(\.md|\.txt)?", re.I)


class GitHubForge(Forge):
    """The `Forge` of a GitHub repository."""

    def __init__(self, rest: Rest, repo: Repo, trust: TrustOptions, offload: Offload) -> None:
        self._trust_options = trust
        self._offload = offload
        self._rest = rest
        self._repo = repo
        self._path = repo_path(repo)
        self._ci = Ci(rest, self._path)

    async def diagnose(self, name: str) -> Diagnosis:
        return await access.diagnose(self._rest, self._repo, name)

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

    def closing_line(self, ref: IssueRef) -> str:
        if ref.repo and str(ref.repo) != str(self._repo):
            return f"Fixes {ref.repo.owner}/{ref.repo.name}#{ref.number}"
        return f"Fixes #{ref.number}"

    async def pull_template(self, files: BaseFiles) -> str:
        for directory in TEMPLATE_DIRECTORIES:
            for name in filter(TEMPLATE_NAME.fullmatch, await files.names(directory)):
                text = await files.text(posixpath.join(directory, name))
                if text is not None:
                    return text
        return ""

    async def put_pull_request(self, draft: PullRequestDraft) -> PullRequest:
        try:
            pull = await self._find_open_pull(draft.head_owner, draft.branch)
            if pull is None:
                pull = await self._create_pull(draft)
            await self._update_pull(pull, draft)
        except HttpError as error:
            if error.status == 404:  # how GitHub hides a private repository; it does not mean "gone"
                raise Outage(f"GitHub does not show {self._repo} to the daemon's token") from error
            if error.status == 403:
                remedy = "Give the daemon a token that may write pull requests"
                raise StepError("auth", f"GitHub refused the pull request: {error}.", remedy) from error
            raise StepError("pr_creation", f"GitHub refused the pull request: {error}.") from error
        return PullRequest(pull.number, pull.html_url)

    async def put_comment(self, number: PullNumber, kind: str, body: str) -> str:
        return await put_comment(self._rest, self._path, number, kind, body)

    async def reply_in_thread(self, number: PullNumber, thread: str, kind: str, body: str) -> str:
        path = f"{self._path}/pulls/{number}/comments"
        for comment in await self._rest.get_all(path, list[ReviewCommentReply]):
            if kind_of(comment.body) == kind and await self._trust().is_ours(comment):
                return comment.html_url
        created = await self._rest.write("POST", f"{path}/{thread}/replies", {"body": body}, CommentReply)
        return created.html_url

    async def add_labels(self, number: PullNumber, labels: Sequence[str]) -> None:
        await self._rest.write("POST", f"{self._path}/issues/{number}/labels", {"labels": list(labels)}, list[Any])

    async def request_review(self, number: PullNumber, reviewer: str) -> None:
        organisation, _, team = reviewer.rpartition("/")
        fields = {"reviewers": [reviewer]}
        if organisation:
            fields = {"team_reviewers": [team]}
        elif reviewer.casefold() == ((await identify(self._rest)).login or "").casefold():
            return  # nobody can be asked to review their own pull request, and a team's settings may name them all
        await self._rest.write("POST", f"{self._path}/pulls/{number}/requested_reviewers", fields, dict[str, Any])

    async def pull_to_adopt(self, number: PullNumber) -> PullToAdopt:
        name = f"{self._repo}#{number}"
        try:
            reply = await self._rest.get_if_shown(f"{self._path}/pulls/{number}", PullReply)
            if reply is None:
                remedy = "Check the number and the daemon's token. For an issue, use `enqueue`."
                raise UserError(f"there is no pull request {name} on GitHub", remedy, "not_found")
            if reply.state != "open":
                raise IssueClosedError(f"{name} is closed", "Reopen it first.")
            return await self._as_pull_to_adopt(reply)
        except HttpError as error:
            raise UserError(f"GitHub will not show {name}: {error}", "Check the daemon's token.") from error

    async def pull(self, number: PullNumber) -> Pull | None:
        reply = await self._rest.get_if_shown(f"{self._path}/pulls/{number}", PullReply)
        if reply is None:
            return None
        return _pull(reply)

    async def last_pull(self, target: Target) -> Pull | None:
        replies = await self._pulls_from(target.head_owner, target.remote_branch, state="all")
        return max(map(_pull, replies), key=lambda pull: pull.number, default=None)

    async def list_pulls(self, page: str | None) -> tuple[list[Pull], str | None]:
        replies, next_page = await self._rest.get_page(f"{self._path}/pulls", list[PullReply], page, **LATEST_FIRST)
        return [_pull(reply) for reply in replies], next_page

    async def mutations(self, target: Target) -> tuple[Mutation, ...]:
        try:
            pull = await self._find_open_pull(target.head_owner, target.remote_branch)
        except HttpError:
            return ()  # what is wrong with the token is reported when a pull request is due
        if pull is None:
            return ()
        if pull.user and not await self._trust().is_trusted(pull):
            return ()
        return await self._offload(partial(markers.mutations, pull.body or ""))

    async def reviews(self, number: PullNumber, known: Container[str]) -> Reviews:
        return await ReviewReader(self._rest, self._repo, number, self._trust(), self._offload).read(known)

    async def resolved_threads(self, number: PullNumber) -> set[str]:
        return {str(id) for id in await resolved_threads(self._rest, self._repo, number)}

    async def ci_jobs(self, commit: str) -> list[CiJob]:
        return await self._ci.jobs(commit)

    async def explain_jobs(self, commit: str, jobs: list[CiJob]) -> list[CiJob]:
        return await self._ci.explain(jobs)

    def _trust(self) -> Trust:
        return Trust(self._rest, self._path, self._trust_options)

    async def _as_pull_to_adopt(self, reply: PullReply) -> PullToAdopt:
        head = reply.head.repo
        head_repo = None
        is_own_repo = False
        if head:
            is_own_repo = reply.base.repo is not None and head.full_name == reply.base.repo.full_name
            head_repo = self._repo if is_own_repo else Repo(self._repo.host, *head.full_name.split("/"))
        return PullToAdopt(
            pr=PullRequest(reply.number, reply.html_url),
            author=reply.user.login if reply.user else "ghost",
            author_is_trusted=await self._trust().is_trusted(reply),
            base=reply.base.ref,
            branch=reply.head.ref,
            head_repo=head_repo,
            is_default_branch=is_own_repo and head is not None and head.default_branch == reply.head.ref,
            may_push=head_repo is not None and await self._may_push(reply, head_repo),
        )

    async def _may_push(self, reply: PullReply, head_repo: Repo) -> bool:
        """A fork's owner may let those with write access to this repository push to the pull request's branch."""
        is_open_to_us = head_repo == self._repo or reply.maintainer_can_modify
        if is_open_to_us and await self._trust().we_can_write():
            return True
        fork = await self._rest.get_if_shown(repo_path(head_repo), RepositoryReply)
        return fork is not None and fork.permissions is not None and fork.permissions.push

    async def _present_name(self, branch: str) -> str | None:
        """Return the name that a branch has now, or None if there is none. An old name redirects to the new one."""
        reply = await self._rest.get_if_shown(f"{self._path}/branches/{quote(branch)}", NamedBranch)
        if reply is None:
            return None
        return reply.name

    async def _pulls_from(self, owner: str | None, branch: str, *, state: str) -> list[PullReply]:
        return await self._rest.get_all(f"{self._path}/pulls", list[PullReply], head=f"{owner}:{branch}", state=state)

    async def _find_open_pull(self, owner: str | None, branch: str) -> PullReply | None:
        return next(iter(await self._pulls_from(owner, branch, state="open")), None)

    async def _create_pull(self, draft: PullRequestDraft, *, maintainer_can_modify: bool = True) -> PullReply:
        fields = {
            "title": draft.text.title,
            "body": await self._offload(partial(first_body, draft.text)),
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
            return await self._rest.write("POST", f"{self._path}/pulls", fields, PullReply)
        except HttpError as error:
            if "already exists" in str(error):
                existing = await self._find_open_pull(draft.head_owner, draft.branch)
                if existing:
                    return existing
                raise Outage(f"GitHub has a pull request for {draft.branch}, and does not list it yet") from error
            # A fork that an organisation owns cannot grant that.
            if maintainer_can_modify and re.search("fork.collab", str(error), re.I):
                return await self._create_pull(draft, maintainer_can_modify=False)
            raise

    async def _update_pull(self, pull: PullReply, draft: PullRequestDraft) -> None:
        """Send only what has changed. In one of GitHub's own stacks, even the base that it has is refused."""
        changes = {}
        title, body = await self._offload(partial(updated_text, pull.title, pull.body or "", draft.text))
        if title != pull.title:
            changes["title"] = title
        if body != pull.body:
            changes["body"] = body
        if draft.retargets and draft.base != pull.base.ref:
            changes["base"] = draft.base
        if not changes:
            return
        try:
            await self._rest.write("PATCH", f"{self._path}/pulls/{pull.number}", changes, PullReply)
        except HttpError as error:
            if error.status == 422 and "stack" in str(error):
                message = (
                    f"PR #{pull.number} belongs on {draft.base}, but its stack on GitHub keeps it on {pull.base.ref}."
                )
                raise StepError("pr_creation", message, "Unstack the pull request on GitHub") from error
            raise


def _pull(reply: PullReply) -> Pull:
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
    return Pull(
        number=reply.number,
        updated=reply.updated_at,
        head_owner=head_owner,
        branch=branch,
        head=reply.head.sha,
        base=reply.base.ref,
        closed=closed,
    )

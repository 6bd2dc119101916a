"""Issues, comments and pull requests on GitHub."""

import re
import time
from collections.abc import Mapping
from typing import Any

import httpx
from msgspec import Struct

from sequantd.errors import Outage, Refusal, StepError
from sequantd.forge.markup import kind_of, splice, with_template
from sequantd.forge.rest import Rejected, Rest
from sequantd.forge.texts import plan_in
from sequantd.forge.tokens import Tokens
from sequantd.forge.tracker import Proposal
from sequantd.workflow import markers
from sequantd.workflow.criteria import parse_criteria
from sequantd.workflow.events import CommentKind
from sequantd.workflow.findings import parse_non_goals
from sequantd.workflow.issue import Comment, Issue, Repo, Target
from sequantd.workflow.reports import Mutation, ProposedCriterion, SpecReport
from sequantd.workflow.results import PullRequest

COMMENT_BUDGET = 65_536  # characters of an issue's comments that are kept, newest first


class User(Struct):
    login: str


class Label(Struct):
    name: str = ""


class IssueReply(Struct):
    number: int
    title: str
    state: str
    html_url: str | None = None
    body: str | None = None
    labels: list[Label | str] = []
    pull_request: Any = None


class CommentReply(Struct):
    id: int
    html_url: str = ""
    body: str | None = None
    user: User | None = None
    author_association: str = ""


class Permission(Struct):
    permission: str


class BranchReply(Struct):
    ref: str


class PullReply(Struct):
    number: int
    html_url: str
    base: BranchReply
    body: str | None = None


class GitHub:
    """The connections to every host."""

    def __init__(self, environ: Mapping[str, str], tokens: Tokens, write_spacing: float) -> None:
        self._api = environ.get("GITHUB_API_URL")
        self._tokens = tokens
        self._write_spacing = write_spacing
        self._http: httpx.AsyncClient | None = None  # loading certificates is slow, and task files need none
        self._hosts: dict[str, Rest] = {}

    def tracker(self, repo: Repo) -> "GitHubTracker":
        self._http = self._http or httpx.AsyncClient(timeout=30)
        if repo.host not in self._hosts:
            api = self._api or api_address(repo.host)
            self._hosts[repo.host] = Rest(self._http, repo.host, api, self._tokens, self._write_spacing, time.time)
        return GitHubTracker(self._hosts[repo.host], repo)

    async def aclose(self) -> None:
        if self._http:
            await self._http.aclose()


def api_address(host: str) -> str:
    return f"https://api.{host}" if host == "github.com" or host.endswith(".ghe.com") else f"https://{host}/api/v3"


class GitHubTracker:
    def __init__(self, rest: Rest, repo: Repo) -> None:
        self._rest = rest
        self._repo = repo
        self._path = f"/repos/{repo.owner}/{repo.name}"

    async def read_issue(self, number: int) -> Issue:
        name = f"{self._repo}#{number}"
        try:
            reply = await self._rest.get(f"{self._path}/issues/{number}", IssueReply)
            if reply.pull_request is not None:
                raise Refusal(f"{name} is a pull request, not an issue", "Give the number of an issue.")
            if await self._was_transferred(reply, number):
                raise Refusal(f"{name} was transferred to {reply.html_url}", "Enqueue it from a clone of that.")
            if reply.state != "open":
                raise Refusal(f"{name} is closed", "Reopen it first.")
            comments = await self._trusted(await self._comments(number))
        except Rejected as error:
            if error.status in (404, 410):
                remedy = (
                    "Check the number and the daemon's token; in a fork, name the original as the remote `upstream`."
                )
                raise Refusal(f"there is no issue {name} on GitHub", remedy, "not_found") from error
            raise Refusal(f"GitHub will not show {name}: {error}", "Check the daemon's token.") from error
        body = (reply.body or "").replace("\r\n", "\n")
        labels = tuple(label if isinstance(label, str) else label.name for label in reply.labels)
        return Issue(reply.title, body, parse_criteria(body), labels, comments, reply.html_url, parse_non_goals(body))

    async def posted_plan(self, number: int) -> SpecReport | None:
        for comment in reversed(await self._comments(number)):
            body = (comment.body or "").replace("\r\n", "\n")
            if markers.payloads(body, markers.SPEC_MARKER) and await self._is_trusted(comment):
                plan = plan_in(body)
                criteria = tuple(ProposedCriterion(each.id, each.description) for each in parse_criteria(plan))
                return SpecReport(plan, criteria, phases=markers.recommended(body) or ())
        return None

    async def mutations(self, target: Target) -> tuple[Mutation, ...]:
        try:
            pull = await self._find_pull(f"{target.head_owner}:{target.branch}")
        except Rejected:
            return ()  # the token's fault is reported when a pull request is due
        return markers.mutations(pull.body or "") if pull else ()

    async def may_write(self) -> bool:
        try:
            return await self._can_write((await self._rest.get("/user", User)).login)
        except Rejected:
            return False

    async def put_comment(self, number: int, kind: CommentKind, body: str) -> str:
        try:
            for comment in await self._comments(number):
                if kind_of(comment.body) == kind and await self._is_ours(comment):
                    if comment.body != body:
                        path = f"{self._path}/issues/comments/{comment.id}"
                        await self._rest.write("PATCH", path, {"body": body}, CommentReply)
                    return comment.html_url
            path = f"{self._path}/issues/{number}/comments"
            return (await self._rest.write("POST", path, {"body": body}, CommentReply)).html_url
        except Rejected as error:
            raise StepError("api_error", f"GitHub refused the comment: {error}.") from error

    async def put_pull_request(self, proposal: Proposal) -> PullRequest:
        try:
            pull = await self._find_pull(proposal.head) or await self._open_pull(proposal)
            wanted = {"body": splice(pull.body or "", proposal.body), "base": proposal.base}
            if wanted != {"body": pull.body, "base": pull.base.ref}:
                await self._rest.write("PATCH", f"{self._path}/pulls/{pull.number}", wanted, PullReply)
        except Rejected as error:
            if error.status == 404:  # how GitHub hides a private repository; it does not mean "gone"
                raise Outage(f"GitHub does not show {self._repo} to the daemon's token") from error
            if error.status == 403:
                remedy = "Give the daemon a token that may write pull requests"
                raise StepError("auth", f"GitHub refused the pull request: {error}.", remedy) from error
            raise StepError("pr_creation", f"GitHub refused the pull request: {error}.") from error
        return PullRequest(pull.number, pull.html_url)

    async def _find_pull(self, head: str) -> PullReply | None:
        found = await self._rest.get_all(f"{self._path}/pulls", list[PullReply], head=head, state="open")
        return found[0] if found else None

    async def _open_pull(self, proposal: Proposal, **more: object) -> PullReply:
        from_fork = proposal.head_repo or proposal.head_owner.lower() != self._repo.owner.lower()
        body = {
            "title": proposal.title,
            "body": with_template(proposal.body, proposal.template),
            "head": proposal.head if from_fork else proposal.branch,
            "base": proposal.base,
            "draft": proposal.draft,
            **({"head_repo": proposal.head_repo} if proposal.head_repo else {}),
            **more,
        }
        try:
            return await self._rest.write("POST", f"{self._path}/pulls", body, PullReply)
        except Rejected as error:
            if "already exists" in str(error) and (pull := await self._find_pull(proposal.head)):
                return pull
            if re.search("fork.collab", str(error), re.I) and not more:  # a fork that an organisation owns
                return await self._open_pull(proposal, maintainer_can_modify=False)
            raise

    async def _was_transferred(self, reply: IssueReply, number: int) -> bool:
        """A transferred issue and a renamed repository both redirect. Only the second still holds the issue."""
        if reply.number != number:
            return True
        home = (reply.html_url or "").partition("/issues/")[0].lower()
        if not home or home.endswith(f"/{self._repo.owner}/{self._repo.name}".lower()):
            return False
        return str((await self._rest.get(self._path, dict[str, Any])).get("html_url")).lower() != home

    async def _comments(self, number: int) -> list[CommentReply]:
        return await self._rest.get_all(f"{self._path}/issues/{number}/comments", list[CommentReply])

    async def _trusted(self, comments: list[CommentReply]) -> tuple[Comment, ...]:
        trusted: dict[str, bool] = {}
        kept: list[Comment] = []
        budget = COMMENT_BUDGET
        for comment in reversed(comments):
            if not (comment.user and comment.body) or (kind_of(comment.body) and await self._is_ours(comment)):
                continue
            login = comment.user.login
            if login not in trusted:
                trusted[login] = await self._is_trusted(comment)
            if trusted[login] and len(comment.body) <= budget:
                budget -= len(comment.body)
                kept.append(Comment(login, comment.body.replace("\r\n", "\n")))
        return tuple(reversed(kept))

    async def _is_trusted(self, comment: CommentReply) -> bool:
        """Without write access, the daemon's own user could otherwise answer none of its questions."""
        by = comment.user
        return by is not None and (
            await self._can_write(by.login, comment.author_association) or await self._is_ours(comment)
        )

    async def _can_write(self, login: str, association: str = "") -> bool:
        try:
            reply = await self._rest.get(f"{self._path}/collaborators/{login}/permission", Permission)
        except Rejected as error:
            # Only those with write access may ask. To the others, GitHub says no more than who belongs to the project.
            return error.status == 403 and association in ("OWNER", "MEMBER", "COLLABORATOR")
        return reply.permission in ("admin", "maintain", "write")

    async def _is_ours(self, comment: CommentReply) -> bool:
        return bool(comment.user and comment.user.login == (await self._rest.get("/user", User)).login)

"""Issues, comments and pull requests on GitHub."""

import re
import time
from collections.abc import Mapping
from typing import Any

import httpx

from sequantd.errors import HttpError, IssueClosedError, Outage, StepError, UserError
from sequantd.forge.github import access
from sequantd.forge.github.activity import GitHubActivity
from sequantd.forge.github.replies import CommentReply, IssueReply, PullReply
from sequantd.forge.github.rest import Rest
from sequantd.forge.github.tokens import Tokens
from sequantd.forge.github.trust import Trust
from sequantd.forge.render.markup import kind_of, splice, with_template
from sequantd.forge.render.texts import plan_in
from sequantd.forge.tracker import PullRequestDraft
from sequantd.markdown import markers
from sequantd.markdown.criteria import parse_criteria
from sequantd.markdown.sanitize import visible, without_invisible
from sequantd.model.issue import Comment, Issue, Target
from sequantd.model.refs import Repo
from sequantd.model.reports import Mutation, ProposedCriterion, SpecReport
from sequantd.model.results import PullRequest
from sequantd.protocol import Diagnosis
from sequantd.text import ESCAPES, printable
from sequantd.workflow.review.findings import parse_non_goals

COMMENT_BUDGET = 65_536  # characters of an issue's comments that are kept, newest first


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
        self.activity = GitHubActivity(rest, repo)

    async def read_issue(self, number: int, digest: str | None = None) -> Issue:
        name = f"{self._repo}#{number}"
        try:
            reply = await self._rest.get(f"{self._path}/issues/{number}", IssueReply)
            if reply.pull_request is not None:
                raise UserError(f"{name} is a pull request, not an issue", "Give the number of an issue.")
            if await self._was_transferred(reply, number):
                raise UserError(f"{name} was transferred to {reply.html_url}", "Enqueue it from a clone of that.")
            if reply.state != "open":
                raise IssueClosedError(f"{name} is closed", "Reopen it first.")
            if digest not in (None, reply.digest):
                raise UserError(f"{name} was edited just now", "It is looked at again.")
            comments = await self._trusted(await self._comments(number))
            blocked_by = await self.activity.blocked_by(reply)
        except HttpError as error:
            if error.status in (404, 410):
                remedy = (
                    "Check the number and the daemon's token; in a fork, name the original as the remote `upstream`."
                )
                raise UserError(f"there is no issue {name} on GitHub", remedy, "not_found") from error
            raise UserError(f"GitHub will not show {name}: {error}", "Check the daemon's token.") from error
        title, body = without_invisible(printable(reply.title)), visible(ESCAPES.sub("", reply.body or ""))
        criteria, non_goals = parse_criteria(body), parse_non_goals(body)
        return Issue(title, body, criteria, reply.label_names, comments, reply.html_url, non_goals, blocked_by)

    async def posted_plan(self, number: int) -> SpecReport | None:
        for comment in reversed(await self._comments(number)):
            body = (comment.body or "").replace("\r\n", "\n")
            if markers.payloads(body, markers.SPEC_MARKER) and await self._trust().is_trusted(comment):
                plan = plan_in(body)
                criteria = tuple(ProposedCriterion(each.id, each.description) for each in parse_criteria(plan))
                return SpecReport(plan, criteria, phases=markers.recommended(body) or ())
        return None

    async def mutations(self, target: Target) -> tuple[Mutation, ...]:
        try:
            pull = await self._find_pull(f"{target.head_owner}:{target.branch}")
        except HttpError:
            return ()  # the token's fault is reported when a pull request is due
        counts = pull and (pull.user is None or await self._trust().is_trusted(pull))
        return markers.mutations(pull.body or "") if pull and counts else ()

    async def may_write(self) -> bool:
        try:
            return await self._trust().can_write(await self._trust().me())
        except HttpError:
            return False

    async def diagnose(self, name: str) -> Diagnosis:
        return await access.diagnose(self._rest, self._repo, name)

    async def put_comment(self, number: int, kind: str, body: str) -> str:
        try:
            for comment in await self._comments(number):
                if kind_of(comment.body) == kind and await self._trust().is_ours(comment):
                    if comment.body != body:
                        path = f"{self._path}/issues/comments/{comment.id}"
                        await self._rest.write("PATCH", path, {"body": body}, CommentReply)
                    return comment.html_url
            path = f"{self._path}/issues/{number}/comments"
            return (await self._rest.write("POST", path, {"body": body}, CommentReply)).html_url
        except HttpError as error:
            raise StepError("api_error", f"GitHub refused the comment: {error}.") from error

    async def put_pull_request(self, proposal: PullRequestDraft) -> PullRequest:
        try:
            pull = await self._find_pull(proposal.head) or await self._open_pull(proposal)
            base = proposal.base if proposal.retargets else pull.base.ref
            wanted = {"body": splice(pull.body or "", proposal.body), "base": base}
            if wanted != {"body": pull.body, "base": pull.base.ref}:
                await self._rest.write("PATCH", f"{self._path}/pulls/{pull.number}", wanted, PullReply)
        except HttpError as error:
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

    async def _open_pull(self, proposal: PullRequestDraft, **more: object) -> PullReply:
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
        except HttpError as error:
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
        kept: list[Comment] = []
        budget, trust = COMMENT_BUDGET, self._trust()
        for comment in reversed(comments):
            if comment.user and comment.body and len(comment.body) <= budget and await trust.counts(comment):
                budget -= len(comment.body)
                kept.append(Comment(comment.user.login, visible(comment.body).strip()))
        return tuple(reversed(kept))

    def _trust(self) -> Trust:
        return Trust(self._rest, self._path)

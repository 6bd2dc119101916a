"""GitHub as a tracker: one repository's issues, comments, labels and permissions."""

import re
from functools import partial
from typing import Any

from msgspec.structs import replace

from sequantd.errors import HttpError, IssueClosedError, UserError
from sequantd.forge.github.comments import put_comment, read_comments
from sequantd.forge.github.offload import Offload
from sequantd.forge.github.replies import LONG_AGO, CommentReply, IssueEventReply, IssueReply
from sequantd.forge.github.rest import LATEST_FIRST, Rest, repo_path
from sequantd.forge.github.trust import Trust
from sequantd.forge.render.texts import plan_in
from sequantd.forge.tracker import DependencyStatus, IssueState, IssueSummary, Labelling, Tracker
from sequantd.markdown import markers
from sequantd.markdown.criteria import parse_criteria
from sequantd.markdown.depends_on import depends_on
from sequantd.markdown.non_goals import parse_non_goals
from sequantd.markdown.sanitize import without_hidden_text, without_invisible
from sequantd.model.issue import Comment, Criterion, Issue
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.reports import ProposedCriterion, SpecReport
from sequantd.text import ESCAPES, printable

COMMENT_BUDGET = 65_536  # characters of an issue's comments that are kept, newest first


class GitHubTracker(Tracker):
    """The `Tracker` of a GitHub repository."""

    has_comments = True

    def __init__(self, rest: Rest, repo: Repo, offload: Offload) -> None:
        self._offload = offload
        self._rest = rest
        self._repo = repo
        self._path = repo_path(repo)

    async def read_issue(self, ref: IssueRef, digest: str | None = None) -> Issue:
        try:
            reply = await self._rest.get(self._issue_path(ref), IssueReply)
            await self._require_open_issue(ref, reply)
            if digest not in (None, reply.digest):
                raise UserError(f"{ref} was edited just now", "It is looked at again.")
            comments = await self._trusted_comments(await self._comments(ref))
            blocked_by = await self._blocked_by(reply)
            issue = await self._offload(partial(_parse_issue, reply))
            has_evidence = any(criterion.evidence for criterion in issue.criteria)
            evidence_is_trusted = has_evidence and await self._trust().is_trusted(reply)
        except HttpError as error:
            raise _unreadable(ref, error) from error
        return replace(issue, comments=comments, blocked_by=blocked_by, evidence_is_trusted=evidence_is_trusted)

    async def summary(self, ref: IssueRef) -> IssueSummary | None:
        reply = await self._issue_if_shown(ref)
        if reply is None:
            return None
        return self._summary(reply)

    async def list_issues(self, page: str | None) -> tuple[list[IssueSummary], str | None]:
        replies, next_page = await self._rest.get_page(f"{self._path}/issues", list[IssueReply], page, **LATEST_FIRST)
        return [self._summary(reply) for reply in replies], next_page

    def dependencies(self, ref: IssueRef, issue: Issue) -> tuple[IssueRef, ...]:
        return depends_on(issue, self._repo)

    async def read_dependency(self, ref: IssueRef) -> DependencyStatus | None:
        reply = await self._issue_if_shown(ref)
        if reply is None:
            return None
        if reply.state != "open" or reply.pull_request:
            return DependencyStatus(_state(reply))
        issue = Issue("", reply.body or "", labels=reply.label_names, blocked_by=await self._blocked_by(reply))
        return DependencyStatus("open", await self._offload(partial(depends_on, issue, self._repo)))

    async def posted_plan(self, ref: IssueRef) -> SpecReport | None:
        trust = self._trust()
        for comment in reversed(await self._comments(ref)):
            body = (comment.body or "").replace("\r\n", "\n")
            if markers.SPEC_MARKER in body and await trust.is_trusted(comment):
                plan = await self._offload(partial(_plan_in_comment, body))
                if plan:
                    return plan
        return None

    async def put_comment(self, ref: IssueRef, kind: str, body: str) -> str:
        return await put_comment(self._rest, self._path, _number(ref), kind, body)

    async def labelled(self, label: str) -> list[IssueSummary]:
        replies = await self._rest.get_all(f"{self._path}/issues", list[IssueReply], labels=label)
        return [self._summary(reply) for reply in replies]

    async def last_labelling(self, ref: IssueRef, label: str) -> Labelling | None:
        events = await self._rest.get_all(f"{self._issue_path(ref)}/events", list[IssueEventReply])
        for event in reversed(events):
            if event.label and event.label.name.casefold() == label.casefold():
                if event.event != "labeled" or event.actor is None:
                    return None
                trusted = await self._trust().can_write(event.actor.login)
                return Labelling(event.actor.login, trusted, event.created_at)
        return None

    async def may_write(self) -> bool:
        try:
            return await self._trust().we_can_write()
        except HttpError:
            return False

    async def outsider_can_edit(self, ref: IssueRef) -> bool:
        """Return whether the issue's author lacks write access. The REST API does not say who edited it, or when."""
        reply = await self._issue_if_shown(ref)
        if reply is None:
            return True
        return reply.user is not None and not await self._trust().is_trusted(reply)

    async def _require_open_issue(self, ref: IssueRef, reply: IssueReply) -> None:
        if reply.pull_request is not None:
            raise UserError(f"{ref} is a pull request, not an issue", "Give the number of an issue.")
        if await self._was_transferred(ref, reply):
            raise UserError(f"{ref} was transferred to {reply.html_url}", "Enqueue it from a clone of that.")
        if reply.state != "open":
            raise IssueClosedError(f"{ref} is closed", "Reopen it first.")

    async def _was_transferred(self, ref: IssueRef, reply: IssueReply) -> bool:
        """Tell a transferred issue from a renamed repository. Both redirect, but only the second still holds it."""
        if reply.number != ref.number:
            return True
        repo_url = (reply.html_url or "").partition("/issues/")[0].lower()
        if not repo_url or repo_url.endswith(f"/{self._repo.owner}/{self._repo.name}".lower()):
            return False
        repository = await self._rest.get(self._path, dict[str, Any])
        return str(repository.get("html_url")).lower() != repo_url

    async def _issue_if_shown(self, ref: IssueRef) -> IssueReply | None:
        try:
            return await self._rest.get_if_shown(self._issue_path(ref), IssueReply)
        except HttpError as error:
            if error.status == 410:  # deleted
                return IssueReply(_number(ref), "", "closed", state_reason="not_planned", updated_at=LONG_AGO)
            raise

    async def _blocked_by(self, issue: IssueReply) -> tuple[IssueRef, ...]:
        counts = issue.issue_dependencies_summary
        if counts and not counts.total_blocked_by:
            return ()
        path = f"{self._path}/issues/{issue.number}/dependencies/blocked_by"
        try:
            blockers = await self._rest.get_all(path, list[IssueReply])
        except HttpError as error:
            if error.status == 404:  # an Enterprise Server without issue dependencies
                return ()
            raise
        return tuple(self._blocker_ref(blocker) for blocker in blockers)

    def _blocker_ref(self, blocker: IssueReply) -> IssueRef:
        """Return the ref of a blocking issue, which may be in another repository."""
        repo = self._repo
        in_url = re.search(r"/([\w-]+)/([\w.-]+)/issues/\d+$", blocker.html_url or "")
        if in_url:
            repo = Repo(repo.host, owner=in_url[1], name=in_url[2])
        return IssueRef.of_issue(repo, blocker.number)

    async def _comments(self, ref: IssueRef) -> list[CommentReply]:
        return await read_comments(self._rest, self._path, _number(ref))

    async def _trusted_comments(self, comments: list[CommentReply]) -> tuple[Comment, ...]:
        kept: list[Comment] = []
        budget = COMMENT_BUDGET
        trust = self._trust()
        for comment in reversed(comments):
            if not (comment.user and comment.body) or len(comment.body) > budget:
                continue
            if await trust.is_by_trusted_person(comment):
                budget -= len(comment.body)
                text = await self._offload(partial(without_hidden_text, comment.body))
                kept.append(Comment(comment.user.login, text.strip()))
        return tuple(reversed(kept))

    def _summary(self, reply: IssueReply) -> IssueSummary:
        return IssueSummary(
            ref=IssueRef.of_issue(self._repo, reply.number),
            updated=reply.updated_at,
            state=_state(reply),
            labels=reply.label_names,
            is_pull=reply.pull_request is not None,
            digest=reply.digest,
        )

    def _issue_path(self, ref: IssueRef) -> str:
        return f"{self._path}/issues/{_number(ref)}"

    def _trust(self) -> Trust:
        return Trust(self._rest, self._path)


def _parse_issue(reply: IssueReply) -> Issue:
    """Return what an issue's own text gives."""
    body = without_hidden_text(ESCAPES.sub("", reply.body or ""))
    return Issue(
        title=without_invisible(printable(reply.title)),
        body=body,
        criteria=parse_criteria(body),
        labels=reply.label_names,
        url=reply.html_url,
        non_goals=parse_non_goals(body),
    )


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


def _number(ref: IssueRef) -> int:
    assert ref.number is not None
    return ref.number


def _state(reply: IssueReply) -> IssueState:
    if reply.state == "open":
        return "open"
    if reply.pull_request:
        completed = reply.pull_request.merged_at is not None
    else:
        completed = reply.state_reason not in ("not_planned", "duplicate")
    if completed:
        return "completed"
    return "dropped"


def _unreadable(ref: IssueRef, error: HttpError) -> UserError:
    if error.status in (404, 410):
        remedy = "Check the number and the daemon's token; in a fork, name the original as the remote `upstream`."
        return UserError(f"there is no issue {ref} on GitHub", remedy, "not_found")
    return UserError(f"GitHub will not show {ref}: {error}", "Check the daemon's token.")

"""GitHub as a tracker: one repository's issues, comments, labels and permissions."""

import dataclasses
import re
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from sequantd.errors import HttpError, IssueClosedError, UserError
from sequantd.forge.github.attachments import Attachments
from sequantd.forge.github.commands import list_commands
from sequantd.forge.github.comments import put_comment, read_comments
from sequantd.forge.github.offload import Offload
from sequantd.forge.github.replies import LONG_AGO, CommentReply, IssueEventReply, IssueReply
from sequantd.forge.github.rest import LATEST_FIRST, Rest, repo_path
from sequantd.forge.github.trust import Trust
from sequantd.forge.github.whole_issue import IssueReader
from sequantd.forge.render.comments import plan_in
from sequantd.forge.tracker import CommandListing, DependencyStatus, IssueState, IssueSummary, Labelling, Tracker
from sequantd.markdown import markers
from sequantd.markdown.criteria import parse_criteria
from sequantd.markdown.depends_on import depends_on
from sequantd.model.comment_commands import CommandComment
from sequantd.model.issue import Attachment, Background, Criterion, Issue
from sequantd.model.options import TrustOptions
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.reports import ProposedCriterion, SpecReport
from sequantd.model.status_labels import STATUS_LABELS, StatusLabel

DELETED = IssueReply(0, "", "closed", state_reason="not_planned", updated_at=LONG_AGO)


class GitHubTracker(Tracker):
    """The `Tracker` of a GitHub repository."""

    has_comments = True

    def __init__(self, rest: Rest, repo: Repo, trust: TrustOptions, offload: Offload) -> None:
        self._trust_options = trust
        self._offload = offload
        self._rest = rest
        self._repo = repo
        self._path = repo_path(repo)

    async def read_issue(self, ref: IssueRef, digest: str | None = None, queued_at: datetime | None = None) -> Issue:
        try:
            reply = await self._rest.get(_issue_path(ref), IssueReply)
            if await self._place_of(ref, reply) != ref:
                raise UserError(
                    f"{ref} was transferred to {reply.html_url}", "Enqueue it from a clone of that repository."
                )
            _require_open(ref, reply)
            if digest not in (None, reply.digest):
                raise UserError(f"{ref} was edited just now", "The next poll will read it again.")
            return await self._whole(ref, reply, Background(), queued_at)
        except HttpError as error:
            raise _unreadable(ref, error) from error

    async def read_pull(self, ref: IssueRef) -> Issue:
        try:
            reply = await self._rest.get(_issue_path(ref), IssueReply)
            _require_open(ref, reply, is_pull=True)
            return await self._whole(ref, reply, Background(), queued_at=None)
        except HttpError as error:
            raise _unreadable(ref, error) from error

    async def read_again(
        self, ref: IssueRef, earlier: Issue, queued_at: datetime | None = None, *, keep_text: bool = False
    ) -> Issue:
        try:
            reply = await self._reply_unless_gone(ref)
            if reply is None:
                return replace(earlier, deleted=True)
            _require_open(ref, reply, is_pull=earlier.is_pull)
            place = await self._place_of(ref, reply)
            return await self._whole(place, reply, earlier.background, queued_at, earlier if keep_text else None)
        except HttpError as error:
            raise _unreadable(ref, error) from error

    async def download(self, ref: IssueRef, attachment: Attachment, max_bytes: int) -> bytes:
        place = await self.locate(ref)
        assert place.repo
        return await Attachments(self._rest, place.repo).download(_issue_path(place), attachment, max_bytes)

    async def locate(self, ref: IssueRef) -> IssueRef:
        try:
            return await self._place_of(ref, await self._rest.get(_issue_path(ref), IssueReply))
        except HttpError:
            return ref

    async def summary(self, ref: IssueRef) -> IssueSummary | None:
        reply = await self._issue_if_shown(ref)
        if reply is None:
            return None
        summary = dataclasses.replace(self._summary(reply), ref=ref)
        if reply is DELETED:
            return dataclasses.replace(summary, deleted=True)
        return dataclasses.replace(summary, transferred=await self._place_of(ref, reply) != ref)

    async def list_issues(self, page: str | None) -> tuple[list[IssueSummary], str | None]:
        replies, next_page = await self._rest.get_page(f"{self._path}/issues", list[IssueReply], page, **LATEST_FIRST)
        return [self._summary(reply) for reply in replies], next_page

    async def dependencies(self, ref: IssueRef, issue: Issue) -> tuple[IssueRef, ...]:
        return await self._offload(partial(depends_on, issue, self._repo))

    async def read_dependency(self, ref: IssueRef) -> DependencyStatus | None:
        reply = await self._issue_if_shown(ref)
        if reply is None:
            return None
        if reply.state != "open" or reply.pull_request:
            return DependencyStatus(_state(reply))
        blocked_by = await self._blocked_by(await self._place_of(ref, reply), reply)
        issue = Issue("", reply.body or "", labels=reply.label_names, blocked_by=blocked_by)
        return DependencyStatus("open", await self.dependencies(ref, issue))

    async def posted_plan(self, ref: IssueRef) -> SpecReport | None:
        reply = await self._issue_if_shown(ref)
        if reply is None or reply is DELETED:
            return None
        trust = self._trust()
        for comment in reversed(await self._comments(await self._place_of(ref, reply))):
            body = (comment.body or "").replace("\r\n", "\n")
            if markers.SPEC_MARKER in body and await trust.is_trusted(comment):
                plan = await self._offload(partial(_plan_in_comment, body))
                if plan:
                    return plan
        return None

    async def plan_was_edited(self, ref: IssueRef, since: datetime) -> bool:
        trust = self._trust()
        for comment in await self._comments(await self.locate(ref)):
            is_plan = markers.SPEC_MARKER in (comment.body or "")
            if is_plan and comment.updated_at > since and await trust.is_trusted(comment):
                return True
        return False

    async def put_comment(self, ref: IssueRef, kind: str, body: str) -> str:
        place = await self.locate(ref)
        return await put_comment(self._rest, _repo_path(place), _number(place), kind, body)

    async def list_commands(self, since: datetime) -> CommandListing:
        return await list_commands(self._rest, self._repo, since, self._offload)

    async def is_by_trusted_person(self, comment: CommandComment) -> bool:
        reply = await self._rest.get_if_shown(f"{self._path}/issues/comments/{comment.id}", CommentReply)
        return reply is not None and await self._trust().is_by_trusted_person(reply)

    async def react(self, comment: CommandComment, *, accepted: bool) -> None:
        content = "+1" if accepted else "confused"
        path = f"{self._path}/issues/comments/{comment.id}/reactions"
        await self._rest.write("POST", path, {"content": content}, dict[str, Any])

    async def put_status_label(self, ref: IssueRef, label: StatusLabel | None) -> None:
        reply = await self._rest.get(_issue_path(ref), IssueReply)
        path = f"{_issue_path(await self._place_of(ref, reply))}/labels"
        present = [name for name in reply.label_names if name.lower() in STATUS_LABELS]
        if label and label not in map(str.lower, present):
            await self._rest.write("POST", path, {"labels": [label]}, list[Any])
        for name in present:
            if name.lower() != label:
                await self._rest.write("DELETE", f"{path}/{quote(name)}", None, list[Any])

    async def labelled(self, label: str) -> list[IssueSummary]:
        replies = await self._rest.get_all(f"{self._path}/issues", list[IssueReply], labels=label)
        return [self._summary(reply) for reply in replies]

    async def last_labelling(self, ref: IssueRef, label: str) -> Labelling | None:
        events = await self._rest.get_all(f"{_issue_path(ref)}/events", list[IssueEventReply])
        for event in reversed(events):
            if event.label and event.label.name.casefold() == label.casefold():
                if event.event != "labeled" or event.actor is None:
                    return None
                trusted = await self._trust().trusts(event.actor)
                return Labelling(event.actor.login, trusted, event.created_at)
        return None

    async def may_write(self) -> bool:
        try:
            return await self._trust().we_can_write()
        except HttpError:
            return False

    async def outsider_can_edit(self, ref: IssueRef) -> bool:
        """Return whether the issue's author is not trusted. The REST API does not say who edited it, or when."""
        reply = await self._issue_if_shown(ref)
        if reply is None:
            return True
        return reply.user is not None and not await self._trust().is_trusted(reply)

    async def _whole(
        self,
        ref: IssueRef,
        reply: IssueReply,
        earlier: Background,
        queued_at: datetime | None,
        kept: Issue | None = None,
    ) -> Issue:
        """Return the whole issue. Whoever may write to this repository is trusted, wherever the issue is now."""
        reader = IssueReader(self._rest, self._trust(), self._offload, ref, reply, earlier)
        return await reader.read(queued_at, await self._blocked_by(ref, reply), kept)

    async def _place_of(self, ref: IssueRef, reply: IssueReply) -> IssueRef:
        """Return where the issue is now. A renamed repository redirects too, but still holds it."""
        shown = self._ref_of(reply)
        if shown == ref or reply.number != ref.number:
            return shown
        repository = await self._rest.get(self._path, dict[str, Any])
        if str(reply.html_url).lower().startswith(f"{repository.get('html_url')}/".lower()):
            return ref
        return shown

    async def _reply_unless_gone(self, ref: IssueRef) -> IssueReply | None:
        reply = await self._issue_if_shown(ref)
        if reply is None:
            await self.list_issues(None)  # raises if all issues are hidden from the token
            reply = await self._issue_if_shown(ref)
        if reply is DELETED:
            return None
        return reply

    async def _issue_if_shown(self, ref: IssueRef) -> IssueReply | None:
        try:
            return await self._rest.get_if_shown(_issue_path(ref), IssueReply)
        except HttpError as error:
            if error.status == 410 and "disabled" not in str(error):  # a repository may turn its issues off
                return DELETED
            raise

    async def _blocked_by(self, ref: IssueRef, issue: IssueReply) -> tuple[IssueRef, ...]:
        counts = issue.issue_dependencies_summary
        if issue.pull_request or (counts and not counts.total_blocked_by):
            return ()
        try:
            blockers = await self._rest.get_all(f"{_issue_path(ref)}/dependencies/blocked_by", list[IssueReply])
        except HttpError as error:
            if error.status == 404:  # an Enterprise Server without issue dependencies
                return ()
            raise
        return tuple(self._ref_of(blocker) for blocker in blockers)

    def _ref_of(self, issue: IssueReply) -> IssueRef:
        """Return an issue's ref by its URL, which may be in another repository."""
        repo = self._repo
        in_url = re.search(r"/([\w-]+)/([\w.-]+)/issues/\d+$", issue.html_url or "")
        if in_url:
            repo = Repo(repo.host, owner=in_url[1], name=in_url[2])
        return IssueRef.of_issue(repo, issue.number)

    async def _comments(self, ref: IssueRef) -> list[CommentReply]:
        return await read_comments(self._rest, _repo_path(ref), _number(ref))

    def _summary(self, reply: IssueReply) -> IssueSummary:
        return IssueSummary(
            ref=IssueRef.of_issue(self._repo, reply.number),
            updated=reply.updated_at,
            state=_state(reply),
            labels=reply.label_names,
            is_pull=reply.pull_request is not None,
            digest=reply.digest,
        )

    def _trust(self) -> Trust:
        return Trust(self._rest, self._path, self._trust_options)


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


def _require_open(ref: IssueRef, reply: IssueReply, *, is_pull: bool = False) -> None:
    if reply.pull_request and not is_pull:
        raise UserError(f"{ref} is a pull request, not an issue", "Pass the number of an issue, or use `adopt`.")
    if is_pull and not reply.pull_request:
        raise UserError(f"{ref} is an issue, not a pull request", "Use `enqueue`.")
    if reply.state != "open":
        raise IssueClosedError(f"{ref} is closed", "Reopen it first.")


def _repo_path(ref: IssueRef) -> str:
    assert ref.repo is not None
    return repo_path(ref.repo)


def _issue_path(ref: IssueRef) -> str:
    return f"{_repo_path(ref)}/issues/{_number(ref)}"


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
    if error.status == 410 and "disabled" in str(error):
        return UserError(f"{ref.repo} has turned its issues off", "Turn them on in its settings on GitHub.")
    if error.status in (404, 410):
        remedy = "Check the number and the daemon's token; in a fork, name the original as the remote `upstream`."
        return UserError(f"there is no issue {ref} on GitHub", remedy, "not_found")
    return UserError(f"GitHub will not show {ref}: {error}", "Check the daemon's token.")

"""Reading what has happened on GitHub: to issues, to pull requests, and in their reviews."""

import re
from collections.abc import Container
from typing import Any, TypeVar
from urllib.parse import quote

from sequantd.errors import HttpError
from sequantd.forge.github.ci import Ci
from sequantd.forge.github.replies import (
    LONG_AGO,
    IssueEventReply,
    IssueReply,
    PullReply,
    ReviewCommentReply,
    ReviewReply,
)
from sequantd.forge.github.rest import Rest
from sequantd.forge.github.trust import Trust
from sequantd.forge.tracker import IssueSummary, Labelling, Pull
from sequantd.markdown.depends_on import depends_on
from sequantd.markdown.sanitize import visible
from sequantd.model.events import PrClosed
from sequantd.model.issue import Issue, Target
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.results import ReviewComment
from sequantd.text import clip

T = TypeVar("T")
LATEST_FIRST = {"state": "all", "sort": "updated", "direction": "desc"}
REMARK_CHARACTERS = 8000
HUNK_LINES = 8  # a hunk ends at the line that the comment is on


class GitHubActivity(Ci):
    def __init__(self, rest: Rest, repo: Repo) -> None:
        super().__init__(rest, f"/repos/{repo.owner}/{repo.name}")
        self._repo = repo

    async def issues(self, page: str | None) -> tuple[list[IssueSummary], str | None]:
        found, more = await self._rest.get_page(f"{self._path}/issues", list[IssueReply], page, **LATEST_FIRST)
        return list(map(_standing, found)), more

    async def pulls(self, page: str | None) -> tuple[list[Pull], str | None]:
        found, more = await self._rest.get_page(f"{self._path}/pulls", list[PullReply], page, **LATEST_FIRST)
        return list(map(_pull, found)), more

    async def issue(self, number: int) -> IssueSummary | None:
        reply = await self._issue(number)
        return _standing(reply) if reply else None

    async def pull(self, number: int) -> Pull | None:
        reply = await self._if_shown(f"pulls/{number}", PullReply)
        return _pull(reply) if reply else None

    async def last_pull(self, target: Target) -> Pull | None:
        head = f"{target.head_owner}:{target.branch}"
        found = await self._rest.get_all(f"{self._path}/pulls", list[PullReply], head=head, state="all")
        return max(map(_pull, found), key=lambda pull: pull.number, default=None)

    async def as_dependency(self, number: int) -> tuple[IssueSummary, tuple[IssueRef, ...]] | None:
        if (reply := await self._issue(number)) is None:
            return None
        if reply.state != "open" or reply.pull_request:
            return _standing(reply), ()
        issue = Issue("", reply.body or "", labels=reply.label_names, blocked_by=await self.blocked_by(reply))
        return _standing(reply), depends_on(issue, self._repo)

    async def blocked_by(self, issue: IssueReply) -> tuple[IssueRef, ...]:
        if issue.issue_dependencies_summary and not issue.issue_dependencies_summary.total_blocked_by:
            return ()
        try:
            path = f"{self._path}/issues/{issue.number}/dependencies/blocked_by"
            return tuple(map(self._ref, await self._rest.get_all(path, list[IssueReply])))
        except HttpError as error:
            if error.status == 404:  # an Enterprise Server that has no such links
                return ()
            raise

    async def labelled(self, label: str) -> list[IssueSummary]:
        return list(map(_standing, await self._rest.get_all(f"{self._path}/issues", list[IssueReply], labels=label)))

    async def labeller(self, number: int, label: str) -> Labelling | None:
        for each in reversed(await self._rest.get_all(f"{self._path}/issues/{number}/events", list[IssueEventReply])):
            if each.label and each.label.name.casefold() == label.casefold():
                if each.event != "labeled" or each.actor is None:
                    return None
                trusted = await Trust(self._rest, self._path).can_write(each.actor.login)
                return Labelling(each.actor.login, trusted, each.created_at)
        return None

    async def outsider_can_edit(self, number: int) -> bool:
        reply = await self._issue(number)
        return not reply or bool(reply.user and not await Trust(self._rest, self._path).is_trusted(reply))

    async def remarks(self, number: int, known: Container[str]) -> list[ReviewComment]:
        # The comments first, so that the review of each is known. GitHub shows a user their own unsent drafts.
        comments = await self._rest.get_all(f"{self._path}/pulls/{number}/comments", list[ReviewCommentReply])
        reviews = await self._rest.get_all(f"{self._path}/pulls/{number}/reviews", list[ReviewReply])
        void, trust = _void(reviews), Trust(self._rest, self._path)
        found = []
        for review in reviews:
            speaks = review.state == "CHANGES_REQUESTED" or (review.state == "COMMENTED" and _text(review.body))
            is_new = review.id not in void and (id := f"review-{review.id}") not in known
            if speaks and is_new and review.user and await trust.counts(review):
                found.append(ReviewComment(id, review.user.login, _text(review.body) or "Changes are requested."))
        by_id = {each.id: each for each in comments}
        for each in comments:
            is_new = each.pull_request_review_id not in void and (id := f"comment-{each.id}") not in known
            if is_new and each.user and await trust.counts(each):
                context = "\n".join(each.diff_hunk.splitlines()[-HUNK_LINES:])
                if (first := by_id.get(each.in_reply_to_id or 0)) and await trust.is_trusted(first):
                    context += f"\nIn reply to: {first.body}"
                line = each.line or each.original_line
                found.append(ReviewComment(id, each.user.login, _text(each.body), each.path, line, _text(context)))
        return found

    async def has_branch(self, branch: str) -> bool:
        return await self._if_shown(f"branches/{quote(branch)}", dict[str, Any]) is not None

    async def _issue(self, number: int) -> IssueReply | None:
        try:
            return await self._if_shown(f"issues/{number}", IssueReply)
        except HttpError as error:
            if error.status == 410:  # deleted
                return IssueReply(number, "", "closed", "not_planned", updated_at=LONG_AGO)
            raise

    async def _if_shown(self, path: str, kind: type[T]) -> T | None:
        try:
            return await self._rest.get(f"{self._path}/{path}", kind)
        except HttpError as error:
            if error.status == 404:
                return None
            raise

    def _ref(self, issue: IssueReply) -> IssueRef:
        home = re.search(r"/([\w-]+)/([\w.-]+)/issues/\d+$", issue.html_url or "")
        return IssueRef.of_issue(Repo(self._repo.host, home[1], home[2]) if home else self._repo, issue.number)


def _standing(reply: IssueReply) -> IssueSummary:
    pull = reply.pull_request
    done = pull.merged_at is not None if pull else reply.state_reason not in ("not_planned", "duplicate")
    return IssueSummary(
        reply.number,
        reply.updated_at,
        "open" if reply.state == "open" else "completed" if done else "dropped",
        reply.label_names,
        is_pull=pull is not None,
        digest=reply.digest,
    )


def _pull(reply: PullReply) -> Pull:
    owner, _, branch = (reply.head.label or "").partition(":")
    head, base, at = reply.head.sha, reply.base.ref, reply.closed_at or reply.updated_at
    closed = PrClosed(reply.number, reply.html_url, reply.merged_at is not None, head, base, at)
    source = f"{owner.lower()}:{branch}"
    return Pull(reply.number, reply.updated_at, source, head, base, None if reply.state == "open" else closed)


def _void(reviews: list[ReviewReply]) -> set[int]:
    """Unsent, dismissed, or a request for changes by someone who has since approved."""
    void, approved = set(), set()
    for review in reversed(reviews):
        login = review.user and review.user.login
        if review.state in ("PENDING", "DISMISSED") or (review.state == "CHANGES_REQUESTED" and login in approved):
            void.add(review.id)
        if review.state == "APPROVED":
            approved.add(login)
    return void


def _text(body: str | None) -> str:
    return clip(visible(body or "").strip(), REMARK_CHARACTERS)

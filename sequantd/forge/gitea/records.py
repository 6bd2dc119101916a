"""Translating Gitea's replies into the records that all platforms share."""

import re
from collections.abc import Collection

from sequantd.forge.forge import Pull
from sequantd.forge.gitea.replies import CommentReply, IssueReply, PostReply, PullReply
from sequantd.forge.hosted.records import AttachedFile, CommentRecord, IssueRecord, Post, PullRecord, User
from sequantd.forge.hosted.trust import BOT_SUFFIX
from sequantd.forge.tracker import IssueState
from sequantd.model.events import PrClosed
from sequantd.model.refs import IssueRef, Repo

GHOST = -1  # the id in place of a deleted account's. Other ids below 0 are the server's own, such as Actions'
# Gitea does not record why an issue was closed. Its own sets of labels have these, perhaps under a scope.
NOT_DONE = re.compile(r"(.*/)?(duplicate|invalid|won'?t ?fix)", re.I)


class Records:
    """Translates the replies of one repository. Gitea does not say who is a bot, so the settings' `bots` are."""

    def __init__(self, repo: Repo, url: str, bots: Collection[str]) -> None:
        self._repo = repo
        self._url = url
        self._bots = {name.casefold().removesuffix(BOT_SUFFIX) for name in bots}

    def author(self, reply: PostReply) -> User | None:
        """Return who wrote it. What was imported has no author here, and must not pass for the importer's."""
        if reply.original_author:
            return User(f"{reply.original_author} (imported)")
        user = reply.user
        if user is None or user.id == GHOST:
            return None
        return User(user.login, is_bot=user.id < 0 or user.login.casefold() in self._bots, id=user.id)

    def post(self, reply: PostReply) -> Post:
        files = [
            AttachedFile(self.attachment_url(asset.uuid), asset.name, asset.created_at) for asset in reply.assets or ()
        ]
        return Post(
            author=self.author(reply), body=reply.body, url=reply.html_url, updated=reply.updated_at, files=tuple(files)
        )

    def attachment_url(self, uuid: str) -> str:
        return f"{self._url}/attachments/{uuid}"

    def issue(self, reply: IssueReply) -> IssueRecord:
        repo = self._repo
        if reply.repository and "/" in reply.repository.full_name:
            repo = Repo(repo.host, *reply.repository.full_name.split("/"))
        labels = tuple(label.name for label in reply.labels or ())
        return IssueRecord(
            **vars(self.post(reply)),
            ref=IssueRef.of_issue(repo, reply.number),
            title=reply.title,
            state=_state(reply, labels),
            created=reply.created_at,
            labels=labels,
            is_pull=reply.pull_request is not None,
        )

    def comment(self, reply: CommentReply) -> CommentRecord:
        return CommentRecord(**vars(self.post(reply)), id=reply.id, created=reply.created_at)

    def pull(self, reply: PullReply) -> PullRecord:
        closed = None
        if reply.state != "open":
            closed = PrClosed(
                number=reply.number,
                url=reply.html_url,
                merged=reply.merged,
                head=reply.head.sha,
                base=reply.base.label,
                at=reply.closed_at or reply.updated_at,
            )
        pull = Pull(
            number=reply.number,
            updated=reply.updated_at,
            head_owner=_head_owner(reply),
            branch=reply.head.label,
            head=reply.head.sha,
            base=reply.base.label,
            closed=closed,
        )
        return PullRecord(**vars(self.post(reply)), pull=pull, title=reply.title)


def _head_owner(reply: PullReply) -> str:
    """Return "" if the fork was deleted."""
    if reply.head.repo is None:
        return ""
    return reply.head.repo.full_name.partition("/")[0]


def _state(reply: IssueReply, labels: tuple[str, ...]) -> IssueState:
    if reply.state == "open":
        return "open"
    if reply.pull_request:
        return "completed" if reply.pull_request.merged else "dropped"
    if any(map(NOT_DONE.fullmatch, labels)):
        return "dropped"
    return "completed"

"""A pull request's reviews and threads.

Gitea's API has no threads. It lists comments by review, and its pages show those about one line together. A reply that
a person writes there is filed under the review that opened the thread. The API can reply only with a new review.
"""

from dataclasses import dataclass, field

from sequantd.errors import HttpError
from sequantd.forge.gitea.api import GiteaApi
from sequantd.forge.gitea.replies import ReviewCommentReply, ReviewReply
from sequantd.forge.hosted.records import ReviewRecord, ReviewState, ThreadRecord
from sequantd.forge.render.markup import kind_of
from sequantd.model.refs import PullNumber

# A request for a review is listed among the reviews too, and is none.
STATES: dict[str, ReviewState] = {
    "APPROVED": "approved",
    "REQUEST_CHANGES": "changes_requested",
    "COMMENT": "commented",
    "PENDING": "pending",
}
REPLY_KIND = "reply-comment-"  # and the id of the comment that a reply of ours answers


@dataclass(frozen=True)
class Filed:
    """A comment, and the review that it is filed under."""

    comment: ReviewCommentReply
    review: ReviewReply

    @property
    def place(self) -> tuple[str, int, int]:
        return self.comment.path, self.comment.position, self.comment.original_position


@dataclass
class Conversation:
    """The comments of one thread, oldest first."""

    first: Filed
    replies: list[Filed] = field(default_factory=list)

    @property
    def comments(self) -> list[Filed]:
        return [self.first, *self.replies]

    @property
    def is_resolved(self) -> bool:
        return self.first.comment.resolver is not None


class PullReviews:
    """The reviews of one pull request."""

    def __init__(self, api: GiteaApi, number: PullNumber) -> None:
        self._api = api
        self._path = f"{api.path}/pulls/{number}/reviews"

    async def reviews(self) -> list[ReviewRecord]:
        replies = await self._replies()
        return [
            ReviewRecord(
                **vars(self._api.records.post(reply)),
                id=reply.id,
                created=reply.submitted_at,
                state=_state(reply, later=replies[index + 1 :]),
            )
            for index, reply in enumerate(replies)
        ]

    async def thread_comments(self) -> list[ThreadRecord]:
        records = [self._record(each, thread) for thread in await self._threads() for each in thread.comments]
        return sorted(records, key=lambda record: record.id)

    async def resolved_threads(self) -> set[str]:
        return {str(thread.first.comment.id) for thread in await self._threads() if thread.is_resolved}

    async def reply(self, thread: int, body: str) -> str:
        """Comment on the thread's line, with a link to the thread, and return the URL of that review."""
        if any(review.state == "PENDING" for review in await self._own_reviews()):
            raise HttpError(409, "a reply would send the review that the token's user is still writing")
        first = next((each.first for each in await self._threads() if each.first.comment.id == thread), None)
        if first is None:
            raise HttpError(404, "the thread is gone")
        comment = {
            "path": first.comment.path,
            "new_position": first.comment.position,
            "old_position": first.comment.original_position,
            "body": f"In reply to [this thread]({first.comment.html_url}):\n\n{body}",
        }
        created = await self._api.rest.write(
            "POST", self._path, {"event": "COMMENT", "comments": [comment]}, ReviewReply
        )
        return created.html_url

    async def _replies(self) -> list[ReviewReply]:
        replies = await self._api.rest.get_all(self._path, list[ReviewReply])
        return sorted((reply for reply in replies if reply.state in STATES), key=lambda reply: reply.id)

    async def _own_reviews(self) -> list[ReviewReply]:
        """An admin of the server is shown everyone's unsent reviews."""
        login = (await self._api.identity()).login
        return [review for review in await self._replies() if review.user and review.user.login == login]

    async def _threads(self) -> list[Conversation]:
        filed = []
        for review in await self._replies():
            if review.comments_count and review.state != "PENDING":
                comments = await self._api.rest.get(f"{self._path}/{review.id}/comments", list[ReviewCommentReply])
                filed += [Filed(comment, review) for comment in comments]
        return _as_threads(filed)

    def _record(self, filed: Filed, thread: Conversation) -> ThreadRecord:
        """A reply does not belong to the review that it is filed under, and stands if that is dismissed."""
        first = thread.first
        opener = next(each for each in thread.comments if each.review.id == filed.review.id)
        return ThreadRecord(
            **vars(self._api.records.comment(filed.comment)),
            thread=first.comment.id,
            review=filed.review.id if filed is opener else None,
            path=first.comment.path,
            line=first.comment.position or first.comment.original_position or None,
            on_old_side=not first.comment.position,
            outdated=first.review.stale,
            diff_hunk=first.comment.diff_hunk,
        )


def _state(review: ReviewReply, later: list[ReviewReply]) -> ReviewState:
    """Gitea marks a request for changes as dismissed when its author asks for more changes. Both still stand."""
    state = STATES[review.state]
    if not review.dismissed:
        return state
    verdicts = [each for each in later if each.user == review.user and each.state in ("APPROVED", "REQUEST_CHANGES")]
    last = verdicts[-1] if verdicts else review
    if state == "changes_requested" and last.state == "REQUEST_CHANGES" and not last.dismissed:
        return state
    return "dismissed"


def _as_threads(comments: list[Filed]) -> list[Conversation]:
    threads: list[Conversation] = []
    for filed in sorted(comments, key=lambda filed: filed.comment.id):
        thread = next((thread for thread in reversed(threads) if _continues(thread, filed)), None)
        if thread:
            thread.replies.append(filed)
        else:
            threads.append(Conversation(filed))
    return threads


def _continues(thread: Conversation, filed: Filed) -> bool:
    """Return whether a comment belongs to an earlier thread."""
    kind = kind_of(filed.comment.body) or ""
    if kind.startswith(REPLY_KIND):
        return any(kind == f"{REPLY_KIND}{each.comment.id}" for each in thread.comments)
    same_line = [each for each in thread.comments if each.place == filed.place]
    if any(each.review.id == filed.review.id for each in same_line):
        return True
    # A new review's comment on the same code goes on with an open thread, but does not reopen a resolved one.
    return not thread.is_resolved and any(each.comment.diff_hunk == filed.comment.diff_hunk for each in same_line)

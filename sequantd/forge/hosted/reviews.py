"""Reading the reviews of a pull request: what they ask for, and the threads in which they do.

A trusted person's comment counts, and endorses what was said before it in its thread. A trusted bot's counts only if
it opens a thread, so that a reply of ours never leads to another.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Container
from functools import partial

from sequantd.forge.forge import Reviews
from sequantd.forge.hosted.offload import Offload
from sequantd.forge.hosted.records import ReviewRecord, ThreadRecord
from sequantd.forge.hosted.trust import Trust
from sequantd.forge.render.markup import kind_of
from sequantd.markdown.comment_commands import parse_command
from sequantd.markdown.sanitize import without_hidden_text
from sequantd.model.review_comments import ReviewComment, Speaker, Thread, ThreadComment
from sequantd.text import clip

COMMENT_CHARACTERS = 8000
MAX_EARLIER_COMMENTS = 20  # of a thread. Its first is always among them
EARLIER_CHARACTERS = 24_000  # of those together
CONTEXT_LINES = 7  # of the diff, before the first line that a thread is about
MAX_HUNK_LINES = 100
EDITED_SINCE = "[left out, since it was edited after the reply to it]"


class ReviewReader:
    """Reads one pull request's reviews, once."""

    def __init__(self, trust: Trust, offload: Offload, resolved_threads: Callable[[], Awaitable[set[str]]]) -> None:
        """`resolved_threads` is called only if a thread has something new."""
        self._trust = trust
        self._offload = offload
        self._resolved_threads = resolved_threads
        self._reviews: dict[int | None, ReviewRecord] = {}
        self._withdrawn: set[int] = set()

    async def read(self, reviews: list[ReviewRecord], comments: list[ThreadRecord], known: Container[str]) -> Reviews:
        """Return the new reviews, and then the threads that have a new comment. Both lists have the oldest first."""
        self._reviews = {review.id: review for review in reviews}
        self._withdrawn = _withdrawn_reviews(reviews)
        sent = [comment for comment in comments if not self._is_unsent(comment)]

        found = [*await self._new_reviews(reviews, known), *await self._new_threads(sent, known)]
        return Reviews(found, await self._has_review_by_person(reviews, sent))

    # Whole reviews

    async def _new_reviews(self, reviews: list[ReviewRecord], known: Container[str]) -> list[ReviewComment]:
        found = []
        for review in reviews:
            id = f"review-{review.id}"
            if review.author is None or review.id in self._withdrawn or id in known or kind_of(review.body):
                continue
            if not await self._offload(partial(_may_ask_for_something, review)):
                continue
            by_bot = self._trust.trusts_bot(review.author)
            if by_bot or await self._trust.is_trusted(review):
                text = await self._offload(partial(_text, review.body))
                if text or review.state == "changes_requested":
                    found.append(
                        ReviewComment(id, review.author.login, text or "Changes are requested.", by_bot=by_bot)
                    )
        return found

    async def _has_review_by_person(self, reviews: list[ReviewRecord], comments: list[ThreadRecord]) -> bool:
        """Each reply of ours may be wrapped in an empty review, which is none."""
        for review in reviews:
            says_something = review.state in ("approved", "changes_requested", "dismissed") or bool(review.body)
            if review.state != "pending" and says_something and await self._trust.is_by_trusted_person(review):
                return True
        for comment in comments:
            if await self._speaker(comment) == "trusted":
                return True
        return False

    # Threads

    async def _new_threads(self, comments: list[ThreadRecord], known: Container[str]) -> list[ReviewComment]:
        threads = defaultdict(list)
        for comment in comments:
            threads[comment.thread].append(comment)

        with_news = {}
        for id, thread in threads.items():
            counted = await self._up_to_last_that_counts(thread)
            # A later comment may have been passed on before its review was withdrawn, and this one with it.
            if counted and not any(f"comment-{each.id}" in known for each in thread[len(counted) - 1 :]):
                with_news[id] = counted
        if not with_news:
            return []
        resolved = await self._resolved_threads()
        return [
            await self._as_review_comment(thread)
            for id, thread in with_news.items()
            if not {str(id), str(thread[0].id)} & resolved
        ]

    async def _up_to_last_that_counts(self, thread: list[ThreadRecord]) -> list[ThreadRecord]:
        for index, comment in reversed(list(enumerate(thread))):
            if comment.review in self._withdrawn:
                continue
            speaker = await self._speaker(comment)
            opens_thread = comment.thread == comment.id
            if speaker == "trusted" or (speaker == "bot" and opens_thread and self._is_by_trusted_bot(comment)):
                return thread[: index + 1]
        return []

    async def _as_review_comment(self, thread: list[ThreadRecord]) -> ReviewComment:
        first = thread[0]
        last = thread[-1]
        assert last.author
        earlier = thread[:-1]
        if len(earlier) > MAX_EARLIER_COMMENTS:
            earlier = [first, *earlier[1 - MAX_EARLIER_COMMENTS :]]
        limit = min(COMMENT_CHARACTERS, EARLIER_CHARACTERS // max(len(earlier), 1))
        return ReviewComment(
            id=f"comment-{last.id}",
            author=last.author.login,
            body=await self._offload(partial(_text, last.body)),
            path=first.path or None,
            line=first.line,
            context=await self._offload(partial(_text, _diff_lines(first))),
            thread=Thread(
                id=str(first.id),
                first_line=first.first_line,
                on_old_side=first.on_old_side,
                outdated=first.outdated,
                earlier=tuple([await self._endorsed(comment, last, limit) for comment in earlier]),
            ),
            by_bot=last.author.is_bot,
        )

    async def _endorsed(self, comment: ThreadRecord, reply: ThreadRecord, limit: int) -> ThreadComment:
        """Return an earlier comment as the trusted person who replied to it saw it."""
        author = comment.author.login if comment.author else "ghost"
        speaker = await self._speaker(comment)
        is_trusted = speaker == "trusted" or self._is_by_trusted_bot(comment) or await self._trust.is_ours(comment)
        if not is_trusted and comment.updated > reply.created:
            return ThreadComment(author, speaker, EDITED_SINCE)
        return ThreadComment(author, speaker, await self._offload(partial(_text, comment.body, limit)))

    async def _speaker(self, comment: ThreadRecord) -> Speaker:
        """A signature marks a daemon's reply, whoever runs that daemon, so two of them never answer each other."""
        if await self._trust.is_trusted(comment):
            return "daemon" if kind_of(comment.body) else "trusted"
        if comment.author and comment.author.is_bot:
            return "bot"
        return "outsider"

    def _is_by_trusted_bot(self, comment: ThreadRecord) -> bool:
        """Copilot's reviews have another login than their comments, and the settings may name either."""
        review = self._reviews.get(comment.review)
        if kind_of(comment.body):
            return False
        return self._trust.trusts_bot(comment.author) or (review is not None and self._trust.trusts_bot(review.author))

    def _is_unsent(self, comment: ThreadRecord) -> bool:
        review = self._reviews.get(comment.review)
        return review is not None and review.state == "pending"


def _may_ask_for_something(review: ReviewRecord) -> bool:
    if review.state == "commented":
        return bool(review.body)
    if review.state == "approved":
        command = parse_command(review.body)
        return command is not None and command.name == "request"
    return review.state == "changes_requested"


def _withdrawn_reviews(reviews: list[ReviewRecord]) -> set[int]:
    """Return the ids of the reviews that are unsent, dismissed, or superseded by their author's approval."""
    withdrawn = set()
    approved_later = set()
    for review in reversed(reviews):
        is_superseded = review.state == "changes_requested" and review.author in approved_later
        if review.state in ("pending", "dismissed") or is_superseded:
            withdrawn.add(review.id)
        elif review.state == "approved":
            approved_later.add(review.author)
    return withdrawn


def _diff_lines(comment: ThreadRecord) -> str:
    """Return the lines of the diff that a comment is about, and a few before them. Its hunk ends at the last."""
    wanted = CONTEXT_LINES + 1
    if comment.first_line and comment.line:
        wanted += max(comment.line - comment.first_line, 0)
    other_side = "+" if comment.on_old_side else "-"
    kept = []
    for line in reversed(comment.diff_hunk.splitlines()[-MAX_HUNK_LINES:]):
        if wanted == 0:
            break
        kept.append(line)
        if not line.startswith(other_side):
            wanted -= 1
    return "\n".join(reversed(kept))


def _text(body: str, limit: int = COMMENT_CHARACTERS) -> str:
    return clip(without_hidden_text(body).strip(), limit)

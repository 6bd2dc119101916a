"""Reading the reviews of a pull request."""

from collections.abc import Container
from functools import partial

from sequantd.forge.github.offload import Offload
from sequantd.forge.github.replies import ReviewCommentReply, ReviewReply
from sequantd.forge.github.rest import Rest
from sequantd.forge.github.trust import Trust
from sequantd.markdown.sanitize import without_hidden_text
from sequantd.model.refs import PullNumber
from sequantd.model.results import ReviewComment
from sequantd.text import clip

COMMENT_CHARACTERS = 8000
HUNK_LINES = 8  # a hunk ends at the line that the comment is on


async def read_review_comments(
    rest: Rest, repo_path: str, number: PullNumber, known: Container[str], offload: Offload
) -> list[ReviewComment]:
    """Return trusted people's new reviews, and then their new comments on files."""
    # The comments are read first, so that the review of each is known. GitHub shows a user their own unsent drafts.
    comments = await rest.get_all(f"{repo_path}/pulls/{number}/comments", list[ReviewCommentReply])
    reviews = await rest.get_all(f"{repo_path}/pulls/{number}/reviews", list[ReviewReply])
    ignored = _ignored_reviews(reviews)
    trust = Trust(rest, repo_path)
    found = []

    for review in reviews:
        id = f"review-{review.id}"
        if review.id in ignored or id in known or not _may_ask_for_something(review):
            continue
        if review.user and await trust.is_by_trusted_person(review):
            text = await offload(partial(_text, review.body))
            if text or review.state == "CHANGES_REQUESTED":
                found.append(ReviewComment(id, review.user.login, text or "Changes are requested."))

    by_id: dict[int | None, ReviewCommentReply] = {comment.id: comment for comment in comments}
    for comment in comments:
        id = f"comment-{comment.id}"
        if comment.pull_request_review_id in ignored or id in known:
            continue
        if comment.user and await trust.is_by_trusted_person(comment):
            context = await _context(comment, by_id.get(comment.in_reply_to_id), trust)
            found.append(
                ReviewComment(
                    id=id,
                    author=comment.user.login,
                    body=await offload(partial(_text, comment.body)),
                    path=comment.path,
                    line=comment.line or comment.original_line,
                    context=await offload(partial(_text, context)),
                )
            )
    return found


def _may_ask_for_something(review: ReviewReply) -> bool:
    if review.state == "COMMENTED":
        return bool(review.body)
    return review.state == "CHANGES_REQUESTED"


def _ignored_reviews(reviews: list[ReviewReply]) -> set[int]:
    """Return the ids of the reviews that are unsent, dismissed, or superseded by their author's approval."""
    ignored = set()
    approved_later = set()
    for review in reversed(reviews):
        if review.state in ("PENDING", "DISMISSED") or (
            review.state == "CHANGES_REQUESTED" and review.user in approved_later
        ):
            ignored.add(review.id)
        elif review.state == "APPROVED":
            approved_later.add(review.user)
    return ignored


async def _context(comment: ReviewCommentReply, replied_to: ReviewCommentReply | None, trust: Trust) -> str:
    """Return the lines that a comment is about, and the comment that it replies to."""
    context = "\n".join(comment.diff_hunk.splitlines()[-HUNK_LINES:])
    if replied_to and await trust.is_trusted(replied_to):
        context += f"\nIn reply to: {replied_to.body}"
    return context


def _text(body: str | None) -> str:
    return clip(without_hidden_text(body or "").strip(), COMMENT_CHARACTERS)

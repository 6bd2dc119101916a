"""The daemon's replies: to reviews, to requests in comments, and to commands that it does not carry out."""

from collections.abc import Sequence
from dataclasses import dataclass

from sequantd.forge.render.markup import block, code, document, line, signature
from sequantd.forge.render.review_sections import SUMMARY_CHARACTERS
from sequantd.model.events import CommandReceived
from sequantd.model.review_comments import ReviewComment
from sequantd.workflow.state import State

QUOTE_CHARACTERS = 200
NO_ANSWER = "The agent was given this comment, and did not answer it."


@dataclass(frozen=True)
class Reply:
    """A comment, and the kind by which it is found again."""

    kind: str
    body: str


def threads_to_reply_in(state: State) -> list[ReviewComment]:
    """Return the last comment of each thread that is due a reply."""
    last = {comment.thread.id: comment for comment in state.feedback.comments_to_reply_to if comment.thread}
    return list(last.values())


def thread_reply(state: State, comment: ReviewComment) -> Reply:
    """Return loop's answer in one thread. If it gave none for that thread, its general answer has to do."""
    answers = _own_answers(state, comment) or state.feedback.answers or (NO_ANSWER,)
    return _reply(state, f"reply-{comment.id}", "", answers)


def review_reply(state: State, unreachable: Sequence[ReviewComment]) -> Reply | None:
    """Return the reply in the pull request's conversation, if there is anything that no thread has been told.

    It answers the reviews' own texts, and the threads that took no reply.
    """
    feedback = state.feedback
    comments = [comment for comment in feedback.comments_to_reply_to if comment.thread is None]
    general_answer_was_used = any(not _own_answers(state, comment) for comment in threads_to_reply_in(state))
    if not (comments or unreachable) and (general_answer_was_used or not feedback.answers):
        return None
    answers = [*feedback.answers, *(answer for comment in unreachable for answer in _own_answers(state, comment))]
    if not answers:
        answers = ["Each thread has its answer."]
    quotes = [f"> {line(each.heading)}: {line(each.body, QUOTE_CHARACTERS)}" for each in (*comments, *unreachable)]
    return _reply(state, f"reply-{feedback.comments_to_reply_to[-1].id}", "\n\n".join(quotes), answers)


def request_reply(state: State) -> Reply:
    """Return loop's answer to the oldest requests in comments that have none yet."""
    answer = state.inbox.answers_to_post[0]
    quotes = [f"> {line(each.commenter)}: {line(each.text, QUOTE_CHARACTERS)}" for each in answer.requests]
    return _reply(state, f"answer-{answer.requests[-1].id}", "\n\n".join(quotes), [answer.text])


def command_reply(received: CommandReceived) -> Reply:
    """Return the note for the author of a command."""
    kind = f"command-{received.comment.id}"
    start = f"{line(received.comment.author)}:"
    if received.outcome == "refused":
        start += " nothing was done, since"
    return Reply(kind, document([f"{start} {line(received.note)}"], signature(kind)))


def _own_answers(state: State, comment: ReviewComment) -> list[str]:
    assert comment.thread
    answers = state.feedback.thread_answers
    return [each.text for each in answers if each.thread.split()[-1:] == [comment.thread.id] and each.text.strip()]


def _reply(state: State, kind: str, quotes: str, answers: Sequence[str]) -> Reply:
    footer = f"<sub>Written by an AI agent. The branch is at {code(state.tip.head[:12])}"
    if state.current_review:
        footer += f", where qa says {code(state.current_review.verdict)}"
    parts = [quotes, *(block(answer, SUMMARY_CHARACTERS) for answer in answers), f"{footer}.</sub>"]
    return Reply(kind, document(parts, signature(kind)))

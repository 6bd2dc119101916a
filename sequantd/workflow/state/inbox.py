"""The user's messages to the agent. `messages.py` says who gets them."""

from typing import Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.reports import ChangeReport, Finding
from sequantd.model.value import Value
from sequantd.workflow.state.run import CarryOver


def is_request(message: ev.PromptSent) -> bool:
    """Return whether a message asks for a change in a comment, and so gets its answer there."""
    return message.kind == "change" and bool(message.commenter)


class Answer(Value):
    """What an agent has said to the requests that people made in comments."""

    requests: tuple[ev.PromptSent, ...]
    text: str


class Inbox(Value):
    """The messages, oldest first."""

    unread: tuple[ev.PromptSent, ...] = ()
    standing: tuple[ev.PromptSent, ...] = ()  # directives and changes that were read, and that later agents are shown
    unanswered: tuple[ev.PromptSent, ...] = ()  # queries that the agent at work has read
    requests_to_answer: tuple[ev.PromptSent, ...] = ()  # from comments, which a writing phase has read
    answers_to_post: tuple[Answer, ...] = ()

    def kind_of(self, finding: Finding) -> ev.PromptKind | None:
        """Return the kind of the message that a finding passes on, or None if it is any other finding."""
        for message in (*self.unread, *self.standing):
            if message.kind != "query" and message.as_finding() == finding:
                return message.kind
        return None

    def holds_message(self, findings: tuple[Finding, ...]) -> bool:
        return any(self.kind_of(finding) for finding in findings)

    def are_all_directives(self, findings: tuple[Finding, ...]) -> bool:
        return bool(findings) and all(self.kind_of(finding) == "directive" for finding in findings)

    def requests_from_comments(self, findings: tuple[Finding, ...]) -> tuple[ev.PromptSent, ...]:
        """Return the changes that were asked for in comments, and that these findings pass on."""
        requests = filter(is_request, (*self.unread, *self.standing))
        return tuple(each for each in requests if each.as_finding() in findings)

    def in_new_run(self, carried: CarryOver) -> "Inbox":
        if "messages" in carried.dropped:
            return Inbox(unread=self.unread)
        return self

    def apply(self, event: ev.Event) -> Self:
        match event:
            case ev.PromptSent():
                return replace(self, unread=(*self.unread, event))
            case ev.PhaseStarted():
                return self._read(event.message_ids)
            case ev.PromptDelivered():
                return self._read((event.id,))
            case ev.PromptAnswered():
                return replace(self, unanswered=tuple(each for each in self.unanswered if each.id != event.id))
            case ev.PhaseCompleted(change=ChangeReport() as report):
                return replace(self._with_answer(report), unanswered=())
            case ev.PhaseCompleted():
                return replace(self, unanswered=())
            case ev.CommentPosted(kind="answer") | ev.CommentFailed(kind="answer"):
                return replace(self, answers_to_post=self.answers_to_post[1:])
            case ev.RunCompleted():
                # No agent is left to answer a query.
                unread = tuple(each for each in self.unread if each.kind != "query")
                return replace(self, unread=unread, unanswered=())
        return self

    def _with_answer(self, report: ChangeReport) -> Self:
        if not self.requests_to_answer:
            return self
        answer = Answer(self.requests_to_answer, report.reply.strip() or report.summary)
        return replace(self, requests_to_answer=(), answers_to_post=(*self.answers_to_post, answer))

    def _read(self, ids: tuple[str, ...]) -> Self:
        read = [each for each in self.unread if each.id in ids]
        queries = [each for each in read if each.kind == "query"]
        others = [each for each in read if each.kind != "query"]
        return replace(
            self,
            unread=tuple(each for each in self.unread if each.id not in ids),
            standing=(*self.standing, *others),
            unanswered=(*self.unanswered, *queries),
            requests_to_answer=(*self.requests_to_answer, *filter(is_request, read)),
        )

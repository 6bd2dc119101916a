"""What CI and people have done since the work was published. `reactions.py` says what follows from it."""

from datetime import datetime
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.options import Reaction
from sequantd.model.phases import LOOP
from sequantd.model.reports import ChangeReport, ThreadReply
from sequantd.model.review_comments import ReviewComment
from sequantd.model.value import Value
from sequantd.workflow.state.implementation import PendingChange
from sequantd.workflow.state.run import CarryOver

if TYPE_CHECKING:
    from sequantd.workflow.state import State


class Feedback(Value):
    """News from the forge, and how much of it has been dealt with."""

    ci: ev.CiReported | None = None
    ci_to_fix: str | None = None  # the commit whose CI failures were assigned to loop

    # Review comments are dealt with oldest first, so three counts say where each stands.
    review_comments: tuple[ReviewComment, ...] = ()
    assigned_count: int = 0  # to loop
    answered_count: int = 0  # by loop
    replied_count: int = 0  # to on the pull request
    answers: tuple[str, ...] = ()  # loop's, for the next reply
    thread_answers: tuple[ThreadReply, ...] = ()  # the same, for each thread
    bot_rounds: int = 0  # the runs in a row that only bots' comments have opened
    reviews_read_at: datetime | None = None  # when the pull request had last been updated then

    last_outside_push: str | None = None  # someone else's commit on the branch
    last_base_move: str | None = None  # the base's commit
    noticed: tuple[Reaction, ...] = ()  # the kinds of news since this run opened
    reactions_run: tuple[Reaction, ...] = ()  # since a person last opened a run

    from_intake: bool = False  # an intake or a comment has queued the issue
    withdrawn: str = ""  # why the issue is no longer wanted

    @property
    def open_comments(self) -> tuple[ReviewComment, ...]:
        """The review comments that loop has been assigned, and has not answered."""
        return self.review_comments[self.answered_count : self.assigned_count]

    @property
    def new_comments(self) -> tuple[ReviewComment, ...]:
        """The review comments that no run has been opened for."""
        return self.review_comments[self.assigned_count :]

    @property
    def comments_to_reply_to(self) -> tuple[ReviewComment, ...]:
        """The review comments that loop has answered, and whose replies are not posted yet."""
        return self.review_comments[self.replied_count : self.answered_count]

    @property
    def replies_are_due(self) -> bool:
        return self.answered_count > self.replied_count

    def in_new_run(self, event: ev.RunEnqueued, carried: CarryOver, before: "State") -> "Feedback":
        queued_by_comment = event.cause == "enqueue" and bool(event.commenter)
        from_intake = self.from_intake or bool(event.relations.label) or queued_by_comment
        if before.publication.closed:
            return Feedback(from_intake=from_intake)

        after = replace(self, from_intake=from_intake, noticed=(), reactions_run=(), withdrawn="")
        total = len(self.review_comments)
        if "open_feedback" in carried.dropped:
            after = replace(after, ci_to_fix=None, assigned_count=total, answered_count=total)._replied()
        if "ci" in event.reactions and self.ci:
            after = replace(after, ci_to_fix=self.ci.commit)
        if "reviews" in event.reactions:
            after = replace(after, assigned_count=total, bot_rounds=self._bot_rounds_with_this_one())
        elif not carried.keeps_reaction_counts:
            after = replace(after, bot_rounds=0)  # a person has opened this run
        if carried.keeps_reaction_counts:
            after = replace(after, reactions_run=(*self.reactions_run, *event.reactions))
        return after

    def apply(self, event: ev.Event, before: "State") -> Self:
        pending = before.implementation.pending
        match event:
            case ev.CiReported():
                return replace(self._noticing("ci"), ci=event)
            case ev.PushNoticed():
                return replace(self._noticing("pushes"), last_outside_push=event.commit)
            case ev.BaseMoved() if event.conflicts:
                return replace(self._noticing("conflicts"), last_base_move=event.commit)
            case ev.BaseMoved():
                return replace(self._noticing("restacks"), last_base_move=event.commit)
            case ev.PrOrphaned():
                return self._noticing("restacks")
            case ev.ParentMerged() if not before.live:
                return self._noticing("restacks")
            case ev.IssueWithdrawn():
                return replace(self, withdrawn=event.why)
            case ev.PrSeen() if event.reviewed is not None:  # or else they are read once more, to find that out
                return replace(self, reviews_read_at=event.updated)
            case ev.ReviewReceived():
                return replace(self, review_comments=(*self.review_comments, *event.comments))
            case ev.ThreadsResolved():
                still_open = [each for each in self.new_comments if not each.is_in(event.threads)]
                return replace(self, review_comments=(*self.review_comments[: self.assigned_count], *still_open))
            case ev.PhaseCompleted(change=ChangeReport() as report) if event.phase == LOOP and pending:
                return self._with_answer(pending, report)
            case ev.CommentPosted(kind="reply") | ev.CommentFailed(kind="reply"):
                return self._replied()
        return self

    def _replied(self) -> Self:
        return replace(self, replied_count=self.answered_count, answers=(), thread_answers=())

    def _bot_rounds_with_this_one(self) -> int:
        if all(comment.by_bot for comment in self.new_comments):
            return self.bot_rounds + 1
        return 0

    def _noticing(self, reaction: Reaction) -> Self:
        if reaction in self.noticed:
            return self
        return replace(self, noticed=(*self.noticed, reaction))

    def _with_answer(self, pending: PendingChange, report: ChangeReport) -> Self:
        """loop may have been started for something else, or before the newest comments came."""
        after = self
        answer = report.reply.strip()
        if self.open_comments and self.open_comments[-1].as_finding() in pending.findings:
            after = replace(after, answered_count=self.assigned_count)
            if not (answer or report.thread_replies):
                answer = report.summary
        if not after.replies_are_due:
            return after
        if answer:
            after = replace(after, answers=(*self.answers, answer))
        return replace(after, thread_answers=(*self.thread_answers, *report.thread_replies))

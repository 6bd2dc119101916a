"""What CI and people have done since the work was published. `reactions.py` says what follows from it."""

from datetime import datetime
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.options import Reaction
from sequantd.model.phases import LOOP
from sequantd.model.reports import ChangeReport
from sequantd.model.results import ReviewComment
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
    reviews_read_at: datetime | None = None  # when the pull request had last been updated then

    last_outside_push: str | None = None  # someone else's commit on the branch
    last_base_move: str | None = None  # the base's commit
    noticed: tuple[Reaction, ...] = ()  # the kinds of news since this run opened
    reactions_run: tuple[Reaction, ...] = ()  # since a person last opened a run

    from_intake: bool = False  # an intake has queued the issue
    withdrawn: str = ""  # why the issue is no longer wanted

    @property
    def open_comments(self) -> tuple[ReviewComment, ...]:
        """The review comments that loop has been assigned, and has not answered."""
        return self.review_comments[self.answered_count : self.assigned_count]

    def in_new_run(self, event: ev.RunEnqueued, carried: CarryOver, before: "State") -> "Feedback":
        from_intake = self.from_intake or bool(event.relations.label)
        if before.publication.closed:
            return Feedback(from_intake=from_intake)

        after = replace(self, from_intake=from_intake, noticed=(), reactions_run=(), withdrawn="")
        total = len(self.review_comments)
        if "open_feedback" in carried.dropped:
            after = replace(
                after, ci_to_fix=None, assigned_count=total, answered_count=total, replied_count=total, answers=()
            )
        if "ci" in event.reactions and self.ci:
            after = replace(after, ci_to_fix=self.ci.commit)
        if "reviews" in event.reactions:
            after = replace(after, assigned_count=total)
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
            case ev.PrSeen():
                return replace(self, reviews_read_at=event.updated)
            case ev.ReviewReceived():
                return replace(self, review_comments=(*self.review_comments, *event.comments))
            case ev.PhaseCompleted(change=ChangeReport() as report) if event.phase == LOOP and pending:
                return self._with_answer(pending, report)
            case ev.CommentPosted(kind="reply") | ev.CommentFailed(kind="reply"):
                return replace(self, replied_count=self.answered_count, answers=())
        return self

    def _noticing(self, reaction: Reaction) -> Self:
        if reaction in self.noticed:
            return self
        return replace(self, noticed=(*self.noticed, reaction))

    def _with_answer(self, pending: PendingChange, report: ChangeReport) -> Self:
        """loop may have been started for something else, or before the newest comments came."""
        after = self
        if self.open_comments and self.open_comments[-1].as_finding() in pending.findings:
            after = replace(after, answered_count=self.assigned_count)
        if after.answered_count > after.replied_count:
            after = replace(after, answers=(*self.answers, report.summary))
        return after

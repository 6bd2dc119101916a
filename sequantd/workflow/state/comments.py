"""The comments that the daemon has still to post."""

from typing import Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.value import Value


class Comments(Value):
    """Which comments are due. Each kind is one comment, which is edited when there is more to say."""

    due: tuple[ev.CommentKind, ...] = ()
    failed: tuple[ev.CommentKind, ...] = ()  # the forge did not take them
    failed_on_issue: tuple[ev.CommentKind, ...] = ()  # they may be there all the same, if only the answer was lost
    delayed: tuple[ev.CommentKind, ...] = ()  # a poll is to post them, usually since they met an outage
    late_failures: int = 0  # of a poll's tries, since a comment was last posted
    stop_posted: bool = False  # there is a comment about a run that stopped, which later runs keep current
    stop_is_on_issue: bool = False  # the last one is there, and not on the pull request
    ending_reported: bool = False  # this run has posted that comment, or tried to

    def in_new_run(self) -> Self:
        # The new run reports its own ending.
        return replace(self, ending_reported=False, delayed=_except(self.delayed, "stopped"), late_failures=0)

    def apply(self, event: ev.Event) -> Self:
        return self._apply_due(event)._apply_delayed(event)._apply_place(event)

    def _apply_place(self, event: ev.Event) -> Self:
        match event:
            case ev.CommentFailed(kind="verdict" | "gate", on_pull=False):
                return replace(self, failed_on_issue=(*_except(self.failed_on_issue, event.kind), event.kind))
            case ev.CommentPosted():
                return replace(self, failed_on_issue=_except(self.failed_on_issue, event.kind))
        return self

    def _apply_delayed(self, event: ev.Event) -> Self:
        match event:
            case ev.CommentPosted():
                return replace(self, delayed=_except(self.delayed, event.kind), late_failures=0)
            case ev.CommentFailed(will_retry=False):
                return replace(self, delayed=_except(self.delayed, event.kind))
            case ev.CommentFailed(late=True):
                return replace(self, late_failures=self.late_failures + 1)
            case ev.CommentFailed():
                return replace(self, delayed=(*_except(self.delayed, event.kind), event.kind))
            case ev.CancelRequested() if event.rejects and self.stop_posted:
                # The comment still asks for approval, and no actor runs to correct it.
                return replace(self, delayed=(*_except(self.delayed, "stopped"), "stopped"))
        return self

    def _apply_due(self, event: ev.Event) -> Self:
        match event:
            case ev.CommentPosted(kind="stopped", late=True):
                # Another run may have opened, whose ending is still to come.
                return replace(self, stop_posted=True, stop_is_on_issue=not event.on_pull)
            case ev.CommentFailed(late=True):
                return self
            case ev.PhaseCompleted() if event.spec and not event.spec.questions:
                return replace(self, due=(*self.due, "plan"))
            case ev.QaVerdict():
                return replace(self, due=(*self.due, "verdict"))
            case ev.GateClosed() if event.passes:
                return replace(self, due=(*self.due, "gate"))
            case ev.PrEvent():
                # The forge answers again, so the comments that failed get one more try.
                return replace(self, due=(*self.due, *self.failed))
            case ev.CommentPosted(kind="stopped"):
                return replace(self, stop_posted=True, stop_is_on_issue=not event.on_pull, ending_reported=True)
            case ev.CommentFailed(kind="stopped"):
                return replace(self, ending_reported=True)
            case ev.CommentPosted(kind="plan" | "verdict" | "gate"):
                return self._without(event.kind)
            case ev.CommentFailed(kind="plan" | "verdict" | "gate"):
                after = self._without(event.kind)
                return replace(after, failed=(*after.failed, event.kind))
        return self

    def _without(self, kind: ev.CommentKind) -> Self:
        return replace(self, due=_except(self.due, kind), failed=_except(self.failed, kind))


def _except(kinds: tuple[ev.CommentKind, ...], kind: ev.CommentKind) -> tuple[ev.CommentKind, ...]:
    return tuple(each for each in kinds if each != kind)

"""The comments that the daemon has still to post on the issue."""

from typing import Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.value import Value


class Comments(Value):
    """Which comments are due. Each kind is one comment, which is edited when there is more to say."""

    due: tuple[ev.CommentKind, ...] = ()
    failed: tuple[ev.CommentKind, ...] = ()  # the forge did not take them
    stop_posted: bool = False  # the issue has a comment about a run that stopped, which later runs keep current
    ending_reported: bool = False  # this run has posted that comment, or tried to

    def in_new_run(self) -> Self:
        return replace(self, ending_reported=False)

    def apply(self, event: ev.Event) -> Self:
        match event:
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
                return replace(self, stop_posted=True, ending_reported=True)
            case ev.CommentFailed(kind="stopped"):
                return replace(self, ending_reported=True)
            case ev.CommentPosted(kind="plan" | "verdict" | "gate"):
                return self._without(event.kind)
            case ev.CommentFailed(kind="plan" | "verdict" | "gate"):
                after = self._without(event.kind)
                return replace(after, failed=(*after.failed, event.kind))
        return self

    def _without(self, kind: ev.CommentKind) -> Self:
        return replace(
            self,
            due=tuple(each for each in self.due if each != kind),
            failed=tuple(each for each in self.failed if each != kind),
        )

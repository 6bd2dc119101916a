"""Opening the runs that news calls for."""

from collections import Counter
from datetime import datetime

from sequantd.admission.pipeline import Admission
from sequantd.forge.forge import Pull
from sequantd.forge.tracker import IssueSummary
from sequantd.model.options import Flags, Reaction
from sequantd.polling.intake import TRY_AGAIN
from sequantd.polling.poll import Poll
from sequantd.workflow.state import State
from sequantd.workflow.watch import Watch


class Reactor:
    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._read: dict[str, tuple[int, datetime]] = {}  # by ref, the run and the issue's time that had no answer
        self._failed: dict[str, tuple[Watch, datetime, list[str]]] = {}

    async def react(self, poll: Poll, watch: Watch, issue: IssueSummary | None, pull: Pull | None) -> None:
        if (failed := self._failed.get(watch.ref)) and failed[0] == watch and poll.began < failed[1]:
            for fault in failed[2]:
                poll.fault(fault)
            return
        self._failed.pop(watch.ref, None)
        before = len(poll.faults)
        with poll.isolate_errors(f"no run could be opened for {watch.ref}"):
            answer: tuple[Reaction, ...] = ("answers",) if issue and await self._is_answered(poll, watch, issue) else ()
            if not (answer or watch.pending_reactions) or await self._open(
                poll, watch, (*watch.pending_reactions, *answer), pull
            ):
                return
        self._failed[watch.ref] = (watch, poll.began + TRY_AGAIN, poll.faults[before:])

    async def _is_answered(self, poll: Poll, watch: Watch, issue: IssueSummary) -> bool:
        """By any comment that the run has not seen, since one made while it worked may already hold the answer."""
        if "answers" not in watch.enabled_reactions or self._read.get(watch.ref) == (watch.run, issue.updated):
            return False
        comments = (await poll.tracker.read_issue(issue.ref)).comments
        state, mask = poll.runtime.log.state(watch.ref), poll.runtime.log.secrets.mask
        seen = Counter(comment.body for comment in (state.run.issue.comments if state else ()))
        if Counter(mask(comment.body, watch.ref) for comment in comments) - seen:
            return True
        if poll.is_final(issue.updated):
            self._read[watch.ref] = (watch.run, issue.updated)
        return False

    async def _open(self, poll: Poll, watch: Watch, kinds: tuple[Reaction, ...], pull: Pull | None) -> bool:
        """False if the settings have since turned all of those off."""
        flags = _following(poll.runtime.log.known(watch.ref), pull)
        return await self._admission.open_reaction(watch.ref, kinds, flags, lambda: poll.now_of(watch) == watch)


def _following(state: State, pull: Pull | None) -> Flags:
    """A person who has pointed the pull request at another branch is not to have that undone."""
    moved = (
        pull and not (state.base.parent or state.publication.stacked_on) and state.base.branch not in (None, pull.base)
    )
    return Flags(base=pull.base) if pull and moved else Flags()

"""Opening the runs that react to news."""

from dataclasses import dataclass

from sequantd.admission.pipeline import Admission
from sequantd.forge.forge import Pull
from sequantd.forge.tracker import IssueSummary
from sequantd.model.delay import Delay
from sequantd.model.options import Flags
from sequantd.model.refs import IssueRef
from sequantd.polling.news.answers import AnswerReader
from sequantd.polling.news.reviews import drop_resolved_threads
from sequantd.polling.poll import RETRY_AFTER, Poll
from sequantd.workflow.state import State
from sequantd.workflow.watch import Watch


@dataclass(frozen=True)
class NotOpened:
    """A reaction that could not be opened. It is tried again after `delay`, or when the issue's watch changes."""

    watch: Watch
    delay: Delay
    errors: list[str]


class RunOpener:
    """Opens the reactions of one repository's issues."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._answers = AnswerReader()
        self._not_opened: dict[IssueRef, NotOpened] = {}

    async def react(self, poll: Poll, watch: Watch, issue: IssueSummary | None, pull: Pull | None) -> None:
        """Open a run if the issue has news that calls for one."""
        last_try = self._not_opened.get(watch.ref)
        if last_try and last_try.watch == watch and not last_try.delay.is_over(poll.began):
            for error in last_try.errors:
                poll.report(error)
            return
        self._not_opened.pop(watch.ref, None)
        earlier_errors = len(poll.errors)
        with poll.isolate_errors(f"no run could be opened for {watch.ref}"):
            if await self._open(poll, watch, issue, pull):
                return
        delay = Delay.of(RETRY_AFTER, poll.began)
        self._not_opened[watch.ref] = NotOpened(watch, delay, poll.errors[earlier_errors:])

    async def _open(self, poll: Poll, watch: Watch, issue: IssueSummary | None, pull: Pull | None) -> bool:
        """Open the run that is due, if any. Return False if the settings have since turned its reactions off."""
        kinds = watch.pending_reactions
        if "reviews" in kinds:
            await drop_resolved_threads(poll, watch)
            now = poll.current(watch)
            if now is None:
                return True
            watch = now
            kinds = watch.pending_reactions
        if issue and await self._answers.is_answered(poll, watch, issue):
            kinds = (*kinds, "answers")
        if not kinds:
            return True
        flags = _keep_chosen_base(poll.runtime.log.known(watch.ref), pull)
        return await self._admission.open_reaction(watch.ref, kinds, flags, lambda: poll.current(watch) == watch)


def _keep_chosen_base(state: State, pull: Pull | None) -> Flags:
    """Return the flags that make a run follow a person who has pointed the pull request at another branch."""
    in_stack = state.base.parent or state.publication.stacked_on
    if pull is None or in_stack or state.base.branch in (None, pull.base):
        return Flags()
    return Flags(base=pull.base)

"""Keeps a part of a poll that fails or hangs from delaying the other parts."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from sequantd.errors import NoAnswer
from sequantd.model.delay import Delay
from sequantd.polling.poll import RETRY_AFTER, Poll


@dataclass(frozen=True)
class Unanswered:
    """A part whose request got no answer."""

    error: str
    delay: Delay


class Isolation:
    """Runs the parts of one repository's polls. One that got no answer is left out for a while."""

    def __init__(self) -> None:
        self._unanswered: dict[str, Unanswered] = {}

    async def run(self, poll: Poll, failure: str, part: Callable[[], Awaitable[object]]) -> None:
        """Run a part, and report its error after the words `failure`, which also identify the part."""
        unanswered = self._unanswered.get(failure)
        if unanswered and not unanswered.delay.is_over(poll.began):
            poll.report(f"{failure}: {unanswered.error}")
            return
        self._unanswered.pop(failure, None)
        with poll.isolate_errors(failure):
            try:
                await part()
            except NoAnswer as error:
                self._unanswered[failure] = Unanswered(str(error), Delay.of(RETRY_AFTER, poll.began))
                raise

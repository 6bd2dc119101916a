"""Learning what has become of an issue's pull request before a person's request is acted on, poll or no poll."""

from contextlib import suppress

from sequantd.actors.context import Services
from sequantd.forge.rest import Rejected
from sequantd.workflow.state import State
from sequantd.workflow.watch import is_ours


async def catch_up(services: Services, ref: str) -> State | None:
    log = services.log
    for watch in log.watches(ref):
        if watch.target.repo and not (watch.closed or watch.ended is None):
            activity = services.tracker(watch.target.repo).activity
            with suppress(Rejected):
                pull = await (activity.pull(watch.pr) if watch.pr else activity.last_pull(watch.target))
                closed = pull and pull.closed
                if closed and is_ours(watch, closed) and log.watches(ref) == [watch]:
                    log.append(ref, closed)
    return log.state(ref)

"""Learning what has become of an issue's pull request before a person's request is acted on, poll or no poll."""

from contextlib import suppress

from sequantd.engine.runtime import Runtime
from sequantd.errors import HttpError
from sequantd.forge.forge import Forge, Pull
from sequantd.model.events import PrReopened
from sequantd.model.refs import IssueRef
from sequantd.workflow.state import State
from sequantd.workflow.watch import Watch, is_news


async def pull_of(forge: Forge, watch: Watch) -> Pull | None:
    return await (forge.pull(watch.pr) if watch.pr else forge.last_pull(watch.target))


async def catch_up(runtime: Runtime, ref: IssueRef) -> State | None:
    log = runtime.log
    for watch in log.watches(ref):
        if watch.target.repo and watch.ended and not (watch.closed and watch.closed.merged):
            forge = runtime.hosts.forge(watch.target.repo)
            with suppress(HttpError):
                pull = await pull_of(forge, watch)
                if pull is None or log.watches(ref) != [watch]:
                    continue
                if watch.closed and not pull.closed:
                    log.append(ref, PrReopened())
                elif pull.closed and is_news(watch, pull.closed) and not (watch.below and pull.closed.merged):
                    log.append(ref, pull.closed)  # whether a stacked one's merge has counted is for the poll to say
    return log.state(ref)

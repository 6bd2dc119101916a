"""Keeping `sequant:solving`, `sequant:done` or `sequant:failed` on each issue, beside its run and never in its way."""

import logging

import trio

from sequantd.engine.runtime import Runtime
from sequantd.errors import HttpError, LogDamaged, Outage, StepError
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.workflow import visibility

logger = logging.getLogger(__name__)

MAX_TRIES = 100  # about a day, at the longest backoff
AT_ONCE = 5  # of one repository's issues. The forge's writes are spaced out, and the runs need their turns

MayChangeLabel = ev.IssueStatusChanged | ev.RunEnqueued | ev.RunStarted


async def keep_status_labels(runtime: Runtime) -> None:
    """Change each issue's label when its status calls for another, until cancelled."""
    under_way: set[IssueRef] = set()
    limiters: dict[str, trio.CapacityLimiter] = {}

    async def keep(ref: IssueRef) -> None:
        limiter = limiters.setdefault(str(ref.repo), trio.CapacityLimiter(AT_ONCE))
        while visibility.status_label_is_due(runtime.log.known(ref)):
            async with limiter:
                await runtime.log.append_with_retry({ref: [await _put_label(runtime, ref)]})
        under_way.remove(ref)

    async with trio.open_nursery() as nursery:
        while True:
            for ref in runtime.log.status_labels_due():
                if ref not in under_way:
                    under_way.add(ref)
                    nursery.start_soon(keep, ref)
            await runtime.log.next_append(lambda record: isinstance(record.event, MayChangeLabel))


async def _put_label(runtime: Runtime, ref: IssueRef) -> ev.StatusLabelSet:
    """Wait out an outage. The label is that for the status at the time of each try."""
    tries = 0
    while True:
        tries += 1
        label = visibility.status_label(runtime.log.known(ref))
        try:
            await runtime.hosts.tracker(ref).put_status_label(ref, label)
        except Outage as outage:
            if tries == MAX_TRIES:
                return ev.StatusLabelSet(label, str(outage))
            timing = runtime.timing()
            await trio.sleep(max((timing.backoff(tries) - timing.now).total_seconds(), outage.retry_after))
        except (HttpError, StepError) as error:
            return ev.StatusLabelSet(label, str(error))
        except LogDamaged:
            raise
        except Exception as error:
            logger.exception("the status label of %s could not be set, for a bug in sequantd", ref)
            return ev.StatusLabelSet(label, f"sequantd hit an internal error, {error!r}")
        else:
            return ev.StatusLabelSet(label)

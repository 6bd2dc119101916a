"""Following the side runs that a command has opened. They work only for as long as its client waits."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

import trio

from sequantd.engine.runtime import Runtime
from sequantd.engine.trial import SendProgress
from sequantd.errors import LogUnwritable
from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.workflow.state import State

CLAIM_SECONDS = 60  # after the daemon's start, for a client to ask for its runs again


@contextmanager
def cancelled_on_leaving(runtime: Runtime, refs: Collection[IssueRef]) -> Iterator[None]:
    """Cancel those of the runs that are still live when the block is left. No `status` would show them to anyone.

    `refs` may grow meanwhile. A daemon that is killed cancels nothing: see `cancel_unclaimed`.
    """
    runtime.followed.append(refs)
    try:
        yield
    finally:
        runtime.followed[:] = [others for others in runtime.followed if others is not refs]
        _cancel(runtime.log, [entry.ref for entry in runtime.log.queue() if entry.ref in refs])


async def cancel_unclaimed(runtime: Runtime) -> None:
    """Cancel the side runs that a killed daemon has left, unless their client comes back soon. They can be resumed."""
    await trio.sleep(CLAIM_SECONDS)
    side_runs = [entry.ref for entry in runtime.log.queue() if entry.ref.purpose]
    _cancel(runtime.log, [ref for ref in side_runs if not any(ref in refs for refs in runtime.followed)])


def _cancel(log: Log, refs: Collection[IssueRef]) -> None:
    with suppress(LogUnwritable):
        log.append_all({ref: [ev.CancelRequested()] for ref in refs})


async def wait_until_ended(log: Log, ref: IssueRef, progress: SendProgress) -> State:
    """Return the state in which a run ends. The client is told what it waits for, apart from a slot."""
    told = None
    while True:
        state = log.known(ref)
        if not state.live:
            return state
        if state.wait and state.wait != told:
            told = state.wait
            await progress(f"{ref.short_name} waits: {_reason(state)}")
        else:
            await log.next_append(lambda record: record.ref == ref and not isinstance(record.event, ev.Progress))


def _reason(state: State) -> str:
    assert state.wait
    if state.wait.until:
        return f"{state.wait.detail}, until {state.wait.until.astimezone():%a %H:%M}"
    return state.wait.detail

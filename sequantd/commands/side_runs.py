"""Following the side runs that a command has opened. They work only for as long as its client waits."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from sequantd.engine.trial import SendProgress
from sequantd.errors import LogUnwritable
from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.workflow.state import State


@contextmanager
def cancelled_on_leaving(log: Log, refs: Collection[IssueRef]) -> Iterator[None]:
    """Cancel those of the runs that are still live when the block is left. No `status` would show them to anyone.

    `refs` may grow meanwhile. A daemon that is killed cancels nothing, and the next one goes on with the runs.
    """
    try:
        yield
    finally:
        live = [entry.ref for entry in log.queue() if entry.ref in refs]
        with suppress(LogUnwritable):
            log.append_all({ref: [ev.CancelRequested()] for ref in live})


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

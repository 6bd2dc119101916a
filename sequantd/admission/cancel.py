"""Stopping live runs."""

from functools import partial

from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.workflow.state import State


async def cancel(log: Log, refs: tuple[IssueRef, ...]) -> tuple[IssueRef, ...]:
    """Returns the issues that were live or taken, once they have stopped."""
    live = {ref: state for ref in refs if (state := log.state(ref)) and (state.live or state.scheduling.taken)}
    asked = (ref for ref, state in live.items() if state.scheduling.taken or not state.scheduling.cancelled)
    log.append_all({ref: [ev.CancelRequested()] for ref in asked})
    for ref, state in live.items():
        await log.until(ref, partial(_has_ended, state.run.number))
    return tuple(live)


def _has_ended(run: int, state: State) -> bool:
    return not state.live or state.run.number > run

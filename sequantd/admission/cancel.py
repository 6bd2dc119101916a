"""Stopping live runs, for `cancel` and for `enqueue --force`."""

from functools import partial

from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.workflow import command_rules
from sequantd.workflow.state import State


async def cancel(log: Log, refs: tuple[IssueRef, ...]) -> tuple[IssueRef, ...]:
    """Cancel the issues that are live or taken, and return them once they have stopped."""
    states = [log.state(ref) for ref in refs]
    to_stop = [state for state in states if state and command_rules.check("cancel", state) is None]
    to_cancel = [state for state in to_stop if state.scheduling.taken or not state.scheduling.cancelled]
    log.append_all({state.ref: [ev.CancelRequested()] for state in to_cancel})
    for state in to_stop:
        await log.until(state.ref, partial(_has_ended, state.run.number))
    return tuple(state.ref for state in to_stop)


def _has_ended(run: int, state: State) -> bool:
    return not state.live or state.run.number > run

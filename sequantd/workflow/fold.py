"""Turns an issue's events into its state. Each sub-state applies each event to itself."""

from collections.abc import Iterable

from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.workflow.after_loss import after_loss
from sequantd.workflow.carry_over import carry_over
from sequantd.workflow.state import CarryOver, Run, State


def fold(records: Iterable[ev.Record]) -> State | None:
    """Return the state after all the records of one issue, or None if there are none."""
    state = None
    for record in records:
        state = apply(state, record)
    return state


def apply(before: State | None, record: ev.Record) -> State:
    """Return the state after one more record."""
    event = record.event
    if isinstance(event, ev.RunEnqueued):
        return _open_run(before, record, event)
    if before is None:
        raise ValueError(f"{record.ref} starts with {ev.type_name(event)}, not with run_enqueued")
    if isinstance(event, ev.EventsLost):
        return after_loss(before, event)
    return State(
        ref=before.ref,
        run=before.run.apply(event),
        scheduling=before.scheduling.apply(event, record.time),
        workspace=before.workspace.apply(event, before),
        base=before.base.apply(event, before),
        services=before.services.apply(event, before),
        attempts=before.attempts.apply(event, before),
        implementation=before.implementation.apply(event, before),
        evidence=before.evidence.apply(event, before),
        gate=before.gate.apply(event),
        publication=before.publication.apply(event, before),
        feedback=before.feedback.apply(event, before),
        comments=before.comments.apply(event),
        inbox=before.inbox.apply(event),
        visibility=before.visibility.apply(event, before),
    )


def _open_run(before: State | None, record: ev.Record, event: ev.RunEnqueued) -> State:
    if before is None:
        run = Run.opened_by(event, record.time, number=1, position=record.seq)
        before = State(IssueRef(record.ref), run)
        carried = CarryOver()
    else:
        carried = carry_over(before, event)
        position = record.seq
        if carried.keeps_position:
            position = before.run.position
        run = Run.opened_by(event, record.time, number=before.run.number + 1, position=position)
    return State(
        ref=before.ref,
        run=run,
        scheduling=before.scheduling.in_new_run(),
        workspace=before.workspace.in_new_run(event, carried, before),
        base=before.base.in_new_run(event),
        services=before.services.in_new_run(event),
        attempts=before.attempts.in_new_run(event, carried),
        implementation=before.implementation.in_new_run(event, carried),
        evidence=before.evidence.in_new_run(event, carried),
        gate=before.gate.in_new_run(event, carried),
        publication=before.publication.in_new_run(event),
        feedback=before.feedback.in_new_run(event, carried, before),
        comments=before.comments.in_new_run(),
        inbox=before.inbox.in_new_run(carried),
        visibility=before.visibility,
    )

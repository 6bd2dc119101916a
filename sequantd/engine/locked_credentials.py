"""Tells a keyring or an ssh agent that is locked for now, as after a reboot, from one that has never worked."""

from collections.abc import Iterable, Iterator

from sequantd.engine.context import Context
from sequantd.errors import CredentialsLockedError, Outage
from sequantd.model import events as ev
from sequantd.model.issue import Target

RECENT_RUNS = 200  # how far back to look


def as_outage(ctx: Context, error: CredentialsLockedError) -> Outage | None:
    """Return the outage to wait out, or None unless the log shows that git could do the same in this clone before."""
    log = ctx.runtime.log
    types = [ev.type_name(ev.WorktreeReady)]
    recent = log.read(log.before_last(RECENT_RUNS, (), types), RECENT_RUNS, (), types)
    refs = [event.ref for event in reversed(recent) if event.ref and event.ref.repo == ctx.state.ref.repo]
    for ref in dict.fromkeys([ctx.state.ref, *refs]):
        for target in _targets_that_worked(log.records(ref)):
            if target.git_dir == ctx.state.run.target.git_dir and (target.signs or not error.for_signing):
                cause = error.failure.message.rstrip(".")
                return Outage(f"{cause}. It worked before, so unlock it; `sequantctl resume --now` then tries at once")
    return None


def _targets_that_worked(records: Iterable[ev.Record]) -> Iterator[Target]:
    """Yield the target of each run that got its worktree, for which it has fetched, and tried to push and to sign."""
    target = None
    for record in records:
        if isinstance(record.event, ev.RunEnqueued):
            target = record.event.target
        elif isinstance(record.event, ev.WorktreeReady) and target:
            yield target

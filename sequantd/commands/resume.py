"""`resume`: release the queue, and reopen the issues that stopped for a usage limit, a sign-in or billing."""

from collections.abc import Collection
from datetime import datetime
from pathlib import Path

from sequantd import protocol as p
from sequantd.admission.gather import Gatherer
from sequantd.admission.pipeline import open_many_runs
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, issues_reply
from sequantd.errors import Outage, StepError, UserError
from sequantd.model import events as ev
from sequantd.model.options import Flags
from sequantd.model.refs import IssueRef
from sequantd.scheduler.admission_facts import RunRequest, Skipped
from sequantd.scheduler.daemon_state import DaemonState
from sequantd.workflow.state import State


async def resume(request: p.ResumeRequest, daemon: Daemon, send: Send) -> None:
    log = daemon.log
    now = daemon.runtime.clock()
    named = await daemon.projects.logged_refs(request.issues, Path(request.cwd))
    before = log.daemon_state
    gatherer = daemon.gatherer(RunRequest("resume"))
    refs = named or log.blocked()
    await log.fold_ahead(refs)
    for ref in refs:
        await _gather(gatherer, request, log.known(ref), now)
    gathered = await gatherer.finish()

    queue = log.daemon_state
    notes = []
    events: list[ev.Event] = []
    if _was_stopped_anew(before, queue):
        notes.append("the queue was paused or held anew meanwhile, and stays so")
    elif queue.paused or queue.hold:
        events.append(ev.QueueResumed())
    if request.now and (queue.wake_at or queue.windows):
        events.append(ev.UsageLimitWaived())

    admitted = await open_many_runs(daemon.runtime, gathered, events)
    if request.now:
        _end_backoffs(daemon, named)
    await send(issues_reply(daemon, log.views(admitted.changed), admitted.changed, admitted.notes + notes))


def _end_backoffs(daemon: Daemon, named: Collection[IssueRef]) -> None:
    """Have the named issues, or else all, try at once the steps that they are waiting to try again."""
    now = daemon.runtime.clock()
    refs = [entry.ref for entry in daemon.log.queue() if entry.backs_off(now)]
    daemon.log.append_all({ref: [ev.WaitEnded()] for ref in refs if ref in named or not named})


async def _gather(gatherer: Gatherer, request: p.ResumeRequest, state: State, now: datetime) -> None:
    """Read the facts for one issue. If it cannot be reopened, that is a note, so that the others still are."""
    ref = state.ref
    error = state.error
    if not request.issues and error and not error.resumable and error.category != "rate_limit":
        return  # nobody expects `resume` to reopen it, so it needs no note
    if not gatherer.is_legal("resume", state):
        return
    if error and error.resume_at and error.resume_at > now and not request.now:
        reset = f"{error.resume_at.astimezone():%a %H:%M}"
        gatherer.add(Skipped(ref, f"{ref.short_name} stays blocked until {reset}, its limit's reset"))
        return
    try:
        await gatherer.read_for_next_run(state, Flags())
    except (UserError, StepError, Outage) as problem:
        gatherer.add(Skipped(ref, f"{ref.short_name} stays blocked: {problem}"))


def _was_stopped_anew(before: DaemonState, now: DaemonState) -> bool:
    """Return whether the queue was paused, or any provider held, while the issues were being read."""
    if now.paused and not before.paused:
        return True
    return any(quota.hold and quota.hold is not before.quota(provider).hold for provider, quota in now.quotas.items())

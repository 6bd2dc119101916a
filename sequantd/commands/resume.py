"""Releasing the queue, and re-entering the issues that stopped through no fault of their own."""

from datetime import datetime
from pathlib import Path

from sequantd.admission.pending_runs import PendingRuns
from sequantd.admission.pipeline import Admission
from sequantd.admission.projects import Projects
from sequantd.errors import Outage, StepError, UserError
from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.options import Flags
from sequantd.protocol import ResumeRequest


async def resume(
    request: ResumeRequest, now: datetime, log: Log, projects: Projects, admission: Admission
) -> PendingRuns:
    """One issue that cannot be re-entered, having been closed meanwhile say, keeps no other from it."""
    named = await projects.known(request.issues, Path(request.cwd))
    batch, seen = PendingRuns(), log.daemon_state
    for ref in named or log.blocked():
        state, name = log.known(ref), ref.short_name
        error = state.error
        if error is None or not error.resumable:
            if error and (named or error.category == "rate_limit"):
                batch.notes.append(f"{name} needs `sequantctl retry`, not `resume`")
        elif error.resume_at and error.resume_at > now and not request.now:
            batch.notes.append(f"{name} stays blocked until {error.resume_at.astimezone():%a %H:%M}, its limit's reset")
        else:
            try:
                await admission.reopen(batch, "resume", state, Flags())
            except (UserError, StepError, Outage) as refusal:
                batch.notes.append(f"{name} stays blocked: {refusal}")

    account = log.daemon_state
    if (account.paused and not seen.paused) or (account.hold and account.hold is not seen.hold):
        batch.notes.append("the queue was paused or held anew meanwhile, and stays so")
    elif account.paused or account.hold:
        batch.shared.append(ev.QueueResumed())
    if request.now and (account.wake_at or account.windows):
        batch.shared.append(ev.UsageLimitWaived())
    admission.open(batch)
    return batch

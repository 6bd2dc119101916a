"""`approve`: let issues that wait for approval go on."""

from pathlib import Path

from sequantd import protocol as p
from sequantd.admission.directives import note_for_one, require_delivered
from sequantd.admission.pipeline import open_runs
from sequantd.admission.refusals import raise_if_refused
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, admitted_reply
from sequantd.model.options import Flags
from sequantd.scheduler.admission_facts import RunRequest
from sequantd.workflow.approvals import check_shown


async def approve(request: p.ApproveRequest, daemon: Daemon, send: Send) -> None:
    refs = await daemon.projects.logged_refs(request.issues, Path(request.cwd))
    message = note_for_one(refs, request.message)
    gatherer = daemon.gatherer(RunRequest("approve", shown=request.shown, message=message))
    for ref in refs:
        state = daemon.log.known(ref)
        raise_if_refused(check_shown(state, request.shown))
        if gatherer.is_legal("approve", state):
            await gatherer.read_for_next_run(state, Flags())
    admitted = open_runs(daemon.runtime, await gatherer.finish())
    require_delivered(message, admitted)
    await send(admitted_reply(daemon, admitted))

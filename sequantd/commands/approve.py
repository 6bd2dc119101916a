"""`approve`: let issues that wait for approval go on."""

from pathlib import Path

from sequantd import protocol as p
from sequantd.admission.pipeline import open_runs
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, admitted_reply
from sequantd.model.options import Flags
from sequantd.scheduler.admission_facts import RunRequest


async def approve(request: p.ApproveRequest, daemon: Daemon, send: Send) -> None:
    gatherer = daemon.gatherer(RunRequest("approve"))
    for ref in await daemon.projects.logged_refs(request.issues, Path(request.cwd)):
        state = daemon.log.known(ref)
        if gatherer.is_legal("approve", state):
            await gatherer.read_for_next_run(state, Flags())
    admitted = open_runs(daemon.runtime, await gatherer.finish())
    await send(admitted_reply(daemon, admitted))

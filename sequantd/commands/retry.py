"""`retry`: open a new run for issues that have stopped."""

from pathlib import Path

from sequantd import protocol as p
from sequantd.admission.directives import note_for_one, require_delivered
from sequantd.admission.pipeline import open_many_runs
from sequantd.admission.refresh import catch_up
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, admitted_reply
from sequantd.scheduler.admission_facts import RunRequest


async def retry(request: p.RetryRequest, daemon: Daemon, send: Send) -> None:
    refs = await daemon.projects.logged_refs(request.issues, Path(request.cwd))
    message = note_for_one(refs, request.message)
    gatherer = daemon.gatherer(RunRequest("retry", start=request.start, message=message))
    for ref in refs:
        await catch_up(daemon.runtime, ref)
        state = daemon.log.known(ref)
        if gatherer.is_legal("retry", state):
            await gatherer.read_for_next_run(state, request.flags, Path(request.cwd))
    admitted = await open_many_runs(daemon.runtime, await gatherer.finish())
    require_delivered(message, admitted)
    await send(admitted_reply(daemon, admitted))

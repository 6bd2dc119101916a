"""`retry`: open a new run for issues that have stopped."""

from pathlib import Path

from sequantd import protocol as p
from sequantd.admission.pipeline import open_many_runs
from sequantd.admission.refresh import catch_up
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, admitted_reply
from sequantd.scheduler.admission_facts import RunRequest


async def retry(request: p.RetryRequest, daemon: Daemon, send: Send) -> None:
    gatherer = daemon.gatherer(RunRequest("retry", start=request.start))
    for ref in await daemon.projects.logged_refs(request.issues, Path(request.cwd)):
        await catch_up(daemon.runtime, ref)
        state = daemon.log.known(ref)
        if gatherer.is_legal("retry", state):
            await gatherer.read_for_next_run(state, request.flags, Path(request.cwd))
    admitted = await open_many_runs(daemon.runtime, await gatherer.finish())
    await send(admitted_reply(daemon, admitted))

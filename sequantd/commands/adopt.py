"""`adopt`: look after a pull request that a person opened."""

from pathlib import Path

from sequantd import protocol as p
from sequantd.admission.pipeline import open_runs
from sequantd.admission.refresh import catch_up
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, admitted_reply
from sequantd.errors import UserError
from sequantd.scheduler.admission_facts import RunRequest


async def adopt(request: p.AdoptRequest, daemon: Daemon, send: Send) -> None:
    if request.flags.base:
        raise UserError("adopt has no --base, since the pull request has one", "Change it on the forge.")
    cwd = Path(request.cwd)
    ref, *others = await daemon.projects.identify([request.pull], cwd, as_pulls=True)
    if others:
        raise UserError(f"{request.pull} names several pull requests", "Name one pull request.")
    project = await daemon.projects.open(cwd)
    state = await catch_up(daemon.runtime, ref)

    gatherer = daemon.gatherer(RunRequest("adopt"))
    if state is None or gatherer.is_legal("adopt", state):
        await gatherer.read_for_adoption(ref, state, project, request.flags)
    await project.checkout.require_identity()
    admitted = open_runs(daemon.runtime, await gatherer.finish())
    await send(admitted_reply(daemon, admitted))

"""`ready`: take the work on an issue through the ready gate."""

from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.admission.pipeline import open_runs
from sequantd.admission.refresh import catch_up
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, admitted_reply
from sequantd.scheduler.admission_facts import RunRequest
from sequantd.workflow import command_rules


async def ready(request: p.ReadyRequest, daemon: Daemon, send: Send) -> None:
    ref = await daemon.projects.one(request.issue, request.cwd)
    await catch_up(daemon.runtime, ref)
    state = daemon.log.known(ref)

    conditions: list[command_rules.Condition] = []
    if request.flags.phases is not None:
        conditions.append("phases_given")
    gatherer = daemon.gatherer(RunRequest("ready"))
    if gatherer.is_legal("ready", state, conditions):
        await gatherer.read_for_next_run(state, replace(request.flags, ready_gate=True))
    admitted = open_runs(daemon.runtime, await gatherer.finish())
    await send(admitted_reply(daemon, admitted))

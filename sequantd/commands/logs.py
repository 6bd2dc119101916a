"""`logs`: the timelines of past and present runs."""

from pathlib import Path

import trio

from sequantd import protocol as p
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send
from sequantd.projections.timeline import timelines


async def logs(request: p.LogsRequest, daemon: Daemon, send: Send) -> None:
    """Reply with the latest runs of the named issues, or else of any."""
    log = daemon.log
    refs = await daemon.projects.logged_streams(request.issues, Path(request.cwd))
    latest = None
    if not refs:
        latest = log.latest_runs(request.last, request.run_id)
        refs = tuple(dict.fromkeys(ref for ref, _ in latest))

    runs = []
    for ref in refs:
        await trio.lowlevel.checkpoint()  # there may be a thousand
        runs += [run for run in timelines(log.history(ref)) if run.id.startswith(request.run_id)]
    if latest is not None:
        runs = [run for run in runs if (run.ref, run.run) in latest]
    runs.sort(key=lambda run: run.opened)
    await send(p.LogsReply(log.views(refs), tuple(runs[-request.last :])))

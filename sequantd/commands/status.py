"""`status`: show how issues stand."""

from datetime import datetime, timedelta
from pathlib import Path

import trio
from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, issues_reply
from sequantd.engine.runtime import Runtime
from sequantd.errors import UserError
from sequantd.settings.layers import read_layers
from sequantd.settings.schema import Settings


async def status(request: p.StatusRequest, daemon: Daemon, send: Send) -> None:
    """Reply with the named issues, or all, or else all but those that were resolved long ago."""
    log = daemon.log
    refs = await daemon.projects.logged_refs(request.issues, Path(request.cwd))
    if refs:
        await send(issues_reply(daemon, log.views(refs)))
    elif request.all:
        await send(issues_reply(daemon, log.views()))
    else:
        cutoffs = {}
        for checkout, project in log.resolved_checkouts():
            cutoffs[checkout] = await _listed_since(daemon.runtime, checkout, project)
        listing = log.current_views(cutoffs, request.each)
        await send(replace(issues_reply(daemon, listing.views), hidden=listing.hidden, unsent=listing.over_limit))


async def _listed_since(runtime: Runtime, checkout: str, project: str) -> datetime | None:
    """Return how recently an issue must have been resolved to be listed, by today's settings. None lists all."""
    try:
        layers = await trio.to_thread.run_sync(read_layers, runtime.paths.settings, Path(checkout), [project])
        settings = layers.settings
    except UserError:
        settings = Settings()  # broken settings must not keep anyone from seeing the issues
    days = settings.run.resolved_issue_ttl
    if not days:
        return None
    if days < 0:
        return runtime.clock() + timedelta(days=1)  # so none is listed
    return runtime.clock() - timedelta(days=days)

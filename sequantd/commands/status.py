"""`status`: show how issues stand."""

from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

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
        listing = log.current_views(partial(_listed_since, daemon.runtime), request.each)
        await send(replace(issues_reply(daemon, listing.views), hidden=listing.hidden, unsent=listing.over_limit))


def _listed_since(runtime: Runtime, checkout: str, project: str) -> datetime | None:
    """Return how recently an issue must have been resolved to be listed, by today's settings. None lists all."""
    try:
        settings = read_layers(runtime.paths.settings, Path(checkout), [project]).settings
    except UserError:
        settings = Settings()  # broken settings must not keep anyone from seeing the issues
    days = settings.run.resolved_issue_ttl
    if not days:
        return None
    if days < 0:
        return runtime.clock() + timedelta(days=1)  # so none is listed
    return runtime.clock() - timedelta(days=days)

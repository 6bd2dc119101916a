"""Builds the parts and runs them."""

import argparse
import fcntl
import logging
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import aclosing, closing
from datetime import UTC, datetime
from typing import NoReturn

import trio

from sequantd import __version__
from sequantd.actors.context import Services
from sequantd.actors.supervisor import supervise
from sequantd.agents.deferred import DeferredDriver
from sequantd.agents.driver import Driver
from sequantd.errors import Refusal
from sequantd.forge.github import GitHub
from sequantd.forge.tokens import Tokens
from sequantd.git.branch import Branch
from sequantd.git.command import Git
from sequantd.log.secrets import Secrets
from sequantd.log.store import Log
from sequantd.places import Places
from sequantd.process.shell import Shell
from sequantd.server.admission import Admission
from sequantd.server.handlers import Handlers
from sequantd.server.listener import serve
from sequantd.server.notify import notify, watchdog
from sequantd.server.projects import Projects
from sequantd.settings.layers import daemon_settings
from sequantd.settings.schema import DaemonSettings
from sequantd.variables import with_credentials
from sequantd.workflow.state import State

logger = logging.getLogger("sequantd")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="sequantd", description="Runs the daemon in the foreground. `sequantctl` talks to it."
    )
    parser.add_argument("--version", action="version", version=f"sequantd {__version__}")
    parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logger.setLevel(logging.INFO)

    environ = with_credentials(os.environ)
    places = Places.find(environ)
    try:
        places.create()
        _lock(places)
        settings, warnings = daemon_settings(places.settings)
        log = Log(places.log, _now, Secrets(environ))
    except Refusal as refusal:
        _exit(os.EX_CONFIG, refusal.message, refusal.remedy)
    for warning in warnings:
        logger.warning("%s", warning)
    with closing(log):
        trio.run(_run, environ, places, settings, log)


async def _run(environ: Mapping[str, str], places: Places, settings: DaemonSettings, log: Log) -> None:
    def claude() -> Driver:
        from sequantd.agents.claude import ClaudeDriver

        return ClaudeDriver(environ, places.state / "launch-claude")

    def branch(state: State) -> Branch:
        return Branch(git, places.worktree(state.ref), state)

    def stop() -> None:
        logger.info("stopping")
        notify(environ, "STOPPING=1")
        nursery.cancel_scope.cancel()

    git = Git(environ)
    github = GitHub(environ, Tokens(environ, log.secrets.add), settings.write_spacing_seconds)
    services = Services(log, _now, places, settings, DeferredDriver(claude), Shell(environ), github.tracker, branch)
    projects = Projects(git, log, places, environ)
    handlers = Handlers(log, projects, Admission(log, _now, projects, github.tracker), stop)

    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with aclosing(github), trio.open_nursery() as nursery:
            await nursery.start(supervise, services)
            await nursery.start(serve, places, handlers.handle)
            logger.info("sequantd %s is listening on %s", __version__, places.socket)
            notify(environ, "READY=1")
            nursery.start_soon(watchdog, environ)
            await anext(signals)
            stop()
        # A second signal while the agents stop would otherwise be raised again on leaving the receiver.
        with trio.move_on_after(0.001):
            async for _ in signals:
                pass


def _lock(places: Places) -> None:
    """Held until the process ends, however that happens. Children do not inherit it."""
    descriptor = os.open(places.lock, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        _exit(1, f"another sequantd is already running on {places.state}", "Stop it with `sequantctl service stop`.")


def _now() -> datetime:
    return datetime.now(UTC)


def _exit(code: int, message: str, remedy: str) -> NoReturn:
    print(f"error: {message}\n{remedy}", file=sys.stderr)
    sys.exit(code)

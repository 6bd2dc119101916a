"""Builds the parts and runs them."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import aclosing, closing, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

import msgspec
import trio

from sequantd import __version__
from sequantd.admission.pipeline import Admission
from sequantd.admission.projects import Projects
from sequantd.agents.claude.sign_in import sign_in
from sequantd.agents.registry import create_drivers
from sequantd.commands.doctor import Doctor
from sequantd.engine import confinement
from sequantd.engine.runtime import Runtime
from sequantd.engine.supervisor import supervise
from sequantd.engine.workplace import Workplace
from sequantd.errors import LogUnwritable, UserError
from sequantd.forge.github.platform import GitHub
from sequantd.forge.github.tokens import Tokens
from sequantd.forge.hosts import Hosts
from sequantd.git.branch import Branch
from sequantd.git.command import Git
from sequantd.git.remote_probe import RemoteProbe
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import codec
from sequantd.notifier import Notifier
from sequantd.paths import Paths
from sequantd.polling.poller import Poller
from sequantd.process.environment import Environment
from sequantd.process.lock import AlreadyRunning, Lock
from sequantd.process.runner import ProcessRunner, outlast_launchers
from sequantd.process.sandbox.probe import Bubblewrap
from sequantd.protocol import DoctorRequest
from sequantd.server.dispatch import Handlers
from sequantd.server.listener import serve
from sequantd.server.sd_notify import notify, watchdog
from sequantd.settings.environments import Environments
from sequantd.settings.layers import daemon_settings
from sequantd.settings.schema import DaemonSettings
from sequantd.variables import with_credentials

logger = logging.getLogger("sequantd")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="sequantd", description="Runs the daemon in the foreground. `sequantctl` talks to it."
    )
    parser.add_argument("--version", action="version", version=f"sequantd {__version__}")
    parser.add_argument("--doctor", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logger.setLevel(logging.INFO)

    environ = with_credentials(os.environ)
    paths = Paths.find(environ)
    if arguments.doctor:
        trio.run(_examine, environ, paths)
        return
    try:
        paths.create()
        lock = Lock(paths)
        settings, warnings = daemon_settings(paths.settings)
        for warning in warnings:
            logger.warning("%s", warning)
        log = Log(paths.log, _now, Secrets(environ), after_crash=lock.killed_pid is not None)
        trio.run(_run, environ, paths, settings, log, lock)
    except Exception as raised:
        error = _first(raised)
        if isinstance(error, UserError):
            _exit(1 if isinstance(error, AlreadyRunning) else os.EX_CONFIG, error.message, error.remedy)
        if isinstance(error, LogUnwritable):
            _exit(os.EX_TEMPFAIL, str(error), "Make room on its disk.")
        raise
    log.close()
    lock.clear_pid()


def _runtime(environ: Mapping[str, str], paths: Paths, settings: DaemonSettings, log: Log) -> tuple[Runtime, Git]:
    def branch(workplace: Workplace, environment: Environment) -> Branch:
        target = workplace.target
        home = paths.worktree(workplace.name)
        return Branch(git.within(target, environment), home, target, workplace.options, workplace.issue_number)

    tokens, environments = Tokens(environ, log.secrets.add), Environments(paths, environ, log.secrets.add)
    git = Git(environ, paths.ssh_agent, tokens.get)
    hosts = Hosts([GitHub(environ, tokens, settings.write_spacing_seconds)])
    drivers = create_drivers(environ, paths.state, log.secrets.add)
    outside = (drivers, ProcessRunner(environ), hosts, branch, environments, Bubblewrap(environ))
    return Runtime(log, _now, paths, settings, *outside), git


async def _examine(environ: Mapping[str, str], paths: Paths) -> None:
    """Answers one `doctor` request on stdin, for a client that has found no daemon. The real log is only read."""
    request, settings = msgspec.json.decode(sys.stdin.buffer.read(), type=DoctorRequest), DaemonSettings()
    with suppress(UserError):  # which the doctor reports
        settings, _ = daemon_settings(paths.settings)
    with TemporaryDirectory() as scratch, closing(Log(Path(scratch, "log"), _now, Secrets(environ))) as log:
        runtime, git = _runtime(environ, paths, settings, log)
        async with aclosing(runtime.hosts):
            reply = await Doctor(runtime, Projects(git, log, paths, environ), request).examine()
    sys.stdout.buffer.write(codec.encode(reply))


async def _run(environ: Mapping[str, str], paths: Paths, settings: DaemonSettings, log: Log, lock: Lock) -> None:
    def stop() -> None:
        logger.info("stopping")
        notify(environ, "STOPPING=1")
        nursery.cancel_scope.cancel()

    runtime, git = _runtime(environ, paths, settings, log)
    await runtime.bubblewrap.probe()
    if warning := confinement.warning(settings, runtime.bubblewrap):
        logger.warning("%s", warning)
    notifier = Notifier(runtime, environ)
    projects = Projects(git, log, paths, environ)
    handlers = Handlers(runtime, projects, partial(sign_in, environ), stop)
    poller = Poller(runtime, Admission(runtime, projects), partial(RemoteProbe, git))

    if lock.killed_pid:
        await outlast_launchers(lock.killed_pid)  # so that no worktree gets a second agent
    lock.write_pid()
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # as under nohup
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, *hangup) as signals:
        async with aclosing(runtime.hosts), trio.open_nursery() as nursery:
            await nursery.start(supervise, runtime)
            await nursery.start(serve, paths, handlers.handle)
            logger.info("sequantd %s is listening on %s", __version__, paths.socket)
            notify(environ, "READY=1")
            nursery.start_soon(watchdog, environ)
            nursery.start_soon(poller.run)
            nursery.start_soon(notifier.run)
            await anext(signals)
            stop()
        # A second signal while the agents stop would otherwise be raised again on leaving the receiver.
        with trio.move_on_after(0.001):
            async for _ in signals:
                pass


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _now() -> datetime:
    return datetime.now(UTC)


def _exit(code: int, message: str, remedy: str) -> NoReturn:
    with suppress(OSError):  # the journal may be on the disk that is full
        print(f"error: {message}\n{remedy}", file=sys.stderr, flush=True)
    os._exit(code)  # an orderly exit would close the log, and closing one writes to it

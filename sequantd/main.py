"""The `sequantd` program: it builds the daemon's parts, and runs them until it is told to stop."""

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
from sequantd.server.sd_notify import notify, notify_error, watchdog
from sequantd.settings.layers import daemon_settings
from sequantd.settings.project_variables import Environments
from sequantd.settings.schema import DaemonSettings
from sequantd.variables import with_credentials

logger = logging.getLogger("sequantd")


def main() -> None:
    """Run the daemon in the foreground. An error at the start is printed with its remedy."""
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
        trio.run(_answer_doctor, environ, paths)
        return
    try:
        paths.create()
        lock = Lock(paths)
        settings, warnings = daemon_settings(paths.settings)
        for warning in warnings:
            logger.warning("%s", warning)
        log = Log(paths.log, _now, Secrets(environ), after_crash=lock.killed_pid is not None)
        trio.run(_run, environ, paths, settings, log, lock)
    except Exception as error:
        _exit_if_expected(error)
        raise
    log.close()
    lock.clear_pid()


async def _run(environ: Mapping[str, str], paths: Paths, settings: DaemonSettings, log: Log, lock: Lock) -> None:
    """Run the supervisor, the socket, the poller and the notifier, until a signal or a client stops them."""

    def stop() -> None:
        logger.info("stopping")
        notify(environ, "STOPPING=1")
        nursery.cancel_scope.cancel()

    runtime, git = _build_runtime(environ, paths, settings, log)
    await runtime.bubblewrap.probe()
    sandbox_warning = confinement.warning(settings, runtime.bubblewrap)
    if sandbox_warning:
        logger.warning("%s", sandbox_warning)
    notifier = Notifier(runtime, environ)
    projects = Projects(git, log, paths, environ)
    handlers = Handlers(runtime, projects, partial(sign_in, environ), stop)
    poller = Poller(runtime, Admission(runtime, projects), partial(RemoteProbe, git))

    if lock.killed_pid:
        await outlast_launchers(lock.killed_pid)  # so that no worktree gets a second agent
    lock.write_pid()
    with trio.open_signal_receiver(*_stop_signals()) as signals:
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


def _build_runtime(environ: Mapping[str, str], paths: Paths, settings: DaemonSettings, log: Log) -> tuple[Runtime, Git]:
    tokens = Tokens(environ, log.secrets.add)
    hosts = Hosts([GitHub(environ, tokens, settings.write_spacing_seconds)])
    git = Git(environ, paths.ssh_agent, hosts.token)

    def branch(workplace: Workplace, environment: Environment) -> Branch:
        target = workplace.target
        home = paths.worktree(workplace.name)
        return Branch(git.within(target, environment), home, target, workplace.options, workplace.issue_number)

    runtime = Runtime(
        log=log,
        clock=_now,
        paths=paths,
        settings=settings,
        drivers=create_drivers(environ, paths.state, log.secrets.add),
        runner=ProcessRunner(environ),
        hosts=hosts,
        branch=branch,
        environments=Environments(paths, environ, log.secrets.add),
        bubblewrap=Bubblewrap(environ),
    )
    return runtime, git


async def _answer_doctor(environ: Mapping[str, str], paths: Paths) -> None:
    """Answer one `doctor` request on stdin, for a client that has found no daemon. The real log is only read."""
    request = msgspec.json.decode(sys.stdin.buffer.read(), type=DoctorRequest)
    settings = DaemonSettings()
    with suppress(UserError):  # which the doctor reports
        settings, _ = daemon_settings(paths.settings)
    with TemporaryDirectory() as scratch, closing(Log(Path(scratch, "log"), _now, Secrets(environ))) as log:
        runtime, git = _build_runtime(environ, paths, settings, log)
        async with aclosing(runtime.hosts):
            reply = await Doctor(runtime, Projects(git, log, paths, environ), request).examine()
    sys.stdout.buffer.write(codec.encode(reply))


def _stop_signals() -> list[signal.Signals]:
    signals = [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        signals.append(signal.SIGHUP)
    return signals


def _now() -> datetime:
    return datetime.now(UTC)


def _exit_if_expected(error: BaseException) -> None:
    """Exit with a message, and with a code that tells systemd whether to try again, unless the error is a bug."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, AlreadyRunning):
        _exit(1, error.message, error.remedy)
    if isinstance(error, UserError):
        _exit(os.EX_CONFIG, error.message, error.remedy)
    if isinstance(error, LogUnwritable):
        _exit(os.EX_TEMPFAIL, str(error), "Make room on its disk.")


def _exit(code: int, message: str, remedy: str) -> NoReturn:
    with suppress(OSError):  # the journal may be on the disk that is full
        print(f"error: {message}\n{remedy}", file=sys.stderr, flush=True)
    notify_error(os.environ, message, remedy)
    os._exit(code)  # an orderly exit would close the log, and closing one writes to it

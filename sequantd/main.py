"""The `sequantd` program: it builds the daemon's parts, and runs them until it is told to stop."""

import argparse
import logging
import os
import signal
import sqlite3
import sys
import time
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
from sequantd.commands.side_runs import cancel_unclaimed
from sequantd.engine import confinement
from sequantd.engine.known_hosts import was_read
from sequantd.engine.runtime import Runtime
from sequantd.engine.supervisor import supervise
from sequantd.engine.workplace import Workplace
from sequantd.errors import LogUnwritable, UserError
from sequantd.forge.platforms import create_hosts
from sequantd.forge.servers import Servers
from sequantd.git.branch import Branch
from sequantd.git.command import Git
from sequantd.git.remote_probe import RemoteProbe
from sequantd.log.files import LogGone
from sequantd.log.repair import repair
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import codec
from sequantd.network.registries import Registries
from sequantd.notifier import Notifier
from sequantd.paths import Paths
from sequantd.polling.poller import Poller
from sequantd.process.environment import Environment
from sequantd.process.lock import AlreadyRunning, Lock
from sequantd.process.runner import ProcessRunner, outlast_launchers
from sequantd.process.sandbox.probe import Bubblewrap
from sequantd.process.sandbox.scope import Limiter
from sequantd.protocol import DoctorRequest, ErrorReply
from sequantd.protocol.repair import RepairedReply
from sequantd.server.dispatch import Handlers
from sequantd.server.listener import serve
from sequantd.server.sd_notify import notify, notify_error, watchdog
from sequantd.settings.layers import configured_servers, daemon_settings
from sequantd.settings.project_variables import Environments
from sequantd.settings.schema import DaemonSettings
from sequantd.variables import OTHER_FORGE_TOKENS, with_credentials

logger = logging.getLogger("sequantd")

CHECK_FILES_SECONDS = 60  # at most, between two looks at whether the log is still there
SAVE_SECONDS = 600
SAVE_RETRY_SECONDS = 5


def main() -> None:
    """Run the daemon in the foreground. An error at the start is printed with its remedy."""
    parser = argparse.ArgumentParser(
        prog="sequantd", description="Runs the daemon in the foreground. `sequantctl` talks to it."
    )
    parser.add_argument("--version", action="version", version=f"sequantd {__version__}")
    parser.add_argument("--doctor", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--repair", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logger.setLevel(logging.INFO)

    environ = with_credentials(os.environ)
    paths = Paths.find(environ)
    if arguments.doctor:
        trio.run(_answer_doctor, environ, paths)
        return
    if arguments.repair:
        sys.stdout.buffer.write(codec.encode(_repair(paths)))
        return
    try:
        paths.create()
        lock = Lock(paths)
        settings, warnings = daemon_settings(paths.settings)
        for warning in warnings:
            logger.warning("%s", warning)
        log = Log(paths.log, _now, Secrets(environ), after_crash=lock.killed_pid is not None)
        try:
            trio.run(_run, environ, paths, settings, log, lock)
        finally:
            _exit_if_gone(paths, log)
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
    projects = Projects(git, log, paths, environ, runtime.hosts)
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
            nursery.start_soon(_watch_files, log, min(settings.poll_seconds, CHECK_FILES_SECONDS))
            nursery.start_soon(poller.run)
            nursery.start_soon(cancel_unclaimed, runtime)
            nursery.start_soon(notifier.run)
            await anext(signals)
            stop()
        # A second signal while the agents stop would otherwise be raised again on leaving the receiver.
        with trio.move_on_after(0.001):
            async for _ in signals:
                pass


async def _watch_files(log: Log, seconds: float) -> None:
    """Notice that the log's file is gone even while nothing uses the log. Only a running daemon can still save it."""
    while True:
        await trio.sleep(seconds)
        log.check_files()


def _build_runtime(environ: Mapping[str, str], paths: Paths, settings: DaemonSettings, log: Log) -> tuple[Runtime, Git]:
    servers = Servers(partial(configured_servers, paths.settings), paths.known_forges)
    with suppress(UserError):  # which the doctor reports, and which has kept a daemon from starting
        servers.reload()
    hosts = create_hosts(
        environ,
        servers,
        on_secret=log.secrets.add,
        was_read=partial(was_read, log),
        write_spacing=settings.write_spacing_seconds,
    )
    forge_tokens = {*OTHER_FORGE_TOKENS, *servers.token_variables()}
    for_agents = {name: value for name, value in environ.items() if name not in forge_tokens}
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
        drivers=create_drivers(for_agents, paths.state, log.secrets.add),
        runner=ProcessRunner(environ),
        hosts=hosts,
        branch=branch,
        environments=Environments(paths, environ, log.secrets.add, servers.token_variables),
        bubblewrap=Bubblewrap(environ),
        limiter=Limiter(environ),
        registries=Registries(environ),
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
            reply = await Doctor(runtime, Projects(git, log, paths, environ, runtime.hosts), request).examine()
    sys.stdout.buffer.write(codec.encode(reply))


def _repair(paths: Paths) -> RepairedReply | ErrorReply:
    """Repair the log for `sequantctl repair`. The lock keeps a daemon from starting meanwhile."""
    no_room = "Check its disk, which needs room for three copies of the log, and try again."
    try:
        paths.create()
        Lock(paths)
        return RepairedReply(repair(paths, _now))
    except AlreadyRunning:
        remedy = "Stop it with `sequantctl service stop`, and try again."
        return ErrorReply("invalid", "the log cannot be repaired while the daemon runs", remedy)
    except UserError as error:
        return ErrorReply(error.code, error.message, error.remedy)
    except (LogUnwritable, OSError) as error:
        return ErrorReply("failed", f"the log could not be repaired: {error}", no_room)


def _stop_signals() -> list[signal.Signals]:
    signals = [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        signals.append(signal.SIGHUP)
    return signals


def _now() -> datetime:
    return datetime.now(UTC)


def _exit_if_gone(paths: Paths, log: Log) -> None:
    """Save the log and exit, if its file was deleted or replaced. Closing the log would lose it."""
    try:
        log.check_files()
    except LogGone as gone:
        saved = _save(log, gone)
        if saved == paths.log:
            remedy = "Start the daemon again. To remove the log for good, stop the daemon first."
            _exit(os.EX_TEMPFAIL, f"{gone.message}; it has been written back, with every event", remedy)
        remedy = f"Start the daemon to use the new file, or first move {saved.name} over it."
        _exit(os.EX_CONFIG, f"{gone.message}; the daemon's events are in {saved}", remedy)


def _save(log: Log, gone: LogGone) -> Path:
    """Save a log that exists only for as long as this process does. If that fails, give the user time to make room."""
    give_up = time.monotonic() + SAVE_SECONDS
    while True:
        try:
            return log.save_files()
        except (OSError, sqlite3.Error) as error:
            message = f"{gone.message}, and cannot be saved: {error}"
        seconds_left = give_up - time.monotonic()
        if seconds_left <= 0:
            _exit(os.EX_CONFIG, message, "Restore a copy, or run `sequantctl repair` to save what is left.")
        logger.warning("%s; free some space on its disk within %d seconds", message, seconds_left)
        notify(os.environ, "WATCHDOG=1")
        time.sleep(SAVE_RETRY_SECONDS)


def _exit_if_expected(error: BaseException) -> None:
    """Exit with a message, and with a code that tells systemd whether to try again, unless the error is a bug."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, AlreadyRunning):
        _exit(1, error.message, error.remedy)
    if isinstance(error, UserError):
        _exit(os.EX_CONFIG, error.message, error.remedy)
    if isinstance(error, LogUnwritable):
        _exit(os.EX_TEMPFAIL, str(error), "Free some space on its disk.")


def _exit(code: int, message: str, remedy: str) -> NoReturn:
    with suppress(OSError):  # the journal may be on the disk that is full
        print(f"error: {message}\n{remedy}", file=sys.stderr, flush=True)
    notify_error(os.environ, message, remedy)
    os._exit(code)  # an orderly exit would close the log, and closing one writes to it

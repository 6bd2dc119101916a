"""Running the commands of `daemon.notify`. Each follows the log by itself, and no run waits for any."""

import hashlib
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import trio

from sequantd.engine.runtime import Runtime
from sequantd.errors import LogUnwritable
from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.protocol import EventView, IssueView
from sequantd.text import one_line
from sequantd.variables import DESKTOP, EVERY_CHILD, select
from sequantd.workflow.reactions import PUBLISHED

logger = logging.getLogger(__name__)

NOTIFIED_EVENTS = (ev.RunCompleted, ev.QueueHeld)
NOTIFIED_STATUSES = (*PUBLISHED, "blocked", "failed")
COMMAND_SECONDS = 30
TRIES = 5


class Notifier:
    """Runs each command when a run ends or the queue is held. A cursor in the log lets it go on after a restart.

    Create it before any work starts, so that a new command misses no event.
    """

    def __init__(self, runtime: Runtime, environ: Mapping[str, str]) -> None:
        self._runtime = runtime
        self._log = runtime.log
        self._environment = Environment(select(environ, EVERY_CHILD, DESKTOP))
        self._commands = {_cursor_name(command): command for command in runtime.settings.notify}
        self._cursors = dict.fromkeys(self._commands, self._log.seq)
        with suppress(LogUnwritable):
            self._cursors = self._log.cursors(list(self._commands))

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for name in self._commands:
                nursery.start_soon(self._follow_log, name)

    async def _follow_log(self, name: str) -> None:
        log = self._log
        after = self._cursors[name]
        types = [ev.type_name(kind) for kind in NOTIFIED_EVENTS]
        while True:
            events = log.read(after, limit=1, refs=(), types=types)
            if not events:
                after = log.seq
                await log.next_append(lambda record: isinstance(record.event, NOTIFIED_EVENTS))
                continue
            (event,) = events
            after = event.seq
            variables = self._variables(event)
            if variables:
                await self._deliver(name, event, variables)
                with suppress(LogUnwritable):  # at worst the command runs again after a restart
                    log.move_cursor(name, after)
            await trio.lowlevel.checkpoint()

    def _variables(self, event: EventView) -> dict[str, str] | None:
        """Return the variables that describe the event to a command, or None if it needs no notification."""
        error = event.data["error"]
        if event.ref is None:
            summary = one_line(f"The queue is held: {error['message']}")
            return {"SEQUANT_STATUS": "held", "SEQUANT_SUMMARY": summary, "SEQUANT_URL": ""}

        status = event.data["status"]
        if status not in NOTIFIED_STATUSES or self._log.is_imported(event.ref, event.run or 0):
            return None
        (view,) = self._log.views([event.ref])
        url = view.url or ""
        if view.pr and not error:
            url = view.pr.url
        return {"SEQUANT_STATUS": status, "SEQUANT_SUMMARY": _summary(view, event), "SEQUANT_URL": url}

    async def _deliver(self, name: str, event: EventView, variables: dict[str, str]) -> None:
        """Run the command until it succeeds, up to `TRIES` times, with a delay that doubles."""
        runtime = self._runtime
        command = self._commands[name]
        for failures in range(TRIES):
            if failures:
                await trio.sleep(runtime.settings.retry_base_seconds * 2 ** (failures - 1))
            error = await self._run_command(command, event, variables)
            if error is None:
                runtime.health.notify_errors.pop(name, None)
                return
            # Named by its position, since a webhook's address is a secret.
            message = f"command {runtime.settings.notify.index(command) + 1} of daemon.notify {error}"
            runtime.health.notify_errors[name] = message
            logger.warning("%s", message)
        logger.warning("event %s is given up on after %s tries", event.seq, TRIES)

    async def _run_command(self, command: str, event: EventView, variables: dict[str, str]) -> str | None:
        """Run the command once, with the event on its stdin. Return what went wrong, if anything."""
        with trio.move_on_after(COMMAND_SECONDS):
            try:
                result = await runner.capture(
                    ["/bin/sh", "-c", command],
                    Path("/"),
                    self._environment.plus(variables),
                    stdin=codec.encode(event) + b"\n",
                    truncate=runner.Truncate.BOTH,
                )
            except OSError as error:
                return f"could not be started: {error.strerror}"
            if result.returncode == 0:
                return None
            stderr = self._log.secrets.mask(result.stderr.decode(errors="replace"))
            last_line = stderr.strip().rpartition("\n")[2]
            return f"failed (exit {result.returncode}) {one_line(last_line, 200)}".strip()
        return f"did not finish in {COMMAND_SECONDS} seconds"


def _cursor_name(command: str) -> str:
    """Return a digest of the command, which may hold a secret and so must not be stored."""
    return hashlib.sha256(command.encode()).hexdigest()[:16]


def _summary(view: IssueView, event: EventView) -> str:
    status = event.data["status"].replace("_", " ")
    error = event.data["error"]
    if error:
        detail = error["message"]
    elif view.pr:
        detail = view.forge.pull_name(view.pr.number)
    else:
        detail = view.branch
    return one_line(f"{event.name} {status}: {one_line(view.title, 80)} ({one_line(detail, 160)})")

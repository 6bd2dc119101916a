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
from sequantd.process.spawn import BOUNDED, capture, launched
from sequantd.protocol import EventView, IssueView
from sequantd.text import one_line
from sequantd.variables import EVERY_CHILD, ON_THE_DESKTOP, select
from sequantd.workflow.reactions import PUBLISHED

logger = logging.getLogger(__name__)

KINDS = (ev.RunCompleted, ev.QueueHeld)
STATUSES = (*PUBLISHED, "blocked", "failed")
COMMAND_SECONDS = 30
TRIES = 5


class Notifier:
    def __init__(self, runtime: Runtime, environ: Mapping[str, str]) -> None:
        """Made before any work starts, so that a new command misses none of it."""
        self._runtime, self._log = runtime, runtime.log
        self._env = select(environ, EVERY_CHILD, ON_THE_DESKTOP)
        self._commands = {hashlib.sha256(each.encode()).hexdigest()[:16]: each for each in runtime.settings.notify}
        self._cursors = dict.fromkeys(self._commands, self._log.seq)
        with suppress(LogUnwritable):
            self._cursors = self._log.cursors(list(self._commands))

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for name in self._commands:
                nursery.start_soon(self._follow, name)

    async def _follow(self, name: str) -> None:
        log, after = self._log, self._cursors[name]
        while True:
            if not (found := log.read(after, 1, (), [ev.type_name(kind) for kind in KINDS])):
                after = log.seq
                await log.next_append(lambda record: isinstance(record.event, KINDS))
                continue
            event, after = found[0], found[0].seq
            if variables := self._variables(event):
                await self._deliver(name, event, variables)
                with suppress(LogUnwritable):  # at worst it is told twice
                    log.move_cursor(name, after)
            await trio.lowlevel.checkpoint()

    def _variables(self, event: EventView) -> dict[str, str] | None:
        """None if the event is no news."""
        error = event.data["error"]
        if event.ref is None:
            summary = one_line(f"The queue is held: {error['message']}")
            return {"SEQUANT_STATUS": "held", "SEQUANT_SUMMARY": summary, "SEQUANT_URL": ""}
        status = event.data["status"]
        if status not in STATUSES or self._log.is_imported(event.ref, event.run or 0):
            return None
        (view,) = self._log.views([event.ref])
        url = view.pr.url if view.pr and not error else view.url
        return {"SEQUANT_STATUS": status, "SEQUANT_SUMMARY": _summary(view, event), "SEQUANT_URL": url or ""}

    async def _deliver(self, name: str, event: EventView, variables: dict[str, str]) -> None:
        runtime, command = self._runtime, self._commands[name]
        for tried in range(TRIES):
            await trio.sleep(runtime.settings.retry_base_seconds * 2 ** (tried - 1) if tried else 0)
            if not (fault := await self._try(command, event, variables)):
                runtime.notify_faults.pop(name, None)
                return
            # Named by its place, since a webhook's address is a secret.
            fault = f"command {runtime.settings.notify.index(command) + 1} of daemon.notify {fault}"
            runtime.notify_faults[name] = fault
            logger.warning("%s", fault)
        logger.warning("event %s is given up on after %s tries", event.seq, TRIES)

    async def _try(self, command: str, event: EventView, variables: dict[str, str]) -> str | None:
        """Returns what went wrong."""
        env, line = self._env | variables | {BOUNDED: "1 2"}, codec.encode(event) + b"\n"
        with trio.move_on_after(COMMAND_SECONDS):
            try:
                done = await capture(launched(["/bin/sh", "-c", command]), Path("/"), env, line)
            except OSError as error:
                return f"could not be started: {error.strerror}"
            said = self._log.secrets.mask(done.stderr.decode(errors="replace")).strip().rpartition("\n")[2]
            return f"failed (exit {done.returncode}) {one_line(said, 200)}".strip() if done.returncode else None
        return f"did not finish in {COMMAND_SECONDS} seconds"


def _summary(view: IssueView, event: EventView) -> str:
    status, error = event.data["status"].replace("_", " "), event.data["error"]
    more = error["message"] if error else f"PR #{view.pr.number}" if view.pr else view.branch
    return one_line(f"{event.name} {status}: {one_line(view.title, 80)} ({one_line(more, 160)})")

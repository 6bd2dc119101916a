"""The part of `clean` that frees the sessions which an issue's agents have left in their own directories.

A session is ours only if the log names it. A person may have had others in the same worktree.
"""

from collections import defaultdict
from datetime import datetime
from pathlib import Path

import trio

from sequantd.agents.driver import Driver
from sequantd.engine.runtime import Runtime
from sequantd.model import events as ev
from sequantd.process.disk import size
from sequantd.protocol import DiskUsage
from sequantd.workflow.state import State


async def clean_sessions(runtime: Runtime, state: State, cutoff: datetime, *, dry_run: bool) -> list[DiskUsage]:
    """Free an idle issue's sessions, and return what was freed and kept.

    All go once the issue is resolved and has no worktree. Until then, those stay that a retry or `take --agent` would
    open, and those that began after `cutoff`.
    """
    (view,) = runtime.log.views([state.ref])
    finished = view.resolved is not None and not (view.worktree and Path(view.worktree).is_dir())
    needed = {state.attempts.session}
    if state.attempts.unfinished:
        needed.add(state.attempts.unfinished.session)
    if state.ref.purpose:
        needed.clear()  # a side run is neither retried nor taken

    began: dict[tuple[str, str], dict[str, datetime]] = defaultdict(dict)  # by agent and worktree, then by session
    for record in runtime.log.records(state.ref):
        if isinstance(record.event, ev.PhaseStarted):
            agent = record.event.driver or state.run.options.agent  # old events name neither
            worktree = record.event.directory or str(runtime.paths.worktree(state.ref))
            began[agent, worktree][record.event.session] = record.time

    items = []
    for (agent, worktree), sessions in began.items():
        driver = runtime.drivers[agent]
        kept = set()
        if not finished:
            kept = {session for session, time in sessions.items() if session in needed or time > cutoff}
        unneeded = sessions.keys() - kept
        for group, freed, note in ((unneeded, True, ""), (kept, False, "may still be opened")):
            found = await trio.to_thread.run_sync(_measure, driver, Path(worktree), group)
            if found:
                directory, used = found
                items.append(DiskUsage(state.ref, "sessions", str(directory), used, freed, note))
        if unneeded and not dry_run:
            await trio.to_thread.run_sync(driver.remove_sessions, Path(worktree), unneeded)
    return items


def _measure(driver: Driver, worktree: Path, sessions: set[str]) -> tuple[Path, int] | None:
    """Return the directory that holds these sessions and the bytes that they take, or None if they have no files."""
    files = driver.session_files(worktree, sessions)
    if not files:
        return None
    return files[0].parent, sum(map(size, files))

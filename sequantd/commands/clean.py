"""`clean`: show what the issues hold on disk, and free what can be made again."""

import shutil
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path

import trio

from sequantd import protocol as p
from sequantd.admission.refusals import raise_if_refused
from sequantd.backtest.leftovers import idle_clones
from sequantd.commands.clean_sessions import clean_sessions
from sequantd.commands.context import Daemon
from sequantd.commands.doctor import rehearsal
from sequantd.commands.reply import Send
from sequantd.engine.context import Context
from sequantd.engine.reports import TESTS_SUFFIX
from sequantd.engine.runtime import Runtime
from sequantd.engine.steps.cleanup import discard
from sequantd.errors import StepError, UserError
from sequantd.git.worktree_admin import set_aside
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.paths import SCRATCH_SUFFIXES
from sequantd.process.disk import free_bytes, size
from sequantd.protocol import DiskUsage
from sequantd.workflow import command_rules
from sequantd.workflow.state import State

OUTPUTS_KEPT_FOR = timedelta(days=7)


async def clean(request: p.CleanRequest, daemon: Daemon, send: Send) -> None:
    log = daemon.log
    cleaner = _Cleaner(daemon.runtime, dry_run=request.dry_run)
    refs = await daemon.projects.logged_refs(request.discard, Path(request.cwd))
    if refs:
        items = await cleaner.discard_worktrees(refs)
    else:
        items = await cleaner.clean_all()

    if any(item.freed for item in items) and not request.dry_run:
        short_of_room = [entry.ref for entry in log.queue() if entry.wait and entry.wait.reason == "disk"]
        log.append_all({ref: [ev.WaitEnded()] for ref in short_of_room})
    await send(p.CleanedReply(tuple(items), free_bytes(daemon.runtime.paths.state)))


class _Cleaner:
    """Each method frees one kind of thing, unless this is a dry run, and returns what it found."""

    def __init__(self, runtime: Runtime, *, dry_run: bool) -> None:
        self._runtime = runtime
        self._log = runtime.log
        self._dry_run = dry_run

    async def discard_worktrees(self, refs: Sequence[IssueRef]) -> list[DiskUsage]:
        """Remove these issues' worktrees, after a backup of what is not committed."""
        for ref in refs:
            self._require_idle(ref)
        return [await self._discard_worktree(ref) for ref in refs]

    async def _discard_worktree(self, ref: IssueRef) -> DiskUsage:
        self._require_idle(ref)
        async with self._runtime.lock(ref):
            ctx = Context(self._runtime, self._require_idle(ref))
            path = ctx.worktree
            if not path.is_dir():
                return DiskUsage(ref, "worktree", str(path), bytes=0, freed=False, note="it has none")
            await ctx.bare_branch.backup.require_saveable()
            used = await _size(path)
            note = ""
            if not self._dry_run:
                backup = await discard(ctx, with_branch=False)
                if backup:
                    note = f"saved as {backup}"
            return DiskUsage(ref, "worktree", str(path), used, freed=True, note=note)

    async def clean_all(self) -> list[DiskUsage]:
        """Free the installed dependencies of idle issues, old sessions, scratch worktrees and old outputs."""
        paths = self._runtime.paths
        views = self._log.views()
        items = []
        for view in views:
            if view.worktree and Path(view.worktree).is_dir():
                items += await self._clean_worktree(view.ref, Path(view.worktree))

        for stream in (*(view.ref for view in views), *self._log.side_runs()):
            items += await self._clean_sessions(stream)

        for directory in sorted(paths.all_backtests.glob("*")):
            items += await self._remove_backtest_clones(directory)

        queue = self._log.queue()
        in_use = self._runtime.leases or self._runtime.lock(rehearsal.LOCK).locked()
        if not in_use and not any(entry.active for entry in queue):
            items += await self._remove_scratch_worktrees()

        live = {entry.ref for entry in queue}
        owners = {paths.outputs(ref): ref for ref in (*(view.ref for view in views), *live)}
        shown_by_status = {check.output_file for view in views for check in view.checks if check.outcome != "passed"}
        unresolved = {view.ref for view in views if view.resolved is None}
        for directory in sorted((paths.state / "outputs").glob("*")):
            ref = owners.get(directory)
            if ref not in live:
                files = [file for file in directory.glob("*.log") if str(file) not in shown_by_status]
                if ref not in unresolved:  # whose next run may build on the results of each test
                    files += directory.glob(f"*{TESTS_SUFFIX}")
                items += self._remove_old_outputs(ref, directory, files)
            for kept in sorted(directory.glob("*-kept")):
                items.append(
                    DiskUsage(ref, "outputs", str(kept), await _size(kept), freed=False, note="may be the only copy")
                )
        return items

    async def _clean_worktree(self, ref: IssueRef, path: Path) -> list[DiskUsage]:
        total = await _size(path)
        dependencies = []
        note = ""
        try:
            self._require_idle(ref)
            async with self._runtime.lock(ref):
                dependencies = await self._remove_dependencies(self._require_idle(ref))
        except UserError:
            note = "in use"
        except (StepError, OSError) as error:
            note = str(error)
        rest = total - sum(item.bytes for item in dependencies)
        return [DiskUsage(ref, "worktree", str(path), rest, freed=False, note=note), *dependencies]

    async def _remove_dependencies(self, state: State) -> list[DiskUsage]:
        """Remove what setup has installed in a worktree."""
        ref = state.ref
        paths = await Context(self._runtime, state).bare_branch.backup.dependencies()
        items = [DiskUsage(ref, "dependencies", str(path), await _size(path), freed=True) for path in paths]
        if paths and not self._dry_run:
            self._require_idle(ref)
            self._log.append(ref, ev.DependenciesDropped(tuple(map(str, paths))))
            for path in paths:
                await trio.to_thread.run_sync(shutil.rmtree, path)
        return items

    async def _clean_sessions(self, ref: IssueRef) -> list[DiskUsage]:
        """Free an issue's sessions that nothing needs. Those of a live or taken issue are not looked at."""
        cutoff = self._runtime.clock() - OUTPUTS_KEPT_FOR
        try:
            self._require_idle(ref)
            async with self._runtime.lock(ref):
                return await clean_sessions(self._runtime, self._require_idle(ref), cutoff, dry_run=self._dry_run)
        except UserError:
            return []
        except OSError as error:
            return [DiskUsage(ref, "sessions", str(error.filename), bytes=0, freed=False, note=error.strerror or "")]

    async def _remove_scratch_worktrees(self) -> list[DiskUsage]:
        """Remove the clean checkouts of issues that are waiting, and those that a killed daemon has left."""
        paths = sorted(path for path in self._runtime.paths.worktrees.glob("*") if path.suffix in SCRATCH_SUFFIXES)
        if not self._dry_run:
            paths = [set_aside(path) for path in paths]  # all at once, since a step may start meanwhile
        items = []
        for path in paths:
            items.append(DiskUsage(None, "worktree", str(path), await _size(path), freed=True, note="a scratch one"))
            if not self._dry_run:
                await trio.to_thread.run_sync(partial(shutil.rmtree, path, ignore_errors=True))
        return items

    async def _remove_backtest_clones(self, directory: Path) -> list[DiskUsage]:
        """Remove what a checkout's unfinished backtests have left, unless one is under way."""
        lock = self._runtime.lock(str(directory))
        if lock.locked():
            return []
        items = []
        async with lock:
            for clone in idle_clones(self._runtime, directory):
                used = sum([await _size(place) for place in clone.places()])
                ref = clone.name if isinstance(clone.name, IssueRef) else None
                items.append(DiskUsage(ref, "worktree", str(clone.root), used, freed=True, note="a backtest's clone"))
                if not self._dry_run:
                    await clone.discard()
        return items

    def _remove_old_outputs(self, ref: IssueRef | None, directory: Path, files: Sequence[Path]) -> list[DiskUsage]:
        """Remove old outputs and transcripts. The patches and files beside them may be the one copy of something."""
        cutoff = (self._runtime.clock() - OUTPUTS_KEPT_FOR).timestamp()
        old = [file for file in files if file.stat().st_mtime < cutoff]
        if not old:
            return []
        item = DiskUsage(ref, "outputs", str(directory), sum(map(size, old)), freed=True)
        if not self._dry_run:
            for file in old:
                file.unlink(missing_ok=True)
        return [item]

    def _require_idle(self, ref: IssueRef) -> State:
        """Return the issue's state, unless it is live or taken.

        Ask before waiting for the issue's lock, which an actor keeps for long, and again with the lock.
        """
        state = self._log.known(ref)
        raise_if_refused(command_rules.check("clean", state))
        return state


async def _size(path: Path) -> int:
    return await trio.to_thread.run_sync(size, path)

"""`clean`: what the issues hold on disk, and freeing what can be made again."""

import shutil
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import trio

from sequantd.engine.context import Context
from sequantd.engine.runtime import Runtime
from sequantd.engine.steps.worktree import discard
from sequantd.errors import StepError, UserError
from sequantd.git.worktree_admin import set_aside
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.paths import SCRATCH
from sequantd.process.disk import free_bytes, size
from sequantd.protocol import CleanedReply, Holding
from sequantd.workflow.state import State

OLD = timedelta(days=7)


class Cleaning:
    def __init__(self, runtime: Runtime, *, dry_run: bool) -> None:
        self._runtime, self._log, self._dry_run = runtime, runtime.log, dry_run

    async def clean(self) -> CleanedReply:
        items, views = [], self._log.views()
        for view in views:
            if view.worktree and Path(view.worktree).is_dir():
                items += await self._worktree(view.ref, Path(view.worktree))
        refs = {self._runtime.paths.outputs(view.ref): view.ref for view in views}
        live = {entry.ref for entry in self._log.queue()}
        if not (self._runtime.leases or any(entry.active for entry in self._log.queue())):
            items += await self._leftovers()
        shown = {check.output_file for view in views for check in view.checks if check.outcome != "passed"}
        for directory in sorted((self._runtime.paths.state / "outputs").glob("*")):
            if refs.get(directory) not in live and (old := [f for f in self._old(directory) if str(f) not in shown]):
                items.append(Holding(refs.get(directory), "outputs", str(directory), sum(map(size, old)), True))
                for file in () if self._dry_run else old:
                    file.unlink(missing_ok=True)
            for kept in sorted(directory.glob("*-kept")):
                taken_up = await trio.to_thread.run_sync(size, kept)
                items.append(
                    Holding(refs.get(directory), "outputs", str(kept), taken_up, False, "may be the only copy")
                )
        return self._reply(items)

    async def discard(self, refs: tuple[IssueRef, ...]) -> CleanedReply:
        for ref in refs:
            self._idle(ref)
        items = []
        for ref in refs:
            async with self._runtime.lock(self._idle(ref).ref):
                ctx = Context(self._runtime, self._idle(ref))
                if not ctx.worktree.is_dir():
                    items.append(Holding(ref, "worktree", str(ctx.worktree), 0, False, "it has none"))
                    continue
                await ctx.bare_branch.backup.require_saveable()
                taken_up = await trio.to_thread.run_sync(size, ctx.worktree)
                saved = None if self._dry_run else await discard(ctx, with_branch=False)
                items.append(
                    Holding(ref, "worktree", str(ctx.worktree), taken_up, True, f"saved as {saved}" if saved else "")
                )
        return self._reply(items)

    async def _worktree(self, ref: IssueRef, path: Path) -> list[Holding]:
        items = []
        whole, note = await trio.to_thread.run_sync(size, path), ""
        try:
            async with self._runtime.lock(self._idle(ref).ref):
                items = await self._dependencies(Context(self._runtime, self._idle(ref)))
        except UserError:
            note = "in use"
        except (StepError, OSError) as error:
            note = str(error)
        rest = whole - sum(item.bytes for item in items)
        return [Holding(ref, "worktree", str(path), rest, False, note), *items]

    async def _dependencies(self, ctx: Context) -> list[Holding]:
        paths = await ctx.bare_branch.backup.dependencies()
        sizes = [await trio.to_thread.run_sync(size, path) for path in paths]
        if paths and not self._dry_run:
            self._log.append(self._idle(ctx.state.ref).ref, ev.DependenciesDropped(tuple(map(str, paths))))
            for path in paths:
                await trio.to_thread.run_sync(shutil.rmtree, path)
        return [Holding(ctx.state.ref, "dependencies", str(p), n, True) for p, n in zip(paths, sizes, strict=True)]

    async def _leftovers(self) -> list[Holding]:
        """The scratch worktrees of a daemon that was killed. They are moved first, since a step may start meanwhile."""
        items, found = [], sorted(self._runtime.paths.worktrees.glob(f"*{SCRATCH}"))
        for path in found if self._dry_run else [set_aside(path) for path in found]:
            taken_up = await trio.to_thread.run_sync(size, path)
            items.append(Holding(None, "worktree", str(path), taken_up, True, "a scratch one"))
            if not self._dry_run:
                await trio.to_thread.run_sync(shutil.rmtree, path, True)
        return items

    def _old(self, directory: Path) -> Iterator[Path]:
        """Only outputs and transcripts. The patches and files beside them may be the one copy of something."""
        before = (self._runtime.clock() - OLD).timestamp()
        return (file for file in directory.glob("*.log") if file.stat().st_mtime < before)

    def _idle(self, ref: IssueRef) -> State:
        """Asked before waiting for the issue's lock, which an actor keeps for long, and again once it is had."""
        state = self._log.known(ref)
        if state.scheduling.taken:
            raise UserError(f"{ref.short_name} is taken", "Release or cancel it first.")
        if state.live:
            raise UserError(f"{ref.short_name} has not stopped", "Cancel it first.")
        return state

    def _reply(self, items: list[Holding]) -> CleanedReply:
        if any(item.freed for item in items) and not self._dry_run:
            short = (entry for entry in self._log.queue() if entry.wait and entry.wait.reason == "disk")
            self._log.append_all({entry.ref: [ev.WaitEnded()] for entry in short})
        return CleanedReply(tuple(items), free_bytes(self._runtime.paths.state))

"""A run's services, setup and checks in a scratch worktree, with no issue and no agent."""

import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import trio
from msgspec.structs import replace

from sequantd.engine.context import Context
from sequantd.engine.runtime import Runtime
from sequantd.engine.steps import services
from sequantd.engine.steps.baseline import preparations, run_on_base
from sequantd.git.worktree import Worktree
from sequantd.model import events as ev
from sequantd.model.options import Service
from sequantd.model.results import CHANGED_FILES, CheckEdit, CommandResult
from sequantd.paths import SCRATCH
from sequantd.process.disk import require_room_for_worktree
from sequantd.protocol import CheckedView
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.scheduler.schedule import Lease, free_slot, slots_in_use
from sequantd.workflow.state import State

Tell = Callable[[str], Awaitable[None]]
Alter = Callable[[Worktree, str], Awaitable[bool]]


@dataclass(frozen=True)
class Trial(Context):
    """A step's context for a state that is in no stream."""

    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def progress(self, text: str, phase: str | None = None, iteration: int | None = None) -> None:
        pass

    @property
    def worktree(self) -> Path:
        return Path(f"{super().worktree}{SCRATCH}")

    def output_file(self, name: str) -> Path:
        return super().output_file(f"{next(self.numbers)}-{name}")


@dataclass(frozen=True)
class TrialResult:
    base: str
    commit: str
    results: tuple[CheckedView, ...]


async def trial(runtime: Runtime, state: State, tell: Tell, alter: Alter | None = None) -> TrialResult:
    """Tells what it is about to do. `alter` gets the worktree of the base's commit first, and says whether to go on."""
    require_room_for_worktree(runtime.paths.worktrees, runtime.settings.min_free_disk_mb)
    async with _slot(runtime, state, tell) as (slot, results), runtime.drain.step():
        ctx = Trial(runtime, replace(state, scheduling=replace(state.scheduling, slot=slot)))
        base, commit = await ctx.branch.base()
        await tell(f"on {base} at {commit[:7]}, in slot {slot}")
        async with ctx.branch.base_worktree(commit) as files:
            try:
                if alter is None or await alter(files, commit):
                    edits = await _run_all(ctx, files, tell, results)
                    if alter and edits:
                        await _fail_new_edits(ctx, files, commit, edits, tell, results)
            finally:
                with trio.move_on_after(services.LEAVE_SECONDS, shield=True):
                    downs = await services.bring_down(ctx, state.run.options.services[: len(ctx.running)])
                    results += [_view(ctx, "service", result) for result in downs]
    return TrialResult(base, commit, tuple(results))


async def _run_all(ctx: Trial, files: Worktree, tell: Tell, results: list[CheckedView]) -> list[CheckEdit]:
    """Add each command's result to `results`. Returns what the checks changed in tracked files."""
    for each in preparations(ctx):
        if isinstance(each, Service):
            await tell(f"service: {each.up}")
            results.append(_view(ctx, "service", await services.bring_up(ctx, each)))
        else:
            await tell(f"setup: {each}")
            result, _ = await run_on_base(ctx, "setup", each, files)
            results.append(_view(ctx, "setup", result))
        if not results[-1].passed:
            return []
    edits = []
    for check in ctx.state.run.options.checks:
        await tell(f"checks: {check}")
        result, edit = await run_on_base(ctx, "checks", check, files)
        results.append(_view(ctx, "checks", result))
        if edit:
            await tell(f"note: `{check}` changes tracked files, such as {edit.paths[0]}")
            edits.append(edit)
    return edits


async def _fail_new_edits(
    ctx: Trial, files: Worktree, base: str, edits: list[CheckEdit], tell: Tell, results: list[CheckedView]
) -> None:
    """A check that changes tracked files has not passed, unless it changes them on the base too."""
    await files.git.run(files.path, "reset", "-q", "--hard", base)
    for edit in edits:
        await tell(f"checks on the base: {edit.command}")
        _, on_base = await run_on_base(ctx, "checks", edit.command, files)
        if not edit.beyond([on_base] if on_base else []):
            continue
        for at, view in enumerate(results):
            if (view.kind, view.command) == ("checks", edit.command) and view.passed:
                results[at] = replace(view, passed=False, outcome=CHANGED_FILES, output=edit.patch)


def _view(ctx: Trial, kind: str, result: CommandResult) -> CheckedView:
    output = ctx.runtime.log.secrets.mask(result.output, ctx.state.ref)
    return CheckedView(kind, result.command, result.passed, result.outcome, result.duration, output, result.output_file)


@asynccontextmanager
async def _slot(runtime: Runtime, state: State, tell: Tell) -> AsyncIterator[tuple[int, list[CheckedView]]]:
    """The lease counts against the repository's cap from the start, so no queued issue slips in ahead."""
    log, target, cap = runtime.log, state.run.target, state.run.options.slots
    lease = Lease(target.project, free_slot(slots_in_use(log.queue(), runtime.leases)))
    results: list[CheckedView] = []
    log.append(DAEMON, ev.TrialStarted(target.checkout, lease.slot))
    runtime.leases.append(lease)

    def full() -> bool:
        return cap is not None and sum(each.active and each.project == target.project for each in log.queue()) >= cap

    success = False
    try:
        if full():
            await tell(f'waiting: all {cap} of the repository\'s "slots" are busy')
        while full():
            await log.next_append(lambda record: not isinstance(record.event, ev.Progress))
        yield lease.slot, results
        success = all(result.passed for result in results)
    finally:
        runtime.leases.remove(lease)
        await log.append_with_retry({DAEMON: [ev.TrialEnded(target.checkout, success)]})

"""Steps that run the user's commands: `setup` and `checks`."""

from pathlib import Path

from sequantd.actors.context import Context
from sequantd.actors.worktree import unchanged
from sequantd.errors import StepError
from sequantd.settings.lockfiles import default_setup
from sequantd.workflow import events as ev
from sequantd.workflow.results import CommandResult
from sequantd.workflow.steps import RunChecks


async def setup(ctx: Context) -> None:
    commands = _setup_commands(ctx, ctx.worktree)
    if ctx.state.work.writing:  # first, since recovery from here on goes back to what is staged
        await ctx.branch.stage()
    await ctx.append(ev.SetupStarted(commands))
    duration = 0.0
    for command in commands:
        async with unchanged(ctx):
            result = await _run(ctx, "setup", command, ctx.worktree)
        if not result.passed:
            message = f"The setup command `{command}` {result.outcome}."
            raise StepError("environment", message, 'Mend it, or the "setup" setting', result.output)
        duration += result.duration
    await ctx.append(ev.SetupCompleted(round(duration, 3)))


async def checks(ctx: Context, step: RunChecks) -> None:
    tip = ctx.state.work.tip
    commit = tip.base if step.on_base else tip.head
    await ctx.append(ev.ChecksStarted(commit, step.on_base))
    results = []
    if step.on_base:
        async with ctx.branch.base_worktree() as path:
            if await _set_up(ctx, path):
                results = [await _run(ctx, "checks", command, path) for command in ctx.state.run.options.checks]
    else:
        for command in ctx.state.run.options.checks:
            async with unchanged(ctx):  # or one that fixes files would let the next one pass
                results.append(await _run(ctx, "checks", command, ctx.worktree))
    await ctx.append(ev.ChecksCompleted(commit, step.on_base, tuple(results)))


async def _set_up(ctx: Context, path: Path) -> bool:
    for command in _setup_commands(ctx, path):
        if not (await _run(ctx, "setup", command, path)).passed:
            return False
    return True


def _setup_commands(ctx: Context, path: Path) -> tuple[str, ...]:
    chosen = ctx.state.run.options.setup
    return default_setup(path) if chosen is None else chosen


async def _run(ctx: Context, kind: str, command: str, path: Path) -> CommandResult:
    ctx.progress(f"{kind}{'' if path == ctx.worktree else ' on the base'}: {command}")
    timeout = ctx.state.run.options.timeout
    return await ctx.services.shell.run(command, path, ctx.env(kind, path), timeout, ctx.output_file(f"{kind}.log"))

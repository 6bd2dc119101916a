"""Steps that run the user's commands: `setup` and `checks`."""

from pathlib import Path

from sequantd.actors.context import Context
from sequantd.actors.hosting import lost_one
from sequantd.actors.worktree import unchanged
from sequantd.errors import StepError
from sequantd.git.files import Files
from sequantd.settings.lockfiles import default_setup
from sequantd.workflow import events as ev
from sequantd.workflow.results import CommandResult
from sequantd.workflow.steps import RunChecks


async def setup(ctx: Context) -> None:
    commands = setup_commands(ctx, ctx.worktree)
    if ctx.state.work.writing:  # first, since recovery from here on goes back to what is staged
        await ctx.branch.stage()
    await ctx.append(ev.SetupStarted(commands))
    duration = 0.0
    for command in commands:
        async with unchanged(ctx):
            result = await _run(ctx, "setup", command, ctx.worktree)
        if not result.passed:
            wrapper = ctx.state.run.options.wrapper
            message = f"The setup command `{command}`{f' under `{wrapper}`' if wrapper else ''} {result.outcome}."
            remedy = "Mend it or the settings, and try that with `sequantctl check`"
            raise StepError("environment", message, remedy, result.output)
        duration += result.duration
    await ctx.append(ev.SetupCompleted(round(duration, 3)))


async def checks(ctx: Context, step: RunChecks) -> None:
    tip, commands = ctx.state.work.tip, ctx.state.run.options.checks
    commit = tip.base if step.on_base else tip.head
    await ctx.append(ev.ChecksStarted(commit, step.on_base))
    results = []
    if step.on_base:
        async with ctx.branch.base_worktree(commit) as files:
            if await _set_up(ctx, files):
                results = [await run_on_base(ctx, "checks", command, files) for command in commands]
    else:
        for command in commands:
            async with unchanged(ctx):  # or one that fixes files would let the next one pass
                results.append(await _run(ctx, "checks", command, ctx.worktree))
    if all(result.passed for result in results) or not await lost_one(ctx):
        await ctx.append(ev.ChecksCompleted(commit, step.on_base, tuple(results)))


def setup_commands(ctx: Context, path: Path) -> tuple[str, ...]:
    """Never none under a wrapper: a broken one is then found here, and not taken for the agent's failure."""
    options = ctx.state.run.options
    commands = default_setup(path) if options.setup is None else options.setup
    return commands or (("true",) if options.wrapper else ())


async def run_on_base(ctx: Context, kind: str, command: str, files: Files) -> CommandResult:
    result = await _run(ctx, kind, command, files.path)
    await files.discard_unstaged(None)
    return result


async def _set_up(ctx: Context, files: Files) -> bool:
    for command in setup_commands(ctx, files.path):
        if not (await run_on_base(ctx, "setup", command, files)).passed:
            return False
    return True


async def _run(ctx: Context, kind: str, command: str, path: Path) -> CommandResult:
    ctx.progress(f"{kind}{'' if path == ctx.worktree else ' on the base'}: {command}")
    env, timeout = ctx.environment(kind, path), ctx.state.run.options.timeout
    return await ctx.services.shell.run(command, path, env, timeout, ctx.output_file(f"{kind}.log"))

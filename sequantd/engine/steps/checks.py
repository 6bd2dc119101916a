"""Steps that run the user's commands: `setup` and `checks`."""

from sequantd.engine.context import Context
from sequantd.engine.steps.services import lost_one
from sequantd.engine.steps.worktree import unchanged
from sequantd.errors import StepError
from sequantd.git.worktree import Edits
from sequantd.model import events as ev
from sequantd.model.results import MAX_EDITED_PATHS, CheckEdit, CommandResult
from sequantd.settings.lockfiles import default_setup
from sequantd.text import excerpt


async def setup(ctx: Context) -> None:
    commands = setup_commands(ctx)
    if ctx.state.implementation.pending:  # first, since recovery from here on goes back to what is staged
        await ctx.branch.stage()
    await ctx.append(ev.SetupStarted(commands))
    duration = 0.0
    for command in commands:
        async with unchanged(ctx):
            result = await run(ctx, "setup", command)
        if not result.passed:
            wrapper = ctx.state.run.options.wrapper
            message = f"The setup command `{command}`{f' under `{wrapper}`' if wrapper else ''} {result.outcome}."
            remedy = "Fix it or the settings, and try that with `sequantctl check`"
            raise StepError("environment", message, remedy, result.output)
        duration += result.duration
    await ctx.append(ev.SetupCompleted(round(duration, 3)))


async def checks(ctx: Context) -> None:
    commit, results, edits = ctx.state.tip.head, [], []
    await ctx.append(ev.ChecksStarted(commit, on_base=False))
    for command in ctx.state.run.options.checks:
        async with unchanged(ctx) as undone:  # or one that fixes files would let the next one pass
            results.append(await run(ctx, "checks", command))
        if undone.edits:
            edits.append(check_edit(ctx, command, undone.edits))
    if all(result.passed for result in results) or not await lost_one(ctx):
        await ctx.append(ev.ChecksCompleted(commit, False, tuple(results), tuple(edits)))


def check_edit(ctx: Context, command: str, edits: Edits) -> CheckEdit:
    patch = excerpt(ctx.mask(edits.patch.decode(errors="replace")))
    return CheckEdit(command, edits.paths[:MAX_EDITED_PATHS], patch)


def setup_commands(ctx: Context) -> tuple[str, ...]:
    """Never none under a wrapper: a broken one is then found here, and not taken for the agent's failure."""
    options = ctx.state.run.options
    commands = default_setup(ctx.worktree) if options.setup is None else options.setup
    return commands or (("true",) if options.wrapper else ())


async def run(ctx: Context, kind: str, command: str) -> CommandResult:
    ctx.progress(f"{kind}{' on the old source' if ctx.elsewhere else ''}: {command}")
    env, timeout = await ctx.environment_with_git(kind), ctx.state.run.options.timeout
    return await ctx.runtime.shell.run(command, ctx.worktree, env, timeout, ctx.output_file(f"{kind}.log"))

"""The steps that run `setup` and `checks` in the issue's worktree."""

from sequantd.engine.context import Context
from sequantd.engine.issue_commands import branch_sequencer
from sequantd.engine.steps.commit import stage
from sequantd.engine.steps.services import service_has_died
from sequantd.errors import StepError
from sequantd.model import events as ev
from sequantd.model.results import CommandResult


async def setup(ctx: Context) -> None:
    """Run the setup commands. The first that fails, fails the step."""
    sequencer = branch_sequencer(ctx)
    commands = sequencer.setup_commands()
    if ctx.state.implementation.pending:
        await stage(ctx)  # first, since recovery from here on goes back to what is staged
    await ctx.append(ev.SetupStarted(commands))
    results = await sequencer.run_setup(commands)
    for result in results:
        if not result.passed:
            raise _setup_error(result, ctx.state.run.options.wrapper)
    duration = sum((result.duration for result in results), start=0.0)
    await ctx.append(ev.SetupCompleted(round(duration, 3)))


async def checks(ctx: Context) -> None:
    """Run the checks on the branch's head. Their results are dropped if they failed and a service has died."""
    commit = ctx.state.tip.head
    await ctx.append(ev.ChecksStarted(commit, on_base=False))
    checked = await branch_sequencer(ctx).run_checks(ctx.state.run.options.checks)
    all_passed = all(result.passed for result in checked.results)
    if not all_passed and await service_has_died(ctx):
        return
    await ctx.append(ev.ChecksCompleted(commit, on_base=False, results=checked.results, edits=checked.edits))


def _setup_error(result: CommandResult, wrapper: str | None) -> StepError:
    command = f"`{result.command}`"
    if wrapper:
        command += f" under `{wrapper}`"
    remedy = "Fix it or the settings, and try that with `sequantctl check`"
    return StepError("environment", f"The setup command {command} {result.outcome}.", remedy, result.output)

"""The steps that start and stop the repository's `services` for an issue."""

from sequantd.engine.context import Context
from sequantd.engine.issue_commands import branch_sequencer
from sequantd.engine.project_commands import Sequencer, require_within_limits
from sequantd.engine.project_commands import end_processes as end_processes
from sequantd.errors import LimitError, StepError
from sequantd.model import events as ev
from sequantd.model.options import Service
from sequantd.workflow.retry_policy import FIX_THE_SERVICE, after_service_loss

STOP_SERVICES_SECONDS = 15  # for the `down` commands at a shutdown, of the 30 that systemd allows


async def start(ctx: Context, service: Service) -> None:
    """Start one service in the issue's worktree, and wait until it is ready."""
    result = await branch_sequencer(ctx).start_service(service)
    if result.passed:
        return
    require_within_limits(result)
    outcome = result.outcome
    if result.exit_code is None:
        outcome = f"was not ready in {service.timeout:g} seconds"
    raise StepError("environment", f"The service `{service.up}` {outcome}.", FIX_THE_SERVICE, result.output)


async def stop(ctx: Context, count: int) -> None:
    """Stop the first `count` services in the issue's worktree."""
    await stop_with(ctx, branch_sequencer(ctx), count)


async def stop_with(ctx: Context, sequencer: Sequencer, count: int) -> None:
    """Stop the first `count` services in the sequencer's worktree, and log the `down` commands that failed."""
    await ctx.append(ev.ServicesStopRequested())
    results = await sequencer.stop_services(count)
    await ctx.append(ev.ServicesStopped(tuple(result for result in results if not result.passed)))


async def service_has_died(ctx: Context, sequencer: Sequencer) -> bool:
    """Return whether a service has died, and log it if so. What fails for want of it is not the agent's to fix."""
    dead = await sequencer.dead_service()
    if dead is None:
        return False
    service, process = dead
    reached = process.limit_reached
    if reached:  # as it would again after a restart
        raise LimitError(f"`{service.up}`", reached, process.output)
    await ctx.append(*after_service_loss(ctx.state, service, process.output))
    return True

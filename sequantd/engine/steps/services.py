"""Steps that start and stop the repository's `services`."""

from contextlib import nullcontext, suppress

import trio

from sequantd.engine.context import Context
from sequantd.errors import Outage, StepError
from sequantd.model import events as ev
from sequantd.model.options import Service
from sequantd.model.results import CommandResult
from sequantd.process.disk import require_room
from sequantd.process.shell import Background
from sequantd.text import excerpt
from sequantd.workflow.retry_policy import FIX_THE_SERVICE, after_service_loss

POLL_SECONDS = 0.2
SETTLE_SECONDS = 1
DOUBT_SECONDS = 20  # if it seemed ready before it was started
LEAVE_SECONDS = 15  # for the `down` commands at a shutdown, of the 30 that systemd allows


async def start(ctx: Context, service: Service) -> None:
    await ctx.append(ev.ServiceStarted(service.name, service.after_setup))
    async with nullcontext() if ctx.elsewhere else ctx.bare_branch.files.recording_service():
        result = await bring_up(ctx, service)
    if not result.passed:
        require_room(ctx.worktree)
        how = f"was not ready in {service.timeout:g} seconds" if result.exit_code is None else result.outcome
        raise StepError("environment", f"The service `{service.up}` {how}.", FIX_THE_SERVICE, result.output)
    await ctx.append(ev.ServiceReady(service.name, result.duration))


async def stop(ctx: Context, begun: int) -> None:
    await ctx.append(ev.ServicesStopRequested())
    results = await bring_down(ctx, ctx.state.run.options.services[:begun])
    await ctx.append(ev.ServicesStopped(tuple(result for result in results if not result.passed)))


async def lost_one(ctx: Context) -> bool:
    """True, with that logged, if a service has died. What fails for want of it is not the agent's to fix."""
    for service, background in zip(ctx.state.run.options.services, ctx.running, strict=False):
        if background.failure is not None or (service.ready and not (await _run(ctx, service, service.ready)).passed):
            await ctx.append(*after_service_loss(ctx.state, service, background.output))
            return True
    return False


async def bring_up(ctx: Context, service: Service) -> CommandResult:
    shell, began = ctx.runtime.shell, trio.current_time()
    ctx.progress(f"service: {service.up}")
    if not ctx.running:
        await shell.empty(ctx.runtime.paths.scratch(ctx.state.ref))
    answered = service.ready and (await _run(ctx, service, service.ready)).passed
    environment = await ctx.environment_with_git("service", f"service-{len(ctx.running)}")
    background = await shell.start(service.up, ctx.worktree, environment, ctx.output_file("service.log"))
    ctx.running.append(background)

    probe, exit_code = None, None
    with trio.move_on_after(service.timeout):
        if service.ready is None:
            await background.returned()
        while service.ready and background.failure is None:
            if (probe := await _run(ctx, service, service.ready)).passed:
                exit_code = 0
                await _settle(background, DOUBT_SECONDS if answered else SETTLE_SECONDS)
                break
            await trio.sleep(POLL_SECONDS)
        exit_code = background.failure or 0

    said = background.output
    if answered and exit_code:
        said += f"\nSomething else had answered `{service.ready}` before this was started."
    if exit_code is None:
        said += f"\n$ {service.ready}\n{probe.output}" if probe else "\nOne that stays in the foreground needs `ready`."
    duration = round(trio.current_time() - began, 3)
    return CommandResult(service.up, exit_code, duration, excerpt(said), str(background.file))


async def bring_down(ctx: Context, services: tuple[Service, ...]) -> list[CommandResult]:
    """Last started, first stopped. Whatever goes wrong, the rest are stopped all the same."""
    results = []
    try:
        for service in reversed(services):
            if service.down:
                ctx.progress(f"service: {service.down}")
                try:
                    results.append(await _run(ctx, service, service.down, "down"))
                except (OSError, Outage, StepError) as error:
                    results.append(CommandResult(service.down, 127, 0, str(error)))
    finally:
        await end_processes(ctx.running)
    with suppress(OSError):
        await ctx.runtime.shell.empty(ctx.runtime.paths.scratch(ctx.state.ref))
    return results


async def end_processes(running: list[Background]) -> None:
    while running:
        await running.pop().end()


async def _settle(background: Background, seconds: float) -> None:
    """`up` may have more to do, or be about to find that what answered on its port is someone else's."""
    with trio.move_on_after(seconds):
        await background.returned()


async def _run(ctx: Context, service: Service, command: str, kind: str = "ready") -> CommandResult:
    output = ctx.output_file(f"service-{kind}.log")
    environment = await ctx.environment_with_git("service")
    return await ctx.runtime.shell.run(command, ctx.worktree, environment, service.timeout, output)

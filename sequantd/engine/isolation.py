"""Sets up what all the sandboxes of one issue share: a private network, and limits on their resources."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from sequantd.engine import confinement
from sequantd.engine.runtime import Runtime
from sequantd.engine.workplace import Isolation
from sequantd.errors import StepError
from sequantd.model.hosts import AllowList, Refusal
from sequantd.model.options import Options
from sequantd.network.private_network import open_private_network


@asynccontextmanager
async def isolated(
    runtime: Runtime,
    options: Options,
    on_refused: Callable[[Refusal], None] = lambda refusal: None,
    *,
    any_public_host: bool = False,
) -> AsyncIterator[Isolation]:
    """Yield what the settings ask for, or raise `StepError`. With `any_public_host`, only private ones are refused."""
    settings = options.sandbox
    bwrap = None
    if settings.has_allow_list or settings.has_limits:
        bwrap = confinement.program_for(options, runtime.settings, runtime.bubblewrap)
    async with AsyncExitStack() as stack:
        network = None
        limits = None
        try:
            if bwrap and settings.has_limits:
                limiting = runtime.limiter.limit(bwrap, settings.memory_mb, settings.processes)
                limits = await stack.enter_async_context(limiting)
            if bwrap and settings.has_allow_list:
                allow_list = AllowList.of(settings.allow_hosts, await runtime.registries.hosts())
                allow_list = replace(allow_list, any_public_host=any_public_host)
                opening = open_private_network(bwrap, runtime.environments.base, allow_list, on_refused)
                network = await stack.enter_async_context(opening)
        except OSError as error:
            message = f"The sandbox's network or limits cannot be set up: {error}."
            raise StepError("environment", message, "Run `sequantctl doctor`, and fix what it reports") from error
        yield Isolation(network, limits)

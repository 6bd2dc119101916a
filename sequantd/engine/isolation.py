"""Sets up what all the sandboxes of one issue share: a private network, and limits on their resources.

Each function raises `StepError` if the settings ask for something that this machine cannot provide.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace

from sequantd.engine import confinement
from sequantd.engine.runtime import Runtime
from sequantd.engine.workplace import Isolation
from sequantd.errors import StepError
from sequantd.model.allow_list import AllowList
from sequantd.model.hosts import Refusal
from sequantd.model.options import Options
from sequantd.network.private_network import PrivateNetwork, open_private_network
from sequantd.process.sandbox.limits import Limits

OnRefused = Callable[[Refusal], None]


def _ignore(refusal: Refusal) -> None:
    pass


@asynccontextmanager
async def isolated(
    runtime: Runtime, options: Options, on_refused: OnRefused = _ignore, *, any_public_host: bool = False
) -> AsyncIterator[Isolation]:
    """Yield the limits and the network. With `any_public_host`, the network refuses only private hosts."""
    async with (
        limits_for(runtime, options) as limits,
        network_for(runtime, options, on_refused, any_public_host=any_public_host) as network,
    ):
        yield Isolation(network, limits)


@asynccontextmanager
async def limits_for(runtime: Runtime, options: Options) -> AsyncIterator[Limits | None]:
    """Yield the limits, or None if there are none, or there is no sandbox to limit."""
    settings = options.sandbox
    limits = None
    async with AsyncExitStack() as stack:
        if settings.has_limits:
            bwrap = confinement.program_for(options, runtime.settings, runtime.bubblewrap)
            if bwrap:
                with _setting_up("The sandbox's limits"):
                    limiting = runtime.limiter.limit(bwrap, settings.memory_mb, settings.processes)
                    limits = await stack.enter_async_context(limiting)
        yield limits


@asynccontextmanager
async def network_for(
    runtime: Runtime, options: Options, on_refused: OnRefused = _ignore, *, any_public_host: bool = False
) -> AsyncIterator[PrivateNetwork | None]:
    """Yield the private network, or None if the settings leave the network open."""
    network = None
    async with AsyncExitStack() as stack:
        if options.sandbox.has_allow_list:
            bwrap = confinement.program_for(options, runtime.settings, runtime.bubblewrap)
            assert bwrap  # or that has raised
            with _setting_up("The network allow-list"):
                registries = await runtime.registries.hosts()
                allow_list = AllowList.of(options.sandbox.allow_hosts, registries, options.sandbox.refused_hosts)
                allow_list = replace(allow_list, any_public_host=any_public_host)
                opening = open_private_network(bwrap, runtime.environments.base, allow_list, on_refused)
                network = await stack.enter_async_context(opening)
        yield network


@contextmanager
def _setting_up(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Run `sequantctl doctor`, and fix what it reports"
        raise StepError("environment", f"{what} cannot be set up: {error}.", remedy) from error

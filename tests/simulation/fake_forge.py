"""The stand-in for GitHub, without a socket."""

import httpx
import trio

from sequantd.forge.github.platform import GitHub
from sequantd.forge.github.tokens import Tokens
from sequantd.forge.hosts import Hosts


def hosts(sim, latency=0.2, write_spacing=1):
    environ = sim.forge.environment
    tokens = Tokens(environ, lambda _: None)
    platform = GitHub(
        environ,
        tokens,
        write_spacing,
        transport=transport(sim, latency),
        clock=lambda: sim.now().timestamp(),
        offload=without_a_thread,
    )
    return Hosts([platform])


async def without_a_thread(function):
    """The virtual clock would jump ahead while a thread works."""
    return function()


def transport(sim, latency):
    """Under the real GitHub client, so that its looking before acting is what is tested."""

    async def handle(request):
        await trio.sleep(latency)
        sim.require_life()
        if sim.is_on("forge outage"):
            raise httpx.ConnectError("unreachable")
        status, headers, content = sim.forge.respond(
            request.method, request.url.raw_path.decode(), request.headers, request.content
        )
        if request.method != "GET" and request.url.path != "/graphql":  # a query has no effect
            sim.point(
                f"the effect of {request.method} {request.url.path.rstrip('0123456789').rpartition('widgets')[2]}"
            )
            if sim.is_on("lost replies"):
                raise httpx.ReadTimeout("")
        return httpx.Response(status, headers=headers, content=content)

    return httpx.MockTransport(handle)

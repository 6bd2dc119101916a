"""How aider reaches its models from a private network. It may use several providers in one run."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from sequantd.agents.model_hosts import model_host
from sequantd.model.hosts import Host
from sequantd.network.model_endpoint import Keys, ModelApi
from sequantd.network.private_network import PrivateNetwork
from sequantd.variables import AIDER_SIGN_IN, secrets_in, select

OPENAI_PATHS = ("/chat/completions", "/responses")
GEMINI_HOST = Host("generativelanguage.googleapis.com", 443)


class Provider(NamedTuple):
    """A provider whose key can be kept outside the sandbox."""

    key: str  # the variable that holds it
    base_urls: tuple[str, ...]  # the variables that name its API, the strongest first
    default_url: str
    paths: tuple[str, ...]


PROVIDERS = (
    Provider(
        "ANTHROPIC_API_KEY",
        ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
        "https://api.anthropic.com",
        ("/v1/messages",),
    ),
    Provider("OPENAI_API_KEY", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1", OPENAI_PATHS),
    Provider("OPENROUTER_API_KEY", ("OPENROUTER_API_BASE",), "https://openrouter.ai/api/v1", OPENAI_PATHS),
    Provider("DEEPSEEK_API_KEY", ("DEEPSEEK_API_BASE",), "https://api.deepseek.com/beta", OPENAI_PATHS),
)


def why_key_is_inside(variables: Mapping[str, str]) -> str | None:
    """Return which of aider's keys cannot be kept outside the sandbox, if there are any."""
    outside = {provider.key for provider in PROVIDERS if variables.get(provider.key)}
    inside = {name for name, _ in secrets_in(select(variables, AIDER_SIGN_IN))} - outside
    if inside:
        return f"the daemon cannot add {', '.join(sorted(inside))} to aider's requests"
    if not outside:
        return "aider has no key in a variable, and reads any other by itself"
    return None


@asynccontextmanager
async def reaching_the_models(
    network: PrivateNetwork | None, variables: Mapping[str, str]
) -> AsyncIterator[dict[str, str]]:
    """Open the way to each provider that has a key, and yield the variables that change for that."""
    changed: dict[str, str] = {}
    if network is None:
        yield changed
        return
    async with AsyncExitStack() as stack:
        for provider in PROVIDERS:
            if variables.get(provider.key):
                keys = Keys()
                api = ModelApi(_base_url(provider, variables), provider.paths, variables, keys)
                endpoint = await stack.enter_async_context(network.model_endpoint(api))
                changed[provider.key] = keys.placeholder_for(variables[provider.key])
                changed |= dict.fromkeys(provider.base_urls, endpoint)
        await stack.enter_async_context(network.allowing(_direct_hosts(variables)))
        yield changed


def _base_url(provider: Provider, variables: Mapping[str, str]) -> str:
    for name in provider.base_urls:
        if variables.get(name):
            model_host(name, variables[name])  # which raises if it is not valid
            return variables[name].removesuffix(provider.paths[0])  # aider takes it with the path too
    return provider.default_url


def _direct_hosts(variables: Mapping[str, str]) -> list[Host]:
    """Return the hosts of the providers that aider reaches by itself."""
    hosts = []
    if variables.get("GEMINI_API_KEY"):
        hosts.append(GEMINI_HOST)
    if variables.get("OLLAMA_API_BASE"):
        hosts.append(model_host("OLLAMA_API_BASE", variables["OLLAMA_API_BASE"]))
    return hosts

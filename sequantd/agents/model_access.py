"""How an agent reaches its model from a private network."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from sequantd.model.hosts import Host
from sequantd.network.model_endpoint import Keys, ModelApi
from sequantd.network.private_network import PrivateNetwork

GEMINI_PATHS = ("/models/*:streamGenerateContent", "/models/*:generateContent", "/models/*:countTokens")


@dataclass(frozen=True)
class ApiKey:
    """A key, with the API that it is for."""

    key: str
    base_url: str
    paths: Sequence[str]
    headers: Mapping[str, str] = field(default_factory=dict)  # the user's, which may be secret too


@asynccontextmanager
async def reaching_the_model(
    network: PrivateNetwork | None, api_key: ApiKey | None, hosts: Sequence[Host], variables: Mapping[str, str]
) -> AsyncIterator[ApiKey | None]:
    """Open the way to the model, and yield the key and the address that the agent is to use.

    With an `api_key`, those are a placeholder and the endpoint that replaces it. Otherwise `hosts` are allowed.
    """
    if network is None:
        yield api_key
    elif api_key is None:
        async with network.allowing(hosts):
            yield None
    else:
        async with with_placeholder(network, api_key, variables) as given:
            yield given


@asynccontextmanager
async def with_placeholder(
    network: PrivateNetwork, api_key: ApiKey, variables: Mapping[str, str]
) -> AsyncIterator[ApiKey]:
    """Serve an endpoint that adds the key, and yield its address with a placeholder. `variables` name any proxy."""
    keys = Keys()
    headers = [(name.encode(), value.encode()) for name, value in api_key.headers.items()]
    async with network.model_endpoint(ModelApi(api_key.base_url, api_key.paths, variables, keys, headers)) as url:
        yield replace(api_key, key=keys.placeholder_for(api_key.key), base_url=url, headers={})


def https_hosts(*names: str) -> list[Host]:
    return [Host(name.lower(), 443) for name in names]


def vertex_hosts(location: str | None) -> list[Host]:
    """Return the hosts of Vertex AI, with the one that gives out its tokens."""
    names = ["oauth2.googleapis.com", "aiplatform.googleapis.com"]
    if location in ("us", "eu"):
        names.append(f"aiplatform.{location}.rep.googleapis.com")
    elif location and location != "global":
        names.append(f"{location}-aiplatform.googleapis.com")
    return https_hosts(*names)

"""How Claude Code reaches its model from a private network.

An API key stays outside: Claude Code gets a placeholder, and the address of an endpoint that adds the key. Any other
sign-in is left as it is, and its hosts are allowed while the agent works.
"""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace

import msgspec

from sequantd.agents.claude.clouds import cloud_in, is_on
from sequantd.agents.claude.settings import KEY_HELPER
from sequantd.agents.claude.sign_in import Account
from sequantd.agents.driver import Job
from sequantd.agents.model_hosts import model_host
from sequantd.model.hosts import Host
from sequantd.network.http import Header
from sequantd.network.model_endpoint import Keys, ModelApi
from sequantd.variables import AGENT_SIGN_IN, secrets_in, select

BASE_URL = "ANTHROPIC_BASE_URL"
ANTHROPIC_API = "https://api.anthropic.com"
MODEL_PATHS = ("/v1/messages", "/v1/messages/count_tokens")
KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION", "CLOUD_ML_REGION", "VERTEX_REGION_*")
CUSTOM_HEADERS = "ANTHROPIC_CUSTOM_HEADERS"
# Without this, each run would have refusals of Claude Code's own telemetry.
QUIET = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


def why_key_is_inside(account: Account) -> str | None:
    """Return why this sign-in cannot be kept outside the sandbox, if it cannot."""
    sign_in = account.way.sign_in
    if sign_in.kind == "cloud":
        return f"Claude Code signs in to {sign_in.description} by itself"
    if sign_in.kind != "api_key":
        return "a Claude subscription's token is not known to work through the daemon, as an API key does"
    if KEY_HELPER in account.managed.helpers or select(account.managed.env, [*KEY_VARIABLES, BASE_URL]):
        return "the managed settings choose Claude Code's key or server"
    if select(account.variables, ["CLAUDE_CODE_CLIENT_CERT", "ANTHROPIC_UNIX_SOCKET"]):
        return "Claude Code reaches its gateway with a client certificate or through a socket"
    return None


@asynccontextmanager
async def reaching_the_model(job: Job, account: Account) -> AsyncIterator[Account]:
    """Open the way to the model, and yield the account to start Claude Code with."""
    if job.network is None:
        yield account
        return

    # WebFetch would first ask Anthropic about each host. Here the allow-list decides.
    user = replace(account.user, skip_web_fetch_preflight=True)
    account = replace(account, variables=account.variables | QUIET, user=user)
    if why_key_is_inside(account):
        async with job.network.allowing(own_hosts(account.variables, job.env)):
            yield account
        return

    base_url = account.variables.get(BASE_URL) or ANTHROPIC_API
    model_host(BASE_URL, base_url)  # which raises if it is not valid
    keys = Keys()
    api = ModelApi(base_url, MODEL_PATHS, account.variables, keys, _custom_headers(account.variables))
    async with job.network.model_endpoint(api) as endpoint:
        yield _with_placeholders(account, keys, endpoint)


def _with_placeholders(account: Account, keys: Keys, endpoint: str) -> Account:
    variables = dict(account.variables)
    # The secrets of a sign-in that is not in use are blanked, since the SDK would pass on the daemon's.
    for name, _ in secrets_in(select(variables, AGENT_SIGN_IN)):
        variables[name] = ""
    for name in select(variables, [CUSTOM_HEADERS]):
        variables[name] = ""
    for name in KEY_VARIABLES:
        if account.variables.get(name):
            variables[name] = keys.placeholder_for(account.variables[name])
    variables[BASE_URL] = endpoint

    way = account.way
    if way.console_login and way.console_login.primary_api_key:
        placeholder = keys.placeholder_for(way.console_login.primary_api_key)
        way = replace(way, console_login=msgspec.structs.replace(way.console_login, primary_api_key=placeholder))
    return replace(account, way=way, variables=variables, hide_key=keys.placeholder_for)


def _custom_headers(variables: Mapping[str, str]) -> list[Header]:
    """Return the user's headers, which are `Name: value` lines. A gateway's key may be among them."""
    lines = re.findall(r"^\s*([\w-]+)\s*:(.*)", variables.get(CUSTOM_HEADERS, ""), re.M | re.A)
    return [(name.encode(), value.strip().encode()) for name, value in lines]


def own_hosts(variables: Mapping[str, str], project: Mapping[str, str]) -> list[Host]:
    """Return the hosts that a sign-in is sure to need. A repository's variables may choose a cloud's region."""
    urls = {name: url for name, url in select(variables, ["ANTHROPIC_*BASE_URL", "AWS_ENDPOINT_URL*"]).items() if url}
    if cloud_in(variables) is None:
        urls.setdefault(BASE_URL, ANTHROPIC_API)
    hosts = [model_host(name, url) for name, url in urls.items()]
    return hosts + [Host(name.lower(), 443) for name in _cloud_hosts({**select(project, REGIONS), **variables})]


def _cloud_hosts(variables: Mapping[str, str]) -> list[str]:
    if is_on(variables.get("CLAUDE_CODE_USE_BEDROCK")):
        region = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION") or "us-east-1"
        return [f"{service}.{region}.amazonaws.com" for service in ("bedrock-runtime", "bedrock", "sts")]
    if is_on(variables.get("CLAUDE_CODE_USE_VERTEX")):
        regional = [
            f"{region}-aiplatform" for region in select(variables, ["CLOUD_ML_REGION", "VERTEX_REGION_*"]).values()
        ]
        return [f"{service}.googleapis.com" for service in ("oauth2", "aiplatform", *regional)]
    if is_on(variables.get("CLAUDE_CODE_USE_FOUNDRY")) and variables.get("ANTHROPIC_FOUNDRY_RESOURCE"):
        return [f"{variables['ANTHROPIC_FOUNDRY_RESOURCE']}.services.ai.azure.com", "login.microsoftonline.com"]
    return []

"""Prepares what one Codex is started with: its home, its settings, its variables and its way to the model."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from sequantd.agents.codex.config import FIXED, Config, Table, as_arguments, as_file, distrusting
from sequantd.agents.codex.home import keep_only_threads
from sequantd.agents.codex.sign_in import Account, ApiAccount, ChatGptAccount
from sequantd.agents.driver import Job
from sequantd.agents.installed_program import find_program
from sequantd.agents.mcp_servers import McpServer, read_servers
from sequantd.agents.model_access import ApiKey, with_placeholder
from sequantd.agents.model_hosts import model_host
from sequantd.model.hosts import Host
from sequantd.process.environment import Environment
from sequantd.variables import CODEX_SETTINGS, EVERY_CHILD, PROXIES, select

# Every server with a key becomes this provider, so a project can have an OPENAI_API_KEY of its own for its tests.
PROVIDER = "sequantd"
KEY_VARIABLE = "SEQUANTD_MODEL_KEY"
MODEL_PATHS = ("/responses", "/responses/compact")
CHATGPT = "https://chatgpt.com"
NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")  # of an MCP server


@dataclass(frozen=True)
class Launch:
    """How to start Codex for a job."""

    command: list[str]
    environment: Environment
    pinned: dict[str, str | None]  # the variables that the repository's `env` and `wrapper` must not change
    provider: str
    notes: list[str]  # on what the job asks for and does not get


@asynccontextmanager
async def prepared(
    job: Job, environ: Mapping[str, str], config: Config, account: Account, home: Path
) -> AsyncIterator[Launch]:
    """Yield the launch for a job. Its settings and its way to the model last until the block is left."""
    own_variables = select(environ, CODEX_SETTINGS)
    environment = job.environment.with_defaults(select(environ, EVERY_CHILD))
    program = find_program(job, environment.variables)
    readable = [*program.paths, *_helpers(program.paths)]
    if "CODEX_CA_CERTIFICATE" in own_variables:
        readable.append(Path(own_variables["CODEX_CA_CERTIFICATE"]))
    servers, notes = _mcp_servers(job, environment.variables)

    async with _reaching_the_model(job, environ, config, account) as reachable:
        values = config.values | _provider_settings(reachable)
        values["mcp_servers"] = values.get("mcp_servers", {}) | servers
        fixed = FIXED | distrusting(job.worktree)
        if job.sealed:
            fixed["web_search"] = "disabled"
            values["mcp_servers"] = {}
        fixed["cli_auth_credentials_store"] = "ephemeral"
        fixed["shell_environment_policy.exclude"] = [KEY_VARIABLE, "CODEX_HOME"]
        pinned: dict[str, str | None] = {"CODEX_*": None, **own_variables, "CODEX_HOME": str(home)}
        if isinstance(reachable, ApiAccount):
            pinned[KEY_VARIABLE] = reachable.key

        keep_only_threads(home)
        try:
            # On a command line, anyone could read the secrets of an MCP server or of a header.
            (home / "config.toml").write_text(as_file(values), encoding="utf-8", errors="replace")
            yield Launch(
                command=[*program.command, "app-server", *config.arguments, *as_arguments(fixed)],
                environment=environment.showing(read=readable, write=[home]),
                pinned=pinned,
                provider=values["model_provider"],
                notes=notes,
            )
        finally:
            keep_only_threads(home)


def settings_by_hand(config: Config, account: Account) -> tuple[Table, dict[str, str]]:
    """Return the settings and the variables with which a person's Codex reaches the same model."""
    variables = {}
    if isinstance(account, ApiAccount) and account.key:
        variables[KEY_VARIABLE] = account.key
    return config.values | _provider_settings(account), variables


def _helpers(program_paths: list[Path]) -> list[Path]:
    """Return what a release of Codex has beside its `bin`, such as ripgrep."""
    releases = [path.parent for path in program_paths if path.name == "bin"]
    return [release / name for release in releases for name in ("codex-path", "codex-resources", "codex-package.json")]


@asynccontextmanager
async def _reaching_the_model(
    job: Job, environ: Mapping[str, str], config: Config, account: Account
) -> AsyncIterator[Account]:
    """Open the way from a private network to the model, and yield the account to start Codex with."""
    if job.network is None:
        yield account
    elif isinstance(account, ChatGptAccount):
        async with job.network.allowing(_chatgpt_hosts(config.values, account)):
            yield account
    else:
        model_host("Codex's base URL", account.base_url)  # which raises if it is not valid
        # The endpoint takes no request without a placeholder, even for a server that wants no key.
        real = ApiKey(account.key or "none", account.base_url, MODEL_PATHS, account.headers)
        settings = account.settings | {"supports_websockets": False}
        async with with_placeholder(job.network, real, select(environ, EVERY_CHILD)) as given:
            yield replace(account, base_url=given.base_url, key=given.key, headers={}, settings=settings)


def _chatgpt_hosts(values: Table, account: ChatGptAccount) -> list[Host]:
    urls = {"chatgpt_base_url": values.get("chatgpt_base_url", CHATGPT)}
    if "openai_base_url" in values:
        urls["openai_base_url"] = values["openai_base_url"]
    if account.provider and "base_url" in account.provider:
        urls["base_url"] = account.provider["base_url"]
    return [model_host(f"Codex's {name}", url) for name, url in urls.items()]


def _provider_settings(account: Account) -> Table:
    """Return the settings that choose the server. They replace all of the user's providers, which may hold keys."""
    if isinstance(account, ApiAccount):
        provider = {"name": PROVIDER, **account.settings, "base_url": account.base_url, "http_headers": account.headers}
        if account.key:
            provider["env_key"] = KEY_VARIABLE
    elif account.provider:
        provider = account.provider
    else:
        return {"model_provider": "openai", "model_providers": {}}
    return {"model_provider": PROVIDER, "model_providers": {PROVIDER: provider}}


def _mcp_servers(job: Job, variables: Mapping[str, str]) -> tuple[Table, list[str]]:
    """Return the job's MCP servers as Codex's settings, and a note for each that it cannot use."""
    servers = {}
    notes = []
    for name, server in read_servers(job.mcp, variables).items():
        if server.type == "sse":
            notes.append(f"Codex does not get the MCP server {name}, since it cannot use one of type sse")
        else:
            servers[NOT_IN_A_NAME.sub("_", name)] = _mcp_settings(server, variables)
    return servers, notes


def _mcp_settings(server: McpServer, variables: Mapping[str, str]) -> Table:
    if not server.command:
        return {"url": server.url, "http_headers": server.headers}
    # Unless they are named, Codex gives a server hardly any variables.
    inherited = sorted({*variables, *PROXIES} - server.env.keys())
    return {"command": server.command, "args": server.args, "env": server.env, "env_vars": inherited}

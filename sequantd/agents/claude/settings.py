"""Read what Claude Code's own settings say about signing in. The client imports this file, so it must stay light.

An agent does not load the user's settings, which also hold hooks, plugins and permissions that are meant for a person.
So the daemon passes on the part that is read here. An employer's managed settings are always loaded by Claude Code
itself, and are read here only to know what it will need.
"""

import json
import os
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from sequantd.agents.claude.clouds import cloud_in, is_on
from sequantd.errors import UserError
from sequantd.userfile import read_user_file
from sequantd.variables import (
    AGENT_ACCOUNT,
    AGENT_PREFERENCES,
    AGENT_SIGN_IN,
    AGENT_TELEMETRY,
    CERTIFICATES,
    CLOUD_SIGN_IN,
    PROXIES,
    SURROUNDING_SESSION,
    select,
)

MANAGED_DIRECTORY = Path("/etc/claude-code")
KEY_HELPER = "apiKeyHelper"
# The settings whose value is a shell command that gets credentials.
HELPERS = (KEY_HELPER, "awsCredentialExport", "awsAuthRefresh", "gcpAuthRefresh", "otelHeadersHelper")
# What a gateway or a cloud may need. Any other `CLAUDE_*` in the settings is for a person, such as a shell's prefix.
CLAUDE_TUNING = (
    "CLAUDE_CODE_ATTRIBUTION_HEADER",
    "CLAUDE_CODE_CERT_STORE",
    "CLAUDE_CODE_DISABLE_*",
    "CLAUDE_CODE_EXTRA_BODY",
    "CLAUDE_CODE_MAX_*",
    "CLAUDE_CODE_OTEL_*",
    "CLAUDE_CODE_PROXY_*",
    "CLAUDE_CODE_SUBAGENT_MODEL",
)
# These say where a cloud's credentials are sent.
CLOUD_ENDPOINTS = (
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_BEDROCK*",
    "AWS_ENDPOINT_URL_SSO*",
    "AWS_ENDPOINT_URL_STS",
    "AZURE_AUTHORITY_HOST",
    "GCE_METADATA_*",
)
# One of these takes the place of another, so they count as one.
AWS_IDENTITY = (
    "AWS_ACCESS_KEY_ID",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_PROFILE",
    "AWS_ROLE_ARN",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
)

Command = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")]


@dataclass(frozen=True)
class ClaudeSettings:
    """The part of a settings file that concerns the account and its network."""

    env: Mapping[str, str] = field(default_factory=dict)
    helpers: Mapping[str, str] = field(default_factory=dict)  # the commands, by the name of their setting
    model_overrides: Mapping[str, str] = field(default_factory=dict)  # a cloud's own name for each model
    skip_web_fetch_preflight: bool = False  # or WebFetch first asks Anthropic about each host


def config_directory(environ: Mapping[str, str]) -> Path:
    """Return the directory in which Claude Code keeps its settings, its login and its sessions."""
    configured = environ.get("CLAUDE_CONFIG_DIR")
    if configured:
        return Path(configured)
    return Path(environ.get("HOME", "/"), ".claude")


def user_settings(environ: Mapping[str, str]) -> ClaudeSettings:
    """Return the user's settings, without their sign-in if the daemon was given another.

    Raises `UserError` if they cannot be read, since they may name another account.
    """
    user = _read(config_directory(environ) / "settings.json")
    personal = select(user.env, ["CLAUDE_*"]).keys() - select(user.env, AGENT_ACCOUNT, CLAUDE_TUNING).keys()
    user = replace(user, env=_without(user.env, personal))

    own = _credential_in(environ)
    if own is None:
        return user
    if _credential_in({**environ, **user.env}) != own:
        of_the_account = select(user.env, ["ANTHROPIC_*"], AGENT_ACCOUNT, CLOUD_SIGN_IN)
        user = replace(user, env=_without(user.env, of_the_account), model_overrides={})
    return replace(user, helpers=_without(user.helpers, [KEY_HELPER]))


def _credential_in(variables: Mapping[str, str]) -> str | None:
    """Return the name of the cloud that these variables turn on, or else the key or token that they give."""
    cloud = cloud_in(variables)
    if cloud:
        return cloud.name
    for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"):
        if variables.get(name):
            return variables[name]
    return None


def _without(values: Mapping[str, str], names: Container[str]) -> dict[str, str]:
    return {name: value for name, value in values.items() if name not in names}


def managed_settings() -> ClaudeSettings:
    """Return the managed settings and their drop-in files, merged. Claude Code reports those that are invalid."""
    env: dict[str, str] = {}
    helpers: dict[str, str] = {}
    drop_ins = sorted(MANAGED_DIRECTORY.glob("managed-settings.d/[!.]*.json"))
    for file in (MANAGED_DIRECTORY / "managed-settings.json", *drop_ins):
        with suppress(UserError):
            settings = _read(file)
            env.update(settings.env)
            helpers.update(settings.helpers)
    return ClaudeSettings(env, helpers)


def has_managed_mcp() -> bool:
    """Tell whether an employer fixes the MCP servers. Claude Code then refuses to start with any others."""
    return os.path.exists(MANAGED_DIRECTORY / "managed-mcp.json")  # noqa: PTH110 (False on any error)


def agent_variables(environ: Mapping[str, str], user: ClaudeSettings, managed: ClaudeSettings) -> dict[str, str]:
    """Return the variables that are for Claude Code alone. As for `claude`, settings win over the environment."""
    usable = {name: value for name, value in environ.items() if _is_variable(name, value)}
    merged = {**usable, **user.env, **managed.env}
    variables = select(merged, AGENT_SIGN_IN, AGENT_PREFERENCES)
    variables |= select({**user.env, **managed.env}, PROXIES, CERTIFICATES)
    cloud = cloud_in(merged)
    if cloud:
        variables |= select(merged, cloud.variables)
    return variables


def inherited_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables of `environ` that a daemon needs for Claude Code to sign in and behave as it does there."""
    needed = agent_variables(environ, user_settings(environ), managed_settings())
    unwanted = select(environ, SURROUNDING_SESSION)
    return {name: value for name, value in environ.items() if name in needed and name not in unwanted}


def pinned_variables(variables: Mapping[str, str]) -> dict[str, str | None]:
    """Return what a repository's `env` and `wrapper` must not change, given the agent's own variables.

    That is whatever chooses the account or a server, and the user's choices about telemetry. A repository may add what
    the user has left open, such as a cloud's region or profile. The result is for `start_command`.
    """
    patterns = list(AGENT_ACCOUNT)
    cloud = cloud_in(variables)
    chosen = ["ANTHROPIC_*", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", *AGENT_TELEMETRY]
    if cloud:
        chosen += cloud.variables
        patterns += CLOUD_ENDPOINTS
    if select(variables, AWS_IDENTITY):
        patterns += AWS_IDENTITY
    if is_on(variables.get("CLAUDE_CODE_ENABLE_TELEMETRY")):
        patterns.append("OTEL_*")
    kept = select(variables, patterns, chosen)
    return {**dict.fromkeys(patterns), **kept}


def _read(file: Path) -> ClaudeSettings:
    if not os.path.exists(file):  # noqa: PTH110 (False on any error)
        return ClaudeSettings()
    text = read_user_file(file)
    try:
        settings = msgspec.convert(json.loads(text.strip() or "{}"), _File)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        message = f"Claude Code's settings in {file} are not valid: {error}"
        raise UserError(message, "Correct the file: it may say which account to use.") from error

    env = {name: _as_text(value) for name, value in (settings.env or {}).items() if value is not None}
    env = {name: value for name, value in env.items() if _is_variable(name, value)}
    env.pop("CLAUDE_CONFIG_DIR", None)  # which has already chosen this file
    commands = msgspec.to_builtins(settings)
    helpers = {name: commands[name] for name in HELPERS if commands[name]}
    return ClaudeSettings(env, helpers, settings.model_overrides or {}, settings.skip_web_fetch_preflight is True)


class _File(msgspec.Struct, rename="camel"):
    """The keys of a settings file that are read."""

    env: dict[str, Any] | None = None
    model_overrides: dict[str, str] | None = None
    skip_web_fetch_preflight: Any = None
    api_key_helper: Command | None = None
    aws_credential_export: Command | None = None
    aws_auth_refresh: Command | None = None
    gcp_auth_refresh: Command | None = None
    otel_headers_helper: Command | None = None


def _as_text(value: object) -> str:
    """Spell a number or a boolean as JSON does."""
    if isinstance(value, str):
        return value
    return json.dumps(value)


def _is_variable(name: str, value: str) -> bool:
    """Tell whether a shell could hold this variable."""
    return name.isascii() and name.isidentifier() and "\0" not in value

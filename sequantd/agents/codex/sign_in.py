"""Works out which account Codex uses, and at which server.

A provider in the user's config has its own key. For OpenAI, the first of these counts: `CODEX_API_KEY`, what
`codex login` has stored, `OPENAI_API_KEY`. So a key that is set for another program never replaces a subscription.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from sequantd.agents.codex.config import Table, users_home
from sequantd.errors import UNDER_SYSTEMD, StepError
from sequantd.variables import secrets_in

OPENAI_API = "https://api.openai.com/v1"
LOGIN_FILE = "auth.json"
LOG_IN = "Run `codex login`"
OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORGANIZATION", "OpenAI-Project": "OPENAI_PROJECT"}


class Tokens(msgspec.Struct):
    """A ChatGPT login."""

    access_token: str
    refresh_token: str = ""
    id_token: str = ""
    account_id: str | None = None


class LoginFile(msgspec.Struct):
    """What `codex login` has stored."""

    auth_mode: str | None = None
    api_key: str | None = msgspec.field(default=None, name="OPENAI_API_KEY")
    tokens: Tokens | None = None

    def secrets(self) -> list[str]:
        found = [self.api_key]
        if self.tokens:
            found += [self.tokens.access_token, self.tokens.refresh_token, self.tokens.id_token]
        return list(filter(None, found))


class Provider(msgspec.Struct):
    """The fields of an entry of `model_providers` that concern signing in."""

    base_url: str | None = None
    env_key: str | None = None
    experimental_bearer_token: str | None = None
    requires_openai_auth: bool = False
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}  # for each header, the variable that has its value
    auth: object = None  # a command that prints a token


@dataclass(frozen=True, kw_only=True)
class ApiAccount:
    """A server, and the key for it if it wants one."""

    description: str
    remedy: str  # if the server refuses the key
    base_url: str
    key: str | None
    headers: dict[str, str]
    settings: Table = field(default_factory=dict)  # the provider's others, such as its retries

    def secrets(self) -> list[str]:
        headers = {name.replace("-", "_"): value for name, value in self.headers.items()}
        found = [secret for _, secret in secrets_in(headers, suspect=True)]
        return list(filter(None, [self.key, *found]))


@dataclass(frozen=True)
class ChatGptAccount:
    """A subscription."""

    tokens: Tokens
    provider: Table | None  # the entry of `model_providers` that it is used with, if not OpenAI's own
    description: str = "a ChatGPT login"
    remedy: str = LOG_IN

    def secrets(self) -> list[str]:
        return LoginFile(tokens=self.tokens).secrets()


Account = ApiAccount | ChatGptAccount


def read_account(environ: Mapping[str, str], config: Table) -> Account:
    """Return the account that the daemon's variables and Codex's settings choose, or raise `StepError`."""
    name = config.get("model_provider", "openai")
    if name == "openai":
        provider = Provider(config.get("openai_base_url"), env_http_headers=OPENAI_HEADERS)
        return _openai_account(environ, provider, {"name": "OpenAI"}, entry=None)

    provider, entry = _configured_provider(config, name)
    settings = {key: value for key, value in entry.items() if key not in Provider.__struct_fields__}
    if provider.requires_openai_auth:
        return _openai_account(environ, provider, settings, entry)
    if provider.env_key:
        remedy = f"Restart the daemon with {provider.env_key} set {UNDER_SYSTEMD}"
        key = environ.get(provider.env_key)
        if not key:
            raise StepError("auth", f"Codex is not signed in: its provider {name} needs {provider.env_key}.", remedy)
        description = f"the key in {provider.env_key}"
    else:
        remedy = f"Correct model_providers.{name} in Codex's settings"
        key = provider.experimental_bearer_token
        description = f"the provider {name}"
    return _api_account(environ, provider, settings, key, description, remedy)


def read_login(home: Path) -> LoginFile:
    """Return what `codex login` has stored in a directory, which may be nothing. Raises `StepError`."""
    file = home / LOGIN_FILE
    try:
        return msgspec.json.decode(file.read_bytes(), type=LoginFile)
    except FileNotFoundError:
        return LoginFile()
    except (OSError, msgspec.DecodeError) as error:
        raise StepError("auth", f"Codex's login in {file} cannot be read: {error}.", LOG_IN) from error


def _openai_account(environ: Mapping[str, str], provider: Provider, settings: Table, entry: Table | None) -> Account:
    def from_variable(name: str) -> ApiAccount:
        remedy = f"Restart the daemon with a working {name} {UNDER_SYSTEMD}"
        return _api_account(environ, provider, settings, environ[name], f"the key in {name}", remedy)

    if environ.get("CODEX_API_KEY"):
        return from_variable("CODEX_API_KEY")
    login = read_login(users_home(environ))
    if login.tokens and login.auth_mode != "apikey":
        return ChatGptAccount(login.tokens, entry)
    if login.api_key:
        return _api_account(environ, provider, settings, login.api_key, "the key that `codex login` stored", LOG_IN)
    if environ.get("OPENAI_API_KEY"):
        # That variable says where this key is from. No other key may go there.
        base_url = provider.base_url or environ.get("OPENAI_BASE_URL") or OPENAI_API
        return replace(from_variable("OPENAI_API_KEY"), base_url=base_url)
    raise StepError(
        "auth",
        f"Codex is not signed in: there is no login in {users_home(environ) / LOGIN_FILE}, and no OPENAI_API_KEY.",
        "Run `codex login -c cli_auth_credentials_store=file`, or restart the daemon with OPENAI_API_KEY set"
        f" {UNDER_SYSTEMD}",
    )


def _api_account(
    environ: Mapping[str, str], provider: Provider, settings: Table, key: str | None, description: str, remedy: str
) -> ApiAccount:
    from_variables = {header: environ[name] for header, name in provider.env_http_headers.items() if environ.get(name)}
    return ApiAccount(
        description=description,
        remedy=remedy,
        base_url=provider.base_url or OPENAI_API,
        key=key,
        headers=provider.http_headers | from_variables,
        settings=settings,
    )


def _configured_provider(config: Table, name: object) -> tuple[Provider, Table]:
    """Return an entry of `model_providers`: what it says of signing in, and the whole of it."""
    remedy = f"Give model_providers.{name} a base_url, and an env_key if it needs a key, in Codex's settings"
    try:
        tables = msgspec.convert(config.get("model_providers", {}), dict[str, Table])
        table = tables.get(str(name))
        if table is None:
            raise StepError("environment", f"Codex's provider {name} is not among its model_providers.", remedy)
        provider = msgspec.convert(table, Provider)
    except msgspec.ValidationError as error:
        raise StepError("environment", f"Codex's model_providers are not valid: {error}.", remedy) from error
    if provider.auth:
        message = f"Codex's provider {name} gets its key from a command, which cannot run in the sandbox."
        raise StepError("environment", message, remedy)
    return provider, table

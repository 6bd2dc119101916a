"""Read the files in which `claude` keeps a login: that of a subscription, and that of a Console account."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from sequantd.agents.claude.settings import config_directory

T = TypeVar("T")
CONSOLE_FILE = ".claude.json"


class Login(msgspec.Struct, frozen=True, rename="camel"):
    """A subscription's login: the `claudeAiOauth` object of `.credentials.json`."""

    access_token: str = ""
    refresh_token: str | None = None
    expires_at: float | None = None  # in milliseconds
    scopes: tuple[str, ...] | None = None
    subscription_type: str | None = None
    rate_limit_tier: str | None = None

    @property
    def can_use_models(self) -> bool:
        """False for the token that comes with a Console login, which serves only to make its API key."""
        return not self.scopes or "user:inference" in self.scopes

    def expires_within(self, seconds: float) -> bool:
        return self.expires_at is not None and self.expires_at / 1000 <= time.time() + seconds

    def variables(self) -> dict[str, str]:
        """Return the variables that sign an agent in. Claude Code chooses its default model by the subscription."""
        variables = {
            "CLAUDE_CODE_OAUTH_TOKEN": self.access_token,
            "CLAUDE_CODE_OAUTH_SCOPES": " ".join(self.scopes or ()),
            "CLAUDE_CODE_SUBSCRIPTION_TYPE": self.subscription_type,
            "CLAUDE_CODE_RATE_LIMIT_TIER": self.rate_limit_tier,
        }
        return {name: value for name, value in variables.items() if value}


class _CredentialsFile(msgspec.Struct, rename="camel"):
    """The part of `.credentials.json` that is read."""

    claude_ai_oauth: Login | None = None


class ConsoleLogin(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """The part of `.claude.json` that signs in to a Console account. The rest is the user's history and MCP servers."""

    primary_api_key: str | None = None
    oauth_account: dict[str, Any] | None = None  # names the organization, which managed settings may ask for


def credentials_file(environ: Mapping[str, str]) -> Path:
    return config_directory(environ) / ".credentials.json"


def read_login(environ: Mapping[str, str]) -> Login | None:
    """Return the stored access token and what goes with it, if there is one."""
    credentials = _decode(credentials_file(environ), _CredentialsFile)
    if credentials and credentials.claude_ai_oauth and credentials.claude_ai_oauth.access_token:
        return credentials.claude_ai_oauth
    return None


def read_console_login(environ: Mapping[str, str]) -> ConsoleLogin | None:
    """Return the stored Console login, if there is one."""
    directory = environ.get("CLAUDE_CONFIG_DIR") or environ.get("HOME", "/")
    login = _decode(Path(directory, CONSOLE_FILE), ConsoleLogin)
    if login and login.primary_api_key:
        return login
    return None


def _decode(file: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except (OSError, UnicodeDecodeError, msgspec.DecodeError):
        return None

"""Find out how Claude Code will sign in. That is read again for each attempt, so a new login needs no restart."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sequantd.agents.claude import credential_files
from sequantd.agents.claude.clouds import cloud_in
from sequantd.agents.claude.login_files import ConsoleLogin, credentials_file, read_console_login, read_login
from sequantd.agents.claude.settings import (
    KEY_HELPER,
    ClaudeSettings,
    agent_variables,
    config_directory,
    managed_settings,
    user_settings,
)
from sequantd.errors import UNDER_SYSTEMD, StepError, UserError
from sequantd.protocol import SignIn
from sequantd.variables import EVERY_CHILD, NEVER_PASSED, secrets_in, select

SIGN_IN_REMEDY = f"Sign in with `claude`, or restart the daemon with ANTHROPIC_API_KEY set {UNDER_SYSTEMD}"
MANAGED_HELPER_REMEDY = (
    f"Check that the managed settings' {KEY_HELPER} prints a valid key. It runs in the sandbox: add what it reads to"
    " sandbox.read"
)


@dataclass(frozen=True)
class Way:
    """One way of signing in."""

    sign_in: SignIn
    remedy: str  # for when it is refused
    # Claude Code would try a refused key ten times, for minutes. Other credentials may be renewed for a second try.
    auth_retries: int = 1
    uses_stored_login: bool = False
    uses_key_helper: bool = False  # the user's
    console_login: ConsoleLogin | None = None


@dataclass(frozen=True)
class Account:
    """The way in which Claude Code signs in, and all that it needs for that."""

    way: Way
    variables: dict[str, str]  # all that it gets from the daemon and from the user's settings
    user: ClaudeSettings
    managed: ClaudeSettings
    helper_variables: dict[str, str]  # for the user's own commands, which may need a keyring or a vault
    hide_key: Callable[[str], str] | None = None  # returns a placeholder for the key that a helper prints

    @property
    def config(self) -> Path:
        return config_directory(self.variables)

    @property
    def helpers(self) -> dict[str, str]:
        """The user's commands that this way of signing in needs, by the name of their setting."""
        needed = ["otelHeadersHelper"]
        cloud = cloud_in(self.variables)
        if cloud:
            needed += [KEY_HELPER, *cloud.helpers]  # a gateway in front of a cloud may ask for a key
        if self.way.uses_key_helper:
            needed.append(KEY_HELPER)
        return {setting: command for setting, command in self.user.helpers.items() if setting in needed}

    def secrets(self) -> Iterator[str]:
        """Yield the secrets in the variables and in the files. `StoredLogin` knows those of a subscription."""
        for _, secret in secrets_in(self.variables):
            yield secret
        yield from credential_files.secrets(self.variables)
        if self.way.console_login and self.way.console_login.primary_api_key:
            yield self.way.console_login.primary_api_key


def read_account(environ: Mapping[str, str]) -> Account:
    """Return the account that the user's own `claude` would use. Raises `StepError` if the settings cannot be read."""
    try:
        user = user_settings(environ)
    except UserError as error:
        raise StepError("auth", error.message, error.remedy.rstrip(".")) from error
    managed = managed_settings()
    variables = select(environ, EVERY_CHILD) | agent_variables(environ, user, managed)
    variables |= credential_files.locations(variables)
    helper_variables = {name: value for name, value in environ.items() if name not in NEVER_PASSED} | dict(user.env)
    return Account(_way(variables, user, managed), variables, user, managed, helper_variables)


def sign_in(environ: Mapping[str, str]) -> SignIn:
    """Describe the sign-in that Claude Code will use."""
    try:
        return read_account(environ).way.sign_in
    except StepError:
        return SignIn("stored", "settings that cannot be read; see `sequantctl doctor`", cost_is_estimate=False)


def _way(variables: Mapping[str, str], user: ClaudeSettings, managed: ClaudeSettings) -> Way:
    """Return the first way that is set up, in Claude Code's own order."""

    def to_replace(name: str) -> str:
        if name in managed.env:
            return f"Ask your administrator for a valid {name} in the managed settings"
        if name in user.env:
            return f"Put a valid {name} into {config_directory(variables) / 'settings.json'}"
        return f"Restart the daemon with a valid {name} {UNDER_SYSTEMD}"

    cloud = cloud_in(variables)
    if cloud:
        return Way(SignIn("cloud", cloud.name, cost_is_estimate=True), cloud.remedy)
    for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"):
        if variables.get(name):
            return Way(_api_key(name), to_replace(name), auth_retries=0)
    if KEY_HELPER in managed.helpers:
        return Way(_api_key(f"the managed settings' {KEY_HELPER}"), MANAGED_HELPER_REMEDY)
    if KEY_HELPER in user.helpers:
        return Way(_api_key(KEY_HELPER), f"Check that your {KEY_HELPER} prints a valid key", uses_key_helper=True)
    if variables.get("CLAUDE_CODE_OAUTH_TOKEN"):
        return Way(_subscription("CLAUDE_CODE_OAUTH_TOKEN"), to_replace("CLAUDE_CODE_OAUTH_TOKEN"))
    return _stored_way(variables)


def _stored_way(variables: Mapping[str, str]) -> Way:
    login = read_login(variables)
    if login is None or not login.can_use_models:
        console_login = read_console_login(variables)
        if console_login:
            return Way(_api_key("the Console login"), SIGN_IN_REMEDY, auth_retries=0, console_login=console_login)
    if os.path.exists(credentials_file(variables)):  # noqa: PTH110 (False on any error)
        return Way(_subscription("the stored login"), SIGN_IN_REMEDY, uses_stored_login=True)
    return Way(SignIn("stored", "Claude Code's stored login, if there is one", cost_is_estimate=True), SIGN_IN_REMEDY)


def _api_key(source: str) -> SignIn:
    return SignIn("api_key", f"an API key ({source})", cost_is_estimate=False)


def _subscription(source: str) -> SignIn:
    return SignIn("subscription", f"a Claude subscription ({source})", cost_is_estimate=True)

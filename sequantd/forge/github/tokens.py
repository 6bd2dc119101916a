"""Finding the token for a GitHub host."""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

import trio

from sequantd.errors import UNDER_SYSTEMD, Outage, StepError
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.variables import EVERY_CHILD, select

GH_SECONDS = 10  # a locked keyring can make it wait for a person
GH_VARIABLES = ("GH_CONFIG_DIR", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
NOT_INSTALLED = 127  # the launcher's exit code
PUBLIC_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN")
ENTERPRISE_VARIABLES = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
APP_TOKEN_PREFIX = "ghs_"
APP_TOKEN_SECONDS = 60  # an App's token ends after an hour, so `gh` is soon asked for the next


class KeyringLocked(Outage):
    """`gh` gives no token for a host that the daemon has read from, as after a reboot until the user logs in."""

    def __init__(self, host: str, otherwise: str) -> None:
        self.cause = f"`gh` gives no token for {host} now"
        self.remedy = f"Unlock your keyring, or {otherwise}"
        super().__init__(f"{self.cause}; unlock your keyring, or {otherwise}")


async def _any_host(host: str) -> bool:
    return True


class Tokens:
    """Each host's token, from the daemon's environment or else from `gh`.

    `on_secret` is told of each, to mask it. `was_read` says whether an earlier daemon has read from a host.
    `is_github` says whether a host runs GitHub, and so may get the token in a variable that names no host.
    """

    def __init__(
        self,
        environ: Mapping[str, str],
        on_secret: Callable[[str], None],
        was_read: Callable[[str], bool] = lambda host: False,
        is_github: Callable[[str], Awaitable[bool]] = _any_host,
    ) -> None:
        self._is_github = is_github
        self._environ = environ
        self._on_secret = on_secret
        self._was_read = was_read
        self._known: dict[str, str] = {}  # the last that was found
        self._good_until: dict[str, float] = {}
        self._finding: defaultdict[str, trio.Lock] = defaultdict(trio.Lock)  # so that a keyring is asked once

    async def get(self, host: str, variable: str | None = None) -> str:
        """Return the host's token, which is in `variable` if the settings name one.

        Raises `KeyringLocked` if it may come back, and `StepError` if there is none.
        """
        async with self._finding[host]:
            if trio.current_time() >= self._good_until.get(host, -math.inf):
                token = await self._find(host, variable)
                self._known[host] = token
                self._good_until[host] = math.inf
                if token.startswith(APP_TOKEN_PREFIX):
                    self._good_until[host] = trio.current_time() + APP_TOKEN_SECONDS
            return self._known[host]

    def forget(self, host: str) -> None:
        """Look for the token again next time, so that a new `gh auth login` is noticed."""
        self._good_until.pop(host, None)

    async def _find(self, host: str, variable: str | None) -> str:
        names = (variable,) if variable else self._variable_names(host)
        log_in = f"`gh auth login --hostname {host}`"
        if names:
            log_in += f", or restart the daemon with {names[0]} set {UNDER_SYSTEMD}"

        values = (self._environ.get(name, "").strip() for name in names)
        token = next((value for value in values if value), None)
        if token and not (variable or self._is_named(host) or await self._is_github(host)):
            token = None
            log_in = f"`gh auth login --hostname {host}`"
        if token is None:
            token = await self._ask_gh(host)
            if token == "" and (host in self._known or self._was_read(host)):
                raise KeyringLocked(host, f"run {log_in}")
        if not (token and token.isascii() and token.isprintable()):
            remedy = f"Run {log_in}"
            if not self._is_named(host):
                remedy += f". If {host} does not run GitHub, name its kind and its address in the setting `forges`"
            raise StepError("auth", f"The daemon has no usable GitHub token for {host}.", remedy)
        self._on_secret(token)
        return token

    def _is_named(self, host: str) -> bool:
        """Return whether the host is GitHub's own, or the user has said that it runs GitHub."""
        return host in ("github.com", self._environ.get("GH_HOST", "").lower()) or host.endswith(".ghe.com")

    def _variable_names(self, host: str) -> tuple[str, ...]:
        """Return the variables that may hold this host's token, as for `gh`. No other server gets GitHub's."""
        if host == "github.com":
            return PUBLIC_VARIABLES
        names: tuple[str, ...] = ()
        if host.endswith(".ghe.com"):
            names += PUBLIC_VARIABLES
        if self._environ.get("GH_HOST", host).lower() == host:
            names += ENTERPRISE_VARIABLES
        return names

    async def _ask_gh(self, host: str) -> str | None:
        """Return `gh`'s token, "" if it gives none, or None if it is not installed."""
        environment = Environment(select(self._environ, EVERY_CHILD, GH_VARIABLES))
        with trio.move_on_after(GH_SECONDS):
            done = await runner.capture(["gh", "auth", "token", "--hostname", host], Path("/"), environment)
            if done.returncode == NOT_INSTALLED:
                return None
            if done.returncode == 0:
                return done.stdout.decode(errors="replace").strip()
        return ""

"""Finding the token for a GitHub host."""

from collections.abc import Callable, Mapping
from pathlib import Path

import trio

from sequantd.errors import StepError
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.variables import EVERY_CHILD, select

GH_SECONDS = 10  # a locked keyring can make it wait for a person
GH_VARIABLES = ("GH_CONFIG_DIR", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")


class Tokens:
    """Each host's token, from the daemon's environment or else from `gh`. `on_secret` is told of each, to mask it."""

    def __init__(self, environ: Mapping[str, str], on_secret: Callable[[str], None]) -> None:
        self._environ = environ
        self._on_secret = on_secret
        self._known: dict[str, str] = {}
        self._finding = trio.Lock()  # so that a keyring is asked once

    async def get(self, host: str) -> str:
        """Return the host's token. Raises `StepError` if there is none."""
        if host in self._known:
            return self._known[host]
        async with self._finding:
            if host not in self._known:
                self._known[host] = await self._find(host)
            return self._known[host]

    def forget(self, host: str) -> None:
        """Look for the token again next time, so that a new `gh auth login` is noticed."""
        self._known.pop(host, None)

    async def _find(self, host: str) -> str:
        names = self._variable_names(host)
        values = (self._environ.get(name, "").strip() for name in names)
        token = next((value for value in values if value), None)
        if token is None:
            token = await self._ask_gh(host)
        if not (token and token.isascii() and token.isprintable()):
            remedy = f"Run `gh auth login --hostname {host}`"
            if names:
                remedy += f", or restart the daemon with {names[0]} set"
            raise StepError("auth", f"The daemon has no usable GitHub token for {host}.", remedy)
        self._on_secret(token)
        return token

    def _variable_names(self, host: str) -> tuple[str, ...]:
        """Return the variables that may hold this host's token. One host's token must never go to another."""
        if host == "github.com":
            return ("GH_TOKEN", "GITHUB_TOKEN")
        if self._environ.get("GH_HOST", host).lower() == host:
            return ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
        return ()

    async def _ask_gh(self, host: str) -> str | None:
        environment = Environment(select(self._environ, EVERY_CHILD, GH_VARIABLES))
        with trio.move_on_after(GH_SECONDS):
            done = await runner.capture(["gh", "auth", "token", "--hostname", host], Path("/"), environment)
            if done.returncode == 0:
                return done.stdout.decode(errors="replace").strip()
        return None

"""Finding the token for a GitHub host."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path

import trio

from sequantd.errors import StepError
from sequantd.process.spawn import capture, launched
from sequantd.variables import EVERY_CHILD, select

GH_SECONDS = 10  # a locked keyring can make it wait for a person
FOR_GH = ("GH_CONFIG_DIR", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")


class Tokens:
    def __init__(self, environ: Mapping[str, str], on_secret: Callable[[str], None]) -> None:
        self._environ = environ
        self._on_secret = on_secret
        self._known: dict[str, str] = {}
        self._finding = trio.Lock()  # so that a keyring is asked once

    async def get(self, host: str) -> str:
        async with nullcontext() if host in self._known else self._finding:
            self._known[host] = self._known.get(host) or await self._find(host)
        return self._known[host]

    async def _find(self, host: str) -> str:
        names = self._variables(host)
        values = (self._environ.get(name, "").strip() for name in names)
        token = next(filter(None, values), None) or await self._ask_gh(host)
        if not (token and token.isascii() and token.isprintable()):
            variable = f", or restart the daemon with {names[0]} set" if names else ""
            remedy = f"Run `gh auth login --hostname {host}`{variable}"
            raise StepError("auth", f"The daemon has no usable GitHub token for {host}.", remedy)
        self._on_secret(token)
        return token

    def forget(self, host: str) -> None:
        """So that a new `gh auth login` is noticed."""
        self._known.pop(host, None)

    def _variables(self, host: str) -> tuple[str, ...]:
        if host == "github.com":
            return ("GH_TOKEN", "GITHUB_TOKEN")
        meant = self._environ.get("GH_HOST", host).lower() == host
        return ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN") if meant else ()

    async def _ask_gh(self, host: str) -> str | None:
        with trio.move_on_after(GH_SECONDS):
            command = launched(["gh", "auth", "token", "--hostname", host])
            done = await capture(command, Path("/"), select(self._environ, EVERY_CHILD, FOR_GH))
            return None if done.returncode else done.stdout.decode(errors="replace").strip()
        return None

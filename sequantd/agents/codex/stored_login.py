"""The ChatGPT login that Codex keeps in the user's `auth.json`.

A refresh token works once, so an agent with a copy of the file would sign the user out. An agent gets only the access
token. To refresh that, a separate Codex runs outside the sandbox. The daemon only reads the file.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import trio

from sequantd.agents.codex.app_server import app_server
from sequantd.agents.codex.config import FIXED, as_arguments, users_home
from sequantd.agents.codex.sign_in import LOG_IN, Tokens, read_login
from sequantd.agents.driver import Job
from sequantd.agents.json_rpc import METHOD_NOT_FOUND, Json, ProgramEndedError, RpcError
from sequantd.errors import StepError
from sequantd.process.environment import Environment
from sequantd.text import one_line
from sequantd.variables import CODEX_SETTINGS, EVERY_CHILD, select

REFRESH_SECONDS = 30
# Codex asks its API several things as it starts, and each refusal starts another refresh. Two at once could use up the
# refresh token without saving the new one. So this Codex gets an API that cannot exist, and refreshes just once.
NO_API = dict.fromkeys(("chatgpt_base_url", "openai_base_url"), "https://refresh-only.invalid")


class StoredLogin:
    """Replaces an access token that was refused, and has every token that it reads masked."""

    def __init__(self, environ: Mapping[str, str], add_secret: Callable[[str], None]) -> None:
        self._environ = environ
        self._add_secret = add_secret
        self._refreshing = trio.Lock()

    async def renew(self, refused: Tokens, job: Job) -> Tokens:
        """Return other tokens than those that were refused, or raise `StepError`."""
        async with self._refreshing:
            tokens = self._read()
            cause = ""
            if tokens.access_token == refused.access_token:  # or else another agent or the user has refreshed it
                cause = await self._refresh(job)
                tokens = self._read()
        if tokens.access_token == refused.access_token:
            raise StepError("auth", one_line(f"Codex's ChatGPT login could not be renewed. {cause}", 500), LOG_IN)
        return tokens

    def _read(self) -> Tokens:
        login = read_login(users_home(self._environ))
        for secret in login.secrets():
            self._add_secret(secret)
        if login.tokens is None:
            raise StepError("auth", "Codex was signed out while it worked.", LOG_IN)
        return login.tokens

    async def _refresh(self, job: Job) -> str:
        """Have the user's Codex refresh its login, and return what it said if that failed."""
        assert job.agent_settings
        command = [job.agent_settings.command, "app-server", *as_arguments(FIXED | NO_API)]
        # Nothing here may lead into the worktree, as the repository's PATH could.
        checkout = job.guard_scope.checkout
        if not checkout.is_dir():
            checkout = Path("/")
        own = {"SEQUANT_CHECKOUT": str(checkout), "SEQUANT_WORKTREE": str(checkout)}
        environment = Environment(select(self._environ, EVERY_CHILD) | own, job.environment.wrapper)
        pinned = {
            "CODEX_*": None,
            **select(self._environ, CODEX_SETTINGS),
            "CODEX_HOME": str(users_home(self._environ)),
        }

        # Ending it between the server's answer and saving that would lose the login.
        with trio.move_on_after(REFRESH_SECONDS, shield=True):
            try:
                async with app_server(command, checkout, environment, _Deaf(), pinned=pinned) as codex:
                    with suppress(RpcError):  # after the refresh, it fails to reach the API
                        await codex.request("account/read", {"refreshToken": True})
                    return "\n".join(line for line in codex.output.splitlines() if "refresh token" in line)
            except (RpcError, ProgramEndedError) as error:
                return str(error)
        return f"There was no answer in {REFRESH_SECONDS} seconds."


class _Deaf:
    """The `Handler` for a server that is only asked one thing."""

    def on_notification(self, method: str, params: Json) -> None:
        pass

    async def on_request(self, method: str, params: Json) -> Json:
        raise RpcError(METHOD_NOT_FOUND, method)

"""The login that Claude Code keeps in the user's `.credentials.json`.

A refresh token works once, so whoever sends it has to hold Claude Code's lock and save the answer. An agent can be
relied on for neither: its sandbox has no view of the lock, and it may be ended at any moment. So an agent gets only
the access token. To refresh that, a separate Claude Code runs outside the sandbox. The daemon only reads the file.
"""

from collections.abc import Callable, Mapping

import msgspec
import trio

from sequantd.agents.claude.binary import run_uninterrupted
from sequantd.agents.claude.login_files import Login, read_login
from sequantd.agents.claude.settings import has_managed_mcp
from sequantd.agents.claude.sign_in import SIGN_IN_REMEDY, read_account
from sequantd.agents.probe import PROBE_MODEL
from sequantd.errors import StepError, TransientError
from sequantd.text import one_line

EXPIRY_MARGIN_SECONDS = 300  # Claude Code does not refresh a token that has longer than this to live

# Claude Code has no command for refreshing. It refreshes before a request if the token is about to expire, and after
# one that the API refuses. A request for a model that does not exist brings about both, and costs nothing.
PROBE_ARGUMENTS = (
    "--print",
    f"--model={PROBE_MODEL}",
    "--system-prompt=.",
    "--tools=",
    "--setting-sources=",
    "--no-session-persistence",
    "--output-format=json",
    ".",
)
PROBE_VARIABLES = {
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",  # or it asks a real model for the session's title
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "1",  # a gateway might answer for any model
    "CLAUDE_CODE_MAX_RETRIES": "1",
    "API_TIMEOUT_MS": "20000",
    "DISABLE_AUTOUPDATER": "1",
}


class _ProbeResult(msgspec.Struct):
    """What Claude Code prints after the request of `PROBE_ARGUMENTS`."""

    result: str = ""
    is_error: bool = True
    api_error_status: int | None = None

    @property
    def refused(self) -> bool:
        revoked = self.api_error_status == 403 and "revoked" in self.result
        return self.api_error_status == 401 or revoked

    @property
    def reached_api(self) -> bool:
        return self.api_error_status is not None or not self.is_error


class StoredLogin:
    """Gives agents a working access token, and has every token that it reads masked."""

    def __init__(self, environ: Mapping[str, str], add_secret: Callable[[str], None]) -> None:
        self._environ = environ
        self._add_secret = add_secret
        self._refreshing = trio.Lock()

    async def for_new_agent(self) -> Login | None:
        """Return the login to start an agent with, or None if there is none."""
        login = self._read()
        if login is None:
            return None
        if login.expires_within(EXPIRY_MARGIN_SECONDS):
            return await self.renew(login)
        return login

    async def renew(self, stale: Login) -> Login:
        """Return a login to replace one that is expiring or was refused. It is the same one if that still works.

        Raises `TransientError` if it cannot be refreshed for now, and `StepError` if the user has to sign in.
        """
        async with self._refreshing:
            login = self._require()
            already_refreshed = login.access_token != stale.access_token
            if already_refreshed and not login.expires_within(EXPIRY_MARGIN_SECONDS):
                return login
            return await self._refresh(login)

    def mask_tokens(self) -> None:
        """Have the file's present tokens masked. The user's own `claude` can replace them at any time."""
        self._read()

    async def _refresh(self, old: Login) -> Login:
        probe = await self._probe()
        new = self._require()
        detail = one_line(probe.result)
        if new.access_token != old.access_token:
            if probe.refused:
                raise StepError(
                    "auth", f"Claude's stored login is refused even after a refresh: {detail}", SIGN_IN_REMEDY
                )
            return new
        if probe.reached_api and not probe.refused:
            return new
        if probe.refused and not new.refresh_token:
            raise StepError(
                "auth", f"Claude's stored login is refused, and has no refresh token: {detail}", SIGN_IN_REMEDY
            )
        # Claude Code empties the file when the refresh token is rejected. It has not, so that token may still be good.
        raise TransientError(
            "api_error",
            f"Claude's stored login could not be refreshed: {detail}",
            "Check the network, and that `claude` itself works",
        )

    async def _probe(self) -> _ProbeResult:
        arguments = list(PROBE_ARGUMENTS)
        if not has_managed_mcp():
            arguments.insert(0, "--strict-mcp-config")
        process = await run_uninterrupted(arguments, read_account(self._environ).variables | PROBE_VARIABLES)
        try:
            return msgspec.json.decode(process.stdout, type=_ProbeResult)
        except msgspec.DecodeError:
            return _ProbeResult(f"Claude Code gave no result (exit status {process.returncode})")

    def _require(self) -> Login:
        login = self._read()
        if login is None:
            raise StepError(
                "auth", "Claude is not signed in: its stored login has expired or was removed.", SIGN_IN_REMEDY
            )
        return login

    def _read(self) -> Login | None:
        login = read_login(self._environ)
        if login is None:
            return None
        self._add_secret(login.access_token)
        if login.refresh_token:
            self._add_secret(login.refresh_token)
        return login

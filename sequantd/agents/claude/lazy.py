"""Putting off the import of Claude's SDK until an agent is needed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from sequantd.agents.claude.sign_in import diagnose
from sequantd.agents.claude.stored_login import StoredLogin
from sequantd.agents.driver import Answer, Job, Observer
from sequantd.agents.start_check import CLAUDE_BINARY, Starts
from sequantd.model.options import Options
from sequantd.protocol import Diagnosis
from sequantd.variables import EVERY_CHILD, select

if TYPE_CHECKING:
    from sequantd.agents.claude.driver import ClaudeDriver


class DeferredClaude:
    """The SDK is slow to import and larger than all the rest, and an idle daemon has no use for it."""

    has_sessions = True

    def __init__(self, environ: Mapping[str, str], state: Path, add_secret: Callable[[str], None]) -> None:
        self._environ, self._state = environ, state
        self._stored_login = StoredLogin(environ, add_secret)
        self._stored_login.mask_tokens()  # a setup command could print them before any agent has run
        self._starts = Starts("Claude Code", "It comes with claude-agent-sdk: install sequantd again.")
        self._driver: ClaudeDriver | None = None
        self._loading = trio.Lock()

    async def check(self, options: Options, env: Mapping[str, str], checkout: Path) -> None:
        await self._starts.require([str(CLAUDE_BINARY)], Path("/"), select(self._environ, EVERY_CHILD))

    async def diagnose(self, name: str) -> Diagnosis:
        return await diagnose(self._environ, name)

    async def run(self, job: Job, observer: Observer) -> Answer:
        return await (await self._loaded()).run(job, observer)

    async def attach(self, session: str) -> tuple[list[str], dict[str, str]]:
        return await (await self._loaded()).attach(session)

    async def _loaded(self) -> "ClaudeDriver":
        async with self._loading:
            self._driver = self._driver or await trio.to_thread.run_sync(self._load)
        return self._driver

    def _load(self) -> "ClaudeDriver":
        from sequantd.agents.claude.driver import ClaudeDriver

        return ClaudeDriver(self._environ, self._state, self._stored_login)

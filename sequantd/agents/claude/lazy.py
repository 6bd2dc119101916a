"""Put off the import of Claude's SDK until an agent is needed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from sequantd.agents.claude.binary import CLAUDE_BINARY
from sequantd.agents.claude.sign_in import diagnose
from sequantd.agents.claude.stored_login import StoredLogin
from sequantd.agents.driver import Answer, Job, Observer
from sequantd.agents.start_check import StartCheck
from sequantd.model.options import Options
from sequantd.process.environment import Environment
from sequantd.protocol import Diagnosis
from sequantd.variables import EVERY_CHILD, select

if TYPE_CHECKING:
    from sequantd.agents.claude.driver import ClaudeDriver


class LazyClaudeDriver:
    """The `Driver` for Claude Code, which loads `ClaudeDriver` on first use.

    The SDK is slow to import and larger than all the rest, and an idle daemon has no use for it.
    """

    def __init__(self, environ: Mapping[str, str], state: Path, add_secret: Callable[[str], None]) -> None:
        self._environ = environ
        self._state = state
        self._stored_login = StoredLogin(environ, add_secret)
        self._stored_login.mask_tokens()  # a setup command could print them before any agent has run
        self._start_check = StartCheck("Claude Code", "It comes with claude-agent-sdk: install sequantd again.")
        self._driver: ClaudeDriver | None = None
        self._loading = trio.Lock()

    async def check(self, options: Options, env: Mapping[str, str], checkout: Path) -> None:
        environment = Environment(select(self._environ, EVERY_CHILD))
        await self._start_check.require(str(CLAUDE_BINARY), Path("/"), environment)

    async def diagnose(self, name: str) -> Diagnosis:
        return await diagnose(self._environ, name)

    async def run(self, job: Job, observer: Observer) -> Answer:
        driver = await self._loaded()
        return await driver.run(job, observer)

    async def attach(self, session: str) -> tuple[list[str], dict[str, str]]:
        driver = await self._loaded()
        return await driver.attach(session)

    async def _loaded(self) -> "ClaudeDriver":
        async with self._loading:
            if self._driver is None:
                self._driver = await trio.to_thread.run_sync(self._load)
        return self._driver

    def _load(self) -> "ClaudeDriver":
        from sequantd.agents.claude.driver import ClaudeDriver

        return ClaudeDriver(self._environ, self._state, self._stored_login)

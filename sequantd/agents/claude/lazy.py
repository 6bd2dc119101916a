"""Put off the import of Claude's SDK until an agent is needed."""

import atexit
import gc
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from sequantd.agents.claude import sessions as session_store
from sequantd.agents.claude.binary import CLAUDE_BINARY
from sequantd.agents.claude.credential_files import secret_paths
from sequantd.agents.claude.login_files import CONSOLE_FILE, credentials_file
from sequantd.agents.claude.private_network import why_key_is_inside
from sequantd.agents.claude.settings import config_directory, user_settings
from sequantd.agents.claude.sign_in import read_account
from sequantd.agents.claude.stored_login import StoredLogin
from sequantd.agents.driver import Answer, Job, Observer
from sequantd.agents.start_check import StartCheck
from sequantd.errors import StepError
from sequantd.model.options import Options
from sequantd.model.results import Usage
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
        self._add_secret = add_secret
        self._stored_login = StoredLogin(environ, add_secret)
        # Without a sandbox, a setup command could print any of these before an agent has run.
        self._stored_login.mask_tokens()
        with suppress(StepError):  # which `check` reports
            for secret in read_account(environ).secrets():
                add_secret(secret)
        self._start_check = StartCheck("Claude Code", "It comes with claude-agent-sdk: install sequantd again.")
        self._driver: ClaudeDriver | None = None
        self._loading = trio.Lock()

    async def check(self, options: Options, env: Mapping[str, str], checkout: Path) -> None:
        user_settings(self._environ)  # which raises if they cannot be read
        environment = Environment(select(self._environ, EVERY_CHILD))
        await self._start_check.require(str(CLAUDE_BINARY), Path("/"), environment)

    async def diagnose(self, name: str, job: Job) -> Diagnosis:
        driver = await self._loaded()
        return await driver.diagnose(name, job)

    def sign_in_paths(self) -> list[Path]:
        try:
            variables = read_account(self._environ).variables
        except StepError:  # which stops the agent, but not a check
            variables = dict(self._environ)
        config = config_directory(self._environ)
        home = Path(self._environ.get("HOME", "/"))
        files = (config / "settings.json", credentials_file(self._environ), config / CONSOLE_FILE, home / CONSOLE_FILE)
        linked = [file.resolve() for file in files if file.is_symlink() and file.is_file()]  # as from a dotfiles clone
        return [config.resolve(), *linked, *secret_paths(variables)]

    def why_key_is_inside(self, options: Options, checkout: Path) -> str | None:
        return why_key_is_inside(read_account(self._environ))

    def saved_usage(self, worktree: Path, session: str) -> Usage | None:
        return session_store.saved_usage(config_directory(self._environ), worktree, session)

    def session_files(self, worktree: Path, sessions: Collection[str]) -> list[Path]:
        return session_store.files(config_directory(self._environ), worktree, sessions)

    def remove_sessions(self, worktree: Path, sessions: Collection[str]) -> None:
        session_store.remove(config_directory(self._environ), worktree, sessions)

    async def run(self, job: Job, observer: Observer) -> Answer:
        driver = await self._loaded()
        return await driver.run(job, observer)

    async def attach(self, session: str, worktree: Path, options: Options) -> tuple[list[str], dict[str, str]]:
        driver = await self._loaded()
        return await driver.attach(session)

    async def _loaded(self) -> "ClaudeDriver":
        async with self._loading:
            if self._driver is None:
                self._driver = await trio.to_thread.run_sync(self._load)
        return self._driver

    def _load(self) -> "ClaudeDriver":
        from sequantd.agents.claude.driver import ClaudeDriver

        # Otherwise Python spends a second at exit on collecting the SDK's classes.
        atexit.register(gc.freeze)
        return ClaudeDriver(self._environ, self._state, self._stored_login, self._add_secret)

"""Starts and ends Codex."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from sequantd.agents import probe
from sequantd.agents.codex import errors, launch
from sequantd.agents.codex.app_server import app_server
from sequantd.agents.codex.config import BY_HAND, Config, as_arguments, as_file, distrusting, read_config, users_home
from sequantd.agents.codex.conversation import Conversation
from sequantd.agents.codex.home import keep_only_threads
from sequantd.agents.codex.sign_in import LOGIN_FILE, Account, ApiAccount, ChatGptAccount, read_account, read_login
from sequantd.agents.codex.stored_login import StoredLogin
from sequantd.agents.driver import Answer, Job, Observer, SessionLost
from sequantd.agents.guard.tool_calls import Guard
from sequantd.agents.installed_program import for_a_person
from sequantd.agents.json_rpc import ProgramEndedError, RpcError
from sequantd.agents.session_directories import SessionDirectories
from sequantd.agents.start_check import StartCheck
from sequantd.errors import StepError, UserError
from sequantd.model.options import AgentSettings, Options
from sequantd.model.results import Usage
from sequantd.process.environment import Environment
from sequantd.protocol import Diagnosis
from sequantd.text import one_line
from sequantd.variables import CODEX_SIGN_IN, EVERY_CHILD, secrets_in, select

OLDEST = "0.173.0"  # app-server calls itself experimental, and no older one has been tried
INSTALL_REMEDY = "Install it with `npm install -g @openai/codex`, or set run.codex.command."
NO_RETRIES = {"request_max_retries": 0, "stream_max_retries": 0}


class CodexDriver:
    """The `Driver` for Codex. Each session has a home of its own, and the user's is only read."""

    def __init__(self, environ: Mapping[str, str], state: Path, add_secret: Callable[[str], None]) -> None:
        self._environ = environ
        self._add_secret = add_secret
        self._home = users_home(environ)
        self._sessions = SessionDirectories(state, "codex")
        self._stored_login = StoredLogin(environ, add_secret)
        self._start_check = StartCheck("Codex", INSTALL_REMEDY, OLDEST)
        # Without a sandbox, a setup command could print any of these before an agent has run.
        for _, secret in secrets_in(select(environ, CODEX_SIGN_IN)):
            add_secret(secret)
        with suppress(StepError):  # which `check` reports
            for secret in read_login(self._home).secrets():
                add_secret(secret)

    async def check(self, options: Options, env: Mapping[str, str], checkout: Path) -> None:
        assert options.codex
        environment = Environment({**select(self._environ, EVERY_CHILD), **env}, options.wrapper)
        await self._start_check.require(options.codex.command, checkout, environment)
        self._read_for_user(options.codex)

    async def diagnose(self, name: str, job: Job) -> Diagnosis:
        assert job.agent_settings
        config, account = self._read(job.agent_settings)
        if isinstance(account, ApiAccount):
            account = replace(account, settings=account.settings | NO_RETRIES)
        has = f"Codex has {account.description}"
        try:
            await probe.ask_for_no_model(job, partial(self._run, config=config, account=account))
        except StepError as error:
            found = probe.judge(name, has, error.failure)
            if found:
                return found
        finally:
            self._sessions.remove(job.worktree, [job.session])
        return Diagnosis(name, "ok", f"{has}; the API accepts it")

    def sign_in_paths(self) -> list[Path]:
        files = (self._home / LOGIN_FILE, self._home / "config.toml")
        linked = [file.resolve() for file in files if file.is_symlink() and file.is_file()]  # as from a dotfiles clone
        return [self._home.resolve(), *linked]

    def why_key_is_inside(self, options: Options, checkout: Path) -> str | None:
        assert options.codex
        _, account = self._read_for_user(options.codex)
        if isinstance(account, ChatGptAccount):
            return "Codex holds the access token of a ChatGPT login itself"
        return None

    def saved_usage(self, worktree: Path, session: str) -> Usage | None:
        return self._sessions.of(worktree, session).usage()

    def session_files(self, worktree: Path, sessions: Collection[str]) -> list[Path]:
        return self._sessions.files(worktree, sessions)

    def remove_sessions(self, worktree: Path, sessions: Collection[str]) -> None:
        self._sessions.remove(worktree, sessions)

    async def attach(self, session: str, worktree: Path, options: Options) -> tuple[list[str], dict[str, str]]:
        assert options.codex
        directory = self._sessions.of(worktree, session)
        thread = directory.agents_id()
        if thread is None:
            raise UserError("Codex has no session to open", "Take it without --agent.", "failed")
        config, account = self._read_for_user(options.codex)
        values, variables = launch.settings_by_hand(config, account)
        keep_only_threads(directory.home)
        (directory.home / "config.toml").write_text(as_file(values), encoding="utf-8")
        if isinstance(account, ChatGptAccount):  # a link, so that a refreshed login is saved for the user
            (directory.home / LOGIN_FILE).symlink_to(self._home.absolute() / LOGIN_FILE)
        program = for_a_person(options.codex.command, self._environ)
        command = [program, "resume", thread, *as_arguments(BY_HAND | distrusting(worktree))]
        return command, variables | {"CODEX_HOME": str(directory.home)}

    async def run(self, job: Job, observer: Observer) -> Answer:
        assert job.agent_settings
        config, account = self._read(job.agent_settings)
        return await self._run(job, observer, config, account)

    async def _run(self, job: Job, observer: Observer, config: Config, account: Account) -> Answer:
        session = self._sessions.of(job.worktree, job.session)
        if job.resume and session.agents_id() is None:
            raise SessionLost
        session.create()
        observer.alive()
        async with launch.prepared(job, self._environ, config, account, session.home) as started:
            for note in started.notes:
                observer.progress(f"note: {note}")
            environment = started.environment
            guard = Guard(job.worktree.resolve(), environment.variables, job.guard_scope)
            renew = partial(self._stored_login.renew, job=job)
            conversation = Conversation(job, observer, guard=guard, session=session, account=account, renew=renew)
            server = app_server(started.command, job.worktree, environment, conversation, pinned=started.pinned)
            try:
                async with server as codex:
                    return await conversation.run(codex, started.provider)
            except ProgramEndedError as error:
                raise errors.crash_error(environment.with_sandbox_hint(error.output)) from error
            except RpcError as error:
                message = f"Codex refused a request: {one_line(error.message, 1000)}"
                raise StepError("environment", message, "Check run.codex and Codex's own settings") from error

    def _read(self, settings: AgentSettings) -> tuple[Config, Account]:
        """Read the user's settings and sign-in as they are now, and have the secrets masked. Raises `StepError`."""
        config = read_config(self._home, settings.extra_args)
        account = read_account(self._environ, config.values)
        for secret in account.secrets():
            self._add_secret(secret)
        return config, account

    def _read_for_user(self, settings: AgentSettings) -> tuple[Config, Account]:
        try:
            return self._read(settings)
        except StepError as error:
            raise error.as_user_error() from error

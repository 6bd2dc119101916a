"""Starts Gemini CLI with the user's sign-in, in a worktree that it does not trust."""

import json
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from sequantd.agents.acp import GEMINI
from sequantd.agents.acp.files import merged, read_object
from sequantd.agents.acp.gemini import home
from sequantd.agents.acp.gemini.sign_in import (
    ACCOUNT_VARIABLES,
    HEADERS,
    LOGIN_FILE,
    REMEDY,
    SignIn,
    read_sign_in,
    users_variables,
)
from sequantd.agents.acp.preset import Launch, Preset
from sequantd.agents.driver import Job
from sequantd.agents.installed_program import find_program, for_a_person
from sequantd.agents.model_access import ApiKey, reaching_the_model
from sequantd.agents.session_directories import SessionDirectory, remove_directory
from sequantd.agents.start_check import StartCheck
from sequantd.model.options import AgentSettings
from sequantd.model.results import Usage
from sequantd.process.environment import Environment
from sequantd.variables import secrets_in, select

OLDEST = "0.72.0"
INSTALL_REMEDY = "Install it with `npm install -g @google/gemini-cli`, or set run.gemini.command."
UNTRUSTED = {"GEMINI_CLI_TRUST_WORKSPACE": "false"}  # so it loads no settings, hooks or GEMINI.md from the worktree
ONE_PROCESS = {"GEMINI_CLI_NO_RELAUNCH": "true"}
READ_ONLY = ("settings.json", "policies", "GEMINI.md")
FOR_A_PERSON = (LOGIN_FILE, "google_accounts.json", "policies", "GEMINI.md", "commands", "extensions", "skills")


class GeminiPreset(Preset):
    name = "gemini"
    capabilities = GEMINI
    sign_in_remedy = REMEDY
    sign_in_prompt = "to authorize the application"
    sums_tokens = True

    def __init__(self, environ: Mapping[str, str], add_secret: Callable[[str], None]) -> None:
        super().__init__(environ, add_secret)
        self._users_directory = Path(environ.get("GEMINI_CLI_HOME") or self.home, ".gemini")
        self._start_check = StartCheck("Gemini CLI", INSTALL_REMEDY, OLDEST)
        for _, key in secrets_in(select(environ, ACCOUNT_VARIABLES)):
            add_secret(key)

    async def require_program(self, settings: AgentSettings, cwd: Path, environment: Environment) -> None:
        with tempfile.TemporaryDirectory() as empty:  # even to say its version, it writes to its home
            variables = {"GEMINI_CLI_HOME": empty, **UNTRUSTED, **ONE_PROCESS}
            await self._start_check.require(settings.command, cwd, environment.plus(variables))

    def why_key_is_inside(self, settings: AgentSettings, model: str | None) -> str | None:
        return self._sign_in(self._users_settings()).why_inside

    def _users_settings(self) -> dict[str, Any]:
        return read_object(self._users_directory / "settings.json")

    def _sign_in(self, settings: Mapping[str, Any]) -> SignIn:
        variables = users_variables(self.environ, self._users_directory)
        sign_in = read_sign_in(variables, settings, self._users_directory, self.home)
        for secret in sign_in.secrets():
            self.add_secret(secret)
        return sign_in

    def sign_in_paths(self) -> list[Path]:
        return [self._users_directory]

    @asynccontextmanager
    async def launch(self, job: Job, session: SessionDirectory, files: Path) -> AsyncIterator[Launch]:
        users_settings = self._users_settings()
        sign_in = self._sign_in(users_settings)
        settings = home.attempt_settings(users_settings, sign_in.method, job.command_timeout)
        directory = home.write_home(files, settings, session.home)
        home.write_instructions(directory, self._users_directory, job.standing)
        home.write_policy(directory, self._users_directory)
        if sign_in.login:  # a copy will do, since renewing a Google token leaves the user's valid
            (directory / LOGIN_FILE).write_text(json.dumps(sign_in.login))

        environment = job.environment.with_defaults(self.basic_variables)
        program = find_program(job, environment.variables)
        command = [*program.command, "--acp"]
        if job.model:
            command.append(f"--model={job.model}")
        shown = [directory / name for name in READ_ONLY]
        shown += [*sign_in.paths, *program.paths]
        environment = environment.showing(read=shown, write=[files, session.home])
        async with reaching_the_model(job.network, sign_in.api_key, sign_in.hosts, self.basic_variables) as api_key:
            pinned: dict[str, str | None] = dict.fromkeys(ACCOUNT_VARIABLES)
            pinned |= sign_in.variables | _key_variables(api_key) | UNTRUSTED | ONE_PROCESS
            pinned |= {"GEMINI_CLI_HOME": str(files), "NO_BROWSER": "true"}
            yield Launch(command, environment, pinned)

    def tidy(self, session: SessionDirectory, worktree: Path) -> Usage | None:
        home.keep_conversations(session.home)
        return None

    def attach(
        self, settings: AgentSettings, session: SessionDirectory, agents_id: str, worktree: Path
    ) -> tuple[list[str], dict[str, str]]:
        persons_home = session.path / "person"
        remove_directory(persons_home)
        directory = home.write_home(persons_home, merged(self._users_settings(), home.SAFE_SETTINGS), session.home)
        for name in FOR_A_PERSON:
            if (self._users_directory / name).exists():
                (directory / name).symlink_to(self._users_directory / name)
        variables = users_variables(self.environ, self._users_directory) | UNTRUSTED
        command = [for_a_person(settings.command, self.environ), f"--resume={agents_id}"]
        return command, variables | {"GEMINI_CLI_HOME": str(persons_home)}


def _key_variables(api_key: ApiKey | None) -> dict[str, str]:
    if api_key is None:
        return {}
    variables = {"GEMINI_API_KEY": api_key.key, "GOOGLE_GEMINI_BASE_URL": api_key.base_url}
    if api_key.headers:
        variables[HEADERS] = ", ".join(f"{name}: {value}" for name, value in api_key.headers.items())
    return variables

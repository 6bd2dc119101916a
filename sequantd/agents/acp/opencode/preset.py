"""Starts opencode with the user's settings and one provider's sign-in, and with nothing of the worktree's."""

import json
import math
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from sequantd.agents.acp import OPENCODE
from sequantd.agents.acp.files import merged, read_text, section
from sequantd.agents.acp.opencode import attempt_files, database
from sequantd.agents.acp.opencode.sign_in import KEY_VARIABLES, SignIn, read_sign_in
from sequantd.agents.acp.opencode.user_config import SHOWN, UserFiles, denials
from sequantd.agents.acp.preset import Launch, Preset
from sequantd.agents.driver import Job
from sequantd.agents.installed_program import find_program, for_a_person
from sequantd.agents.model_access import ApiKey, reaching_the_model
from sequantd.agents.session_directories import SessionDirectory
from sequantd.agents.start_check import StartCheck
from sequantd.errors import StepError
from sequantd.model.options import AgentSettings
from sequantd.model.results import Usage
from sequantd.process.environment import Environment
from sequantd.variables import secrets_in, select

OLDEST = "1.19.5"
INSTALL_REMEDY = "Install it with `npm install -g opencode-ai`, or set run.opencode.command."
LONGEST_TIMER_MS = 2**31 - 1  # a JavaScript timer that is set for longer fires at once
AGENT = "sequantd"  # an agent's own permissions come after all others
# Nobody is there to answer a question, and a subagent's requests for permission never reach the client.
DENIED_TOOLS = ("task", "question", "plan_enter", "plan_exit")
# What moves opencode's files, and so chooses its settings.
PLACES = ("HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME")
CACHED = ("models.json", "bin", "packages", "node_modules")
NO_PROJECT_CONFIG = {
    "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
    "OPENCODE_DISABLE_CLAUDE_CODE": "1",
    "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
}
# Formatters and language servers are programs of the worktree's, or load its settings as code.
NO_PROJECT_PROGRAMS = {"formatter": False, "lsp": False, "snapshot": False}


class OpencodePreset(Preset):
    name = "opencode"
    capabilities = OPENCODE
    sign_in_remedy = "Run `opencode auth login`, or restart the daemon with a valid key"
    stops_after_refusal = True
    asks_before_describing = True
    needs_plugin = True

    def __init__(self, environ: Mapping[str, str], add_secret: Callable[[str], None]) -> None:
        super().__init__(environ, add_secret)
        self._user = UserFiles(environ, self.home)
        self._start_check = StartCheck("opencode", INSTALL_REMEDY, OLDEST)
        for _, key in secrets_in(select(environ, KEY_VARIABLES)):
            add_secret(key)

    async def require_program(self, settings: AgentSettings, cwd: Path, environment: Environment) -> None:
        await self._start_check.require(settings.command, cwd, environment.plus(NO_PROJECT_CONFIG))

    def why_key_is_inside(self, settings: AgentSettings, model: str | None) -> str | None:
        config = self._user.read_config()
        return self._sign_in(config, model or self._user.default_model(config)).why_inside

    def _sign_in(self, config: Mapping[str, Any], model: str) -> SignIn:
        sign_in = read_sign_in(self._user, config, model)
        for secret in sign_in.secrets():
            self.add_secret(secret)
        return sign_in

    def sign_in_paths(self) -> list[Path]:
        return [self._user.data, *self._user.config_files]

    @asynccontextmanager
    async def launch(self, job: Job, session: SessionDirectory, files: Path) -> AsyncIterator[Launch]:
        users_config = self._user.read_config()
        model = job.model or self._user.default_model(users_config)
        sign_in = self._sign_in(users_config, model)

        # opencode reserves over 6 GB, so only its commands get prlimit's limit.
        environment, ulimit = job.environment.with_defaults(self.basic_variables).leaving_memory_limit()
        environment = _without_proxy_for_itself(environment)
        program = find_program(job, environment.variables)
        user = self._user
        config = self._config(users_config, model)
        plugins = [name for name, _ in config["plugin"]]
        shown = [Path(name) for name in (*config["instructions"], *plugins) if name.startswith("/")]
        shown += [files, *sign_in.paths, *self._users_code(), *program.paths]
        # The cache would otherwise be the repository's, where one attempt could leave code for the next.
        scratch = [user.data, user.cache, self.home / ".local/state/opencode"]
        environment = environment.showing(read=filter(Path.exists, shown), write=[session.home], scratch=scratch)

        trusted = self._trusted_code(files, plugins, sign_in)
        config["plugin"].append([str(attempt_files.write_plugin(files)), {"trusted": trusted}])
        config["instructions"].append(str(attempt_files.write_standing(files, job.standing)))
        config["shell"] = str(attempt_files.write_shell(files, environment.variables, ulimit))
        config["enabled_providers"] = [sign_in.provider]

        pinned: dict[str, str | None] = {name: self.basic_variables.get(name) for name in PLACES}
        pinned |= {"OPENCODE_*": None, **sign_in.variables, **_variables(job, session, sign_in)}
        pinned["XDG_CONFIG_HOME"] = str(attempt_files.write_config_home(files, user.config))
        async with reaching_the_model(job.network, sign_in.api_key, sign_in.hosts, self.basic_variables) as api_key:
            config["provider"] = {sign_in.provider: _provider_settings(sign_in, api_key)}
            pinned["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
            yield Launch([*program.command, "acp"], environment, pinned, model=model)

    def _users_code(self) -> list[Path]:
        """Return the user's plugins, tools and instructions, and what opencode has downloaded for them."""
        paths = [self._user.config / name for name in SHOWN] + [self._user.cache / name for name in CACHED]
        # Its installer's directory. If opencode could write this, it would install packages there at every start.
        if (self.home / ".opencode/.gitignore").exists():
            paths.append(self.home / ".opencode")
        return paths

    def _trusted_code(self, files: Path, plugins: list[str], sign_in: SignIn) -> list[str]:
        """Return how the paths begin from which opencode may import modules."""
        prefixes = [f"{path}/" for path in (files, *filter(Path.exists, self._users_code()))]
        for name in (*plugins, *sign_in.packages):
            if name.startswith("/"):
                prefixes.append(name)
            else:
                prefixes += [f"{self._user.cache}/packages/{each}/" for each in (name, f"{name}@latest")]
        return prefixes

    def _config(self, users: Mapping[str, Any], model: str) -> dict[str, Any]:
        """Return the part of an attempt's config that comes from the user's, with every call to be asked about."""
        permission = {"*": "ask"} | denials(users)
        for tool in DENIED_TOOLS:
            permission.pop(tool, None)  # to come last, since the last match wins
            permission[tool] = "deny"
        instructions = [name for name in _texts(users.get("instructions")) if "://" not in name]
        return {
            "model": model,
            "default_agent": AGENT,
            "agent": {AGENT: {"mode": "primary", "permission": permission}, "title": {"disable": True}},
            "instructions": [str(self._user.path(name)) for name in instructions],
            "plugin": self._user.plugins(users),
            "compaction": section(users, "compaction"),
            "share": "disabled",
            "autoupdate": False,
            **NO_PROJECT_PROGRAMS,
        }

    def tidy(self, session: SessionDirectory, worktree: Path) -> Usage | None:
        return database.tidy(session.home, worktree)

    def attach(
        self, settings: AgentSettings, session: SessionDirectory, agents_id: str, worktree: Path
    ) -> tuple[list[str], dict[str, str]]:
        plugins = _project_plugins(worktree)
        if plugins:
            message = f"opencode would run the plugins of the worktree's {plugins.relative_to(worktree)}."
            raise StepError("environment", message, "Take it without --agent, or move that away first")
        names = [*KEY_VARIABLES, *self._user.named_variables(), "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"]
        variables = select(self.environ, names) | NO_PROJECT_CONFIG
        variables["OPENCODE_DB"] = str(session.home / database.DATABASE)
        # The session's messages name this agent.
        config = {"agent": {AGENT: {"mode": "primary"}}, **NO_PROJECT_PROGRAMS}
        variables["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
        return [for_a_person(settings.command, self.environ), f"--session={agents_id}"], variables


def _variables(job: Job, session: SessionDirectory, sign_in: SignIn) -> dict[str, str]:
    stored = {sign_in.provider: sign_in.stored} if sign_in.stored else {}
    variables = NO_PROJECT_CONFIG | {
        "OPENCODE_AUTH_CONTENT": json.dumps(stored),
        "OPENCODE_DB": str(session.home / database.DATABASE),
        "OPENCODE_SERVER_PASSWORD": secrets.token_hex(16),  # it also listens on a port, which any user can reach
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    }
    if job.command_timeout:
        milliseconds = math.ceil(min(job.command_timeout * 1000, LONGEST_TIMER_MS // 2))
        variables["OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS"] = str(milliseconds)
    return variables


def _without_proxy_for_itself(environment: Environment) -> Environment:
    """Return an environment in which opencode reaches its own server, whatever proxy the user has."""
    variables = environment.variables
    if not select(variables, ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]):
        return environment
    exceptions = [variables.get("no_proxy") or variables.get("NO_PROXY"), "127.0.0.1"]
    return environment.plus(dict.fromkeys(("NO_PROXY", "no_proxy"), ",".join(filter(None, exceptions))))


def _provider_settings(sign_in: SignIn, api_key: ApiKey | None) -> dict[str, Any]:
    if api_key is None:
        return sign_in.settings
    settings = merged(sign_in.settings, {"options": {"apiKey": api_key.key, "baseURL": api_key.base_url}})
    settings["options"]["headers"] = dict(api_key.headers)
    return settings


def _project_plugins(worktree: Path) -> Path | None:
    """Return a place in the worktree from which opencode may import plugins, whatever its settings say."""
    for name in (".opencode/plugin", ".opencode/plugins"):
        if (worktree / name).exists():
            return worktree / name
    for directory in (worktree, worktree / ".opencode"):
        for file in (directory / "opencode.json", directory / "opencode.jsonc"):
            # An escape could spell the key too.
            if file.is_file() and any(word in read_text(file) for word in ("plugin", "\\u")):
                return file
    return None


def _texts(value: object) -> list[str]:
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, str)]

"""Prepare what one Claude Code is started with: its variables, its sandbox, and the files that are made for it."""

import os
import shlex
import shutil
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from sequantd.agents.claude import credential_files, sessions
from sequantd.agents.claude.binary import CLAUDE_BINARY
from sequantd.agents.claude.helpers import Helper
from sequantd.agents.claude.login_files import CONSOLE_FILE, ConsoleLogin, Login
from sequantd.agents.claude.settings import has_managed_mcp, pinned_variables
from sequantd.agents.claude.shell import timeout_variables
from sequantd.agents.claude.sign_in import Account
from sequantd.agents.driver import Job
from sequantd.background import background_task
from sequantd.model.names import directory_name
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.variables import FORGE_TOKENS, select

FIXED_VARIABLES = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # one would start a second turn after the result
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",  # or a bad request silently moves on to an older model
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # or exec could leave notes for qa, and for the user's own sessions
    "DISABLE_AUTOUPDATER": "1",
}


@dataclass(frozen=True)
class Launch:
    """What the SDK needs to start Claude Code for a job."""

    variables: dict[str, str]  # for the launch script
    standing_file: Path  # what is appended to the system prompt
    settings_file: Path | None
    mcp_file: Path | None
    managed_mcp: bool  # then the job's own servers are left out


@asynccontextmanager
async def prepared(
    job: Job, account: Account, login: Login | None, state: Path, add_secret: Callable[[str], None]
) -> AsyncIterator[Launch]:
    """Yield the launch for a job. Its files last, and the user's helpers are served, until the block is left."""
    async with AsyncExitStack() as stack:
        own = stack.enter_context(_own_directory(state, job.worktree))
        shown = own / "shown"  # which the sandbox can only read
        shown.mkdir()

        # An argument can have 128 KiB at most, and `ps` shows it to everyone.
        standing_file = shown / "standing.md"
        standing_file.write_text(job.standing, encoding="utf-8", errors="replace")

        settings: dict[str, object] = {}
        if account.user.skip_web_fetch_preflight:
            settings["skipWebFetchPreflight"] = True
        if account.user.model_overrides:
            settings["modelOverrides"] = account.user.model_overrides
        for setting, command in account.helpers.items():
            helper = Helper(setting, command, shown, account.helper_variables, add_secret, account.hide_key)
            settings[setting] = helper.stand_in
            await stack.enter_async_context(background_task(helper.serve))
        settings_file = None
        if settings:
            settings_file = _write_json(shown / "settings.json", settings)

        managed_mcp = has_managed_mcp()
        mcp_file = None
        if job.mcp and not managed_mcp:  # on a command line, anyone could read the servers' secrets
            mcp_file = _write_json(shown / "mcp.json", {"mcpServers": job.mcp})

        environment = _environment(job, account).showing(read=[shown])
        pinned = _pinned(job, account, login)
        # Claude Code reserves over 6 GB, and under a lower prlimit crashes by chance. So only its commands get that.
        environment, ulimit = environment.leaving_memory_limit()
        if ulimit:
            before_each_command = shown / "limits.sh"
            before_each_command.write_text(f"{ulimit}\n")
            pinned["CLAUDE_ENV_FILE"] = str(before_each_command)
        if account.way.console_login and environment.sandbox:
            config = _config_with_console_login(own / "config", account.way.console_login, account.config)
            environment = environment.showing(write=[config])
            pinned["CLAUDE_CONFIG_DIR"] = str(config)

        variables = runner.launch_script_variables(environment, pinned=pinned, also_keep=["CLAUDE_*"])
        # The SDK adds these to the daemon's whole environment, so the forges' tokens are blanked.
        yield Launch(dict.fromkeys(FORGE_TOKENS, "") | variables, standing_file, settings_file, mcp_file, managed_mcp)


def _environment(job: Job, account: Account) -> Environment:
    """Let Claude Code reach its program, its credentials and this worktree's sessions, but none of its other files."""
    defaults = account.variables | FIXED_VARIABLES | timeout_variables(job.command_timeout)
    environment = job.environment.with_defaults(defaults).plus(select(account.variables, ["HOME"]))
    own_sessions = sessions.directory(account.config, job.worktree)
    if environment.sandbox:
        own_sessions.mkdir(parents=True, exist_ok=True)  # only what exists can be mounted
    readable = [CLAUDE_BINARY, *credential_files.needed_paths(account.variables), *_managed_helpers(account)]
    return environment.showing(read=readable, write=[own_sessions], scratch=[account.config])


def _pinned(job: Job, account: Account, login: Login | None) -> dict[str, str | None]:
    """Return the variables that the repository's `env` and `wrapper` must not change."""
    pinned = pinned_variables(account.variables)
    pinned.update(select(account.variables, ["HOME"]))  # under which it looks for logins and for a cloud's files
    if login is not None:
        pinned.update(login.variables())
    if job.effort:
        pinned["CLAUDE_CODE_EFFORT_LEVEL"] = None  # it would override the option
    return pinned


def _managed_helpers(account: Account) -> Iterator[Path]:
    """Yield the programs of an employer's helpers. No setting can replace those, so they run in the sandbox."""
    for command in account.managed.helpers.values():
        with suppress(ValueError, IndexError):  # no shell could run it either
            program = shlex.split(command)[0]
            if program.startswith(("/", "~/")):
                yield Path(account.variables.get("HOME", "/"), program.removeprefix("~/"))


def _config_with_console_login(config: Path, login: ConsoleLogin, users_config: Path) -> Path:
    """Make a directory for Claude Code that holds only the Console login, and leads to the sessions.

    In ANTHROPIC_API_KEY, the same key would be refused where managed settings require a login.
    """
    config.mkdir()
    _write_json(config / CONSOLE_FILE, login)
    (config / "projects").symlink_to(os.path.abspath(users_config / "projects"))  # noqa: PTH100 (keeps links)
    return config


@contextmanager
def _own_directory(state: Path, worktree: Path) -> Iterator[Path]:
    """Yield an empty directory. It is named for the worktree, so the next attempt removes what a crash has left."""
    directory = state / "agents" / directory_name(str(worktree))
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(mode=0o700, parents=True)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _write_json(file: Path, value: object) -> Path:
    file.write_bytes(msgspec.json.encode(value))
    return file

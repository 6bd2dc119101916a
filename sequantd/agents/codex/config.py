"""Codex's configuration: what is taken from the user's, and what is always set."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sequantd.errors import StepError, UserError
from sequantd.userfile import read_user_file

Table = dict[str, Any]

# What says which model to ask, and where. The user's hooks, rules, plugins and MCP servers are for their own sessions.
USERS_KEYS = (
    "model",
    "model_provider",
    "model_providers",
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
    "model_context_window",
    "model_auto_compact_token_limit",
    "service_tier",
    "openai_base_url",
    "chatgpt_base_url",
    "forced_login_method",
    "forced_chatgpt_workspace_id",
)
# These have the last word, even over `run.codex.extraArgs`.
FIXED: Table = {
    "allow_login_shell": False,  # the system's profile would replace the repository's PATH
    "features.unified_exec_tty": False,  # what the model types into a running shell needs no approval
    "features.shell_snapshot": False,  # it saves the variables, with their secrets
    "agents.enabled": False,  # the daemon follows one thread, and counts only its tokens
    "features.multi_agent": False,
    "features.goals": False,  # a goal starts turns by itself
    "features.instant_interrupt": False,  # a message would throw away the reply that is being paid for
    "features.memories": False,
    "features.hooks": False,
    "features.plugins": False,
    "features.apps": False,
    "features.image_generation": False,
    "features.unbounded_connection_retries": False,
    "skills.include_instructions": False,  # or it lists the worktree's, trusted or not
    "skills.bundled.enabled": False,
    "tools.experimental_request_user_input.enabled": False,  # nobody is there
    "analytics.enabled": False,
    "feedback.enabled": False,
    "check_for_update_on_startup": False,
}
BY_HAND: Table = {"features.daemon_auto_start": False}  # for a person's session, which must leave no server behind
DEFAULTS: Table = {"web_search": "disabled"}  # it runs at OpenAI, where the allow-list does not reach
OVERRIDE = re.compile(r"(--config=|-c=?)(?P<setting>.+)", re.S)


@dataclass(frozen=True)
class Config:
    """The user's settings for Codex."""

    values: Table  # those of `USERS_KEYS`, and of each `-c` in `run.codex.extraArgs`
    arguments: tuple[str, ...]  # the rest of `run.codex.extraArgs`


def users_home(environ: Mapping[str, str]) -> Path:
    """Return the directory in which the user's own Codex keeps its files."""
    return Path(environ.get("CODEX_HOME") or Path(environ.get("HOME", "/"), ".codex"))


def read_config(home: Path, extra_args: Sequence[str]) -> Config:
    """Read the user's config file, and apply each `-c` to it. Raises `StepError`."""
    users = _read_file(home / "config.toml")
    values = DEFAULTS | {key: users[key] for key in USERS_KEYS if key in users}
    others = []
    arguments = iter(extra_args)
    for argument in arguments:
        joined = OVERRIDE.fullmatch(argument)
        if argument in ("-c", "--config"):
            _override(values, next(arguments, ""))
        elif joined:
            _override(values, joined["setting"])
        else:
            others.append(argument)
    return Config(values, tuple(others))


def distrusting(worktree: Path) -> Table:
    """Return the setting that keeps Codex from loading the worktree's `.codex/` and its `AGENTS.md`.

    Without it, `codex app-server` decides by itself to trust the directory that it is started in.
    """
    return {"projects": {str(path): {"trust_level": "untrusted"} for path in (worktree, worktree.resolve())}}


def as_arguments(settings: Table) -> list[str]:
    return [word for key, value in settings.items() for word in ("-c", f"{key}={_toml(value)}")]


def as_file(values: Table) -> str:
    return "".join(f"{_toml(key)} = {_toml(value)}\n" for key, value in values.items())


def _read_file(file: Path) -> Table:
    if not file.exists():
        return {}
    try:
        return tomllib.loads(read_user_file(file))
    except UserError as error:
        raise StepError("environment", f"{error.message}.", error.remedy.rstrip(".")) from error
    except tomllib.TOMLDecodeError as error:
        message = f"Codex's settings in {file} are not valid: {error}."
        raise StepError("environment", message, "Correct the file: it may say which account to use") from error


def _override(values: Table, setting: str) -> None:
    """Apply `dotted.key=value` as Codex does, which takes a value that is not TOML for text."""
    key, equals, text = setting.partition("=")
    if not equals:
        message = f"run.codex.extraArgs has -c with {setting!r}, which is not key=value."
        raise StepError("environment", message, 'Write it like ["-c", "model_verbosity=low"]')
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip().strip("\"'")
    *parents, last = key.strip().split(".")
    for parent in parents:
        if not isinstance(values.get(parent), dict):
            values[parent] = {}
        values = values[parent]
    if isinstance(value, dict) and isinstance(values.get(last), dict):
        value = values[last] | value
    values[last] = value


def _toml(value: object) -> str:
    """Return a value as TOML, on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    # TOML writes text, numbers and booleans as JSON does, apart from this one character.
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")

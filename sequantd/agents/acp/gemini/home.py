"""Writes the home that Gemini CLI is started with. It is new each time, and only its conversations are kept."""

import json
import math
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sequantd.agents.acp.files import invalid_file, merged, read_text, section
from sequantd.agents.session_directories import keep_only

CONVERSATION = re.compile(r"[^/]+/chats/session-[^/]+\.jsonl?")
IMPORT = re.compile(r"(?<!\S)@")  # in GEMINI.md, `@path` inlines a file
LONGEST_TIMER_SECONDS = (2**31 - 1) // 1000  # a JavaScript timer that is set for longer fires at once
USERS_SECTIONS = ("model", "modelConfigs", "billing")
# Within the user's tier, which is above Gemini CLI's own rules, every denial outranks this.
ASK_ABOUT_EVERYTHING = {"toolName": "*", "decision": "ask_user", "priority": 0}
# Nobody is there to answer a question or approve a plan, and a subagent's calls do not reach the client.
EXCLUDED_TOOLS = ("ask_user", "enter_plan_mode", "exit_plan_mode", "invoke_agent")
# For a person's session too.
SAFE_SETTINGS = {
    "general": {
        "enableAutoUpdate": False,
        "enableAutoUpdateNotification": False,
        "sessionRetention": {"enabled": False},
    },
    "advanced": {"ignoreLocalEnv": True},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
}
UNATTENDED_SETTINGS = {
    "general": {"maxAttempts": 3},  # the daemon retries too, and waits longer
    "model": {"maxSessionTurns": -1},
    "experimental": {"enableAgents": False},
    "tools": {"shell": {"enableInteractiveShell": False}},
}


def attempt_settings(users: Mapping[str, Any], method: str, command_timeout: float | None) -> dict[str, Any]:
    """Return the settings for an attempt: the user's about the model, and none that runs or allows anything."""
    settings = {name: section(users, name) for name in USERS_SECTIONS}
    settings = merged(merged(settings, SAFE_SETTINGS), UNATTENDED_SETTINGS)
    settings["security"] = {"auth": {"selectedType": method}}
    settings["context"] = {"fileFiltering": section(users, "context", "fileFiltering")}
    excluded = section(users, "tools").get("exclude")
    if not isinstance(excluded, list):
        excluded = []
    settings["tools"]["exclude"] = [*excluded, *EXCLUDED_TOOLS]
    if command_timeout:
        settings["tools"]["shell"]["inactivityTimeout"] = math.ceil(min(command_timeout, LONGEST_TIMER_SECONDS))
    return settings


def write_home(home: Path, settings: Mapping[str, Any], conversations: Path) -> Path:
    """Make a home whose conversations are kept in another directory, and return its `.gemini`."""
    directory = home / ".gemini"
    directory.mkdir(parents=True)
    (directory / "settings.json").write_text(json.dumps(settings))
    (directory / "tmp").symlink_to(conversations)
    return directory


def write_instructions(directory: Path, users_directory: Path, standing: str) -> None:
    """Write GEMINI.md, which is part of every request."""
    text = f"{read_text(users_directory / 'GEMINI.md')}\n\n{standing}"
    (directory / "GEMINI.md").write_text(IMPORT.sub(r"\\@", text), errors="replace")


def write_policy(directory: Path, users_directory: Path) -> None:
    """Write the rules by which Gemini CLI asks about every call that the user's own rules do not deny."""
    lines = []
    for rule in [ASK_ABOUT_EVERYTHING, *_denials(users_directory / "policies")]:
        lines.append("[[rule]]")
        lines += [f"{json.dumps(key)} = {_toml(value)}" for key, value in rule.items()]
    (directory / "policies").mkdir()
    (directory / "policies/sequantd.toml").write_text("\n".join(lines))


def _denials(policies: Path) -> list[dict[str, Any]]:
    denials = []
    for file in sorted(policies.glob("*.toml")):
        try:
            rules = tomllib.loads(read_text(file)).get("rule", [])
            denials += [rule | {"priority": 999} for rule in rules if rule.get("decision") == "deny"]
        except (tomllib.TOMLDecodeError, AttributeError, TypeError) as error:
            raise invalid_file(file, error) from error
    return denials


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)


def keep_conversations(conversations: Path) -> None:
    """Remove all else that is kept beside them, such as a project's memory and its policies."""
    keep_only(conversations, lambda path: bool(CONVERSATION.fullmatch(str(path.relative_to(conversations)))))

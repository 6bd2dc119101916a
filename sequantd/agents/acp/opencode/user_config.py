"""Reads the user's own settings for opencode. The sandbox gets only the parts that an attempt needs."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sequantd.agents.acp.files import invalid_file, merged, read_object, read_text, section
from sequantd.errors import StepError

CONFIG_FILES = ("config.json", "opencode.json", "opencode.jsonc")  # the strongest last
REFERENCE = re.compile(r"\{(?P<kind>env|file):(?P<name>[^}]+)\}")
# What else of the config directory an attempt uses.
SHOWN = ("AGENTS.md", "plugin", "plugins", "tool", "tools", "skill", "skills", "node_modules", "package.json")


@dataclass(frozen=True)
class UserFiles:
    """Where opencode keeps the user's files."""

    environ: Mapping[str, str]
    home: Path

    @property
    def config(self) -> Path:
        return self._directory("XDG_CONFIG_HOME", ".config")

    @property
    def data(self) -> Path:
        return self._directory("XDG_DATA_HOME", ".local/share")

    @property
    def cache(self) -> Path:
        return self._directory("XDG_CACHE_HOME", ".cache")

    @property
    def state(self) -> Path:
        return self._directory("XDG_STATE_HOME", ".local/state")

    @property
    def config_files(self) -> list[Path]:
        files = [self.config / name for name in CONFIG_FILES]
        if self.environ.get("OPENCODE_CONFIG"):
            files.append(Path(self.environ["OPENCODE_CONFIG"]).absolute())
        if self.environ.get("OPENCODE_CONFIG_DIR"):
            files += [Path(self.environ["OPENCODE_CONFIG_DIR"], name).absolute() for name in CONFIG_FILES]
        return files

    def _directory(self, variable: str, default: str) -> Path:
        return Path(self.environ.get(variable) or self.home / default, "opencode")

    def read_config(self) -> dict[str, Any]:
        """Return the config files as one. `{env:NAME}` and `{file:PATH}` are left for `resolved`."""
        config: dict[str, Any] = {}
        for file in self.config_files:
            config = merged(config, read_object(file))
        return config

    def resolved(self, value: Any) -> Any:
        """Return a part of the config with each `{env:NAME}` and `{file:PATH}` filled in."""
        if isinstance(value, str):
            return REFERENCE.sub(self._referred_to, value)
        if isinstance(value, list):
            return [self.resolved(item) for item in value]
        if isinstance(value, dict):
            return {key: self.resolved(item) for key, item in value.items()}
        return value

    def _referred_to(self, reference: re.Match[str]) -> str:
        if reference["kind"] == "env":
            return self.environ.get(reference["name"], "")
        path = self.path(reference["name"])
        if not path.is_file():
            raise invalid_file(self.config, f"its config names the file {path}, which does not exist")
        return read_text(path).strip()

    def path(self, name: str) -> Path:
        """Return the file that the config means by a name."""
        if name.startswith("~/"):
            return self.home / name.removeprefix("~/")
        return Path(os.path.normpath(self.config / name.removeprefix("file://")))

    def named_variables(self) -> list[str]:
        """Return the variables to which the providers' settings refer."""
        providers = json.dumps(section(self.read_config(), "provider"))
        return [found["name"] for found in REFERENCE.finditer(providers) if found["kind"] == "env"]

    def plugins(self, config: Mapping[str, Any]) -> list[tuple[str, Any]]:
        """Return each plugin that the config names, with its options."""
        entries = config.get("plugin")
        if not isinstance(entries, list):
            return []
        plugins: list[tuple[str, Any]] = []
        for entry in self.resolved(entries):
            match entry:
                case str(name):
                    plugins.append((self._package_or_path(name), {}))
                case [str(name), dict(options)]:
                    plugins.append((self._package_or_path(name), options))
        return plugins

    def _package_or_path(self, name: str) -> str:
        if name.startswith((".", "~/", "file://")):  # opencode would look for a relative path in the worktree
            return str(self.path(name))
        return name

    def default_model(self, config: Mapping[str, Any]) -> str:
        """Return the model that the config names, or else the one that the user chose last."""
        named = section(config, "agent", "build").get("model") or config.get("model")
        if named:
            return str(self.resolved(named))
        match read_object(self.state / "model.json"):
            case {"recent": [{"providerID": str(provider), "modelID": str(model)}, *_]}:
                return f"{provider}/{model}"
        # Left to itself, opencode would send the code to whichever model is free of charge.
        raise StepError("environment", "opencode has no model.", 'Set run.opencode.model to "provider/model"')


def denials(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the user's permission rules that deny something. Their other rules would keep calls from the guard."""
    rules: dict[str, Any] = {tool: "deny" for tool, is_on in section(config, "tools").items() if is_on is False}
    for tool, rule in section(config, "permission").items():
        if rule == "deny":
            rules[tool] = rule
        elif isinstance(rule, dict):
            # The last match wins, so an exception to a denial has to stay.
            rules[tool] = {pattern: _denied_or_asked(action) for pattern, action in rule.items()}
        else:
            rules[tool] = "ask"
    return rules


def _denied_or_asked(action: object) -> str:
    if action == "deny":
        return "deny"
    return "ask"

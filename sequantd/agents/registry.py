"""The agents that can be chosen, by the name that `--agent` and `run.agent` give."""

import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sequantd.agents import acp, aider, claude, codex
from sequantd.model.capabilities import Capabilities


class Registration(NamedTuple):
    """An agent's capabilities, and its driver's class."""

    capabilities: Capabilities
    driver: str  # as "module:class", because the client reads this table and must not import the drivers


AGENTS = {
    "claude-code": Registration(claude.CAPABILITIES, "sequantd.agents.claude.lazy:LazyClaudeDriver"),
    "codex": Registration(codex.CAPABILITIES, "sequantd.agents.codex.driver:CodexDriver"),
    "opencode": Registration(acp.OPENCODE, "sequantd.agents.acp.driver:OpencodeDriver"),
    "gemini": Registration(acp.GEMINI, "sequantd.agents.acp.driver:GeminiDriver"),
    "acp": Registration(acp.ANY_OTHER, "sequantd.agents.acp.driver:OtherAcpDriver"),
    "aider": Registration(aider.CAPABILITIES, "sequantd.agents.aider.driver:AiderDriver"),
}


def create_drivers(environ: Mapping[str, str], state: Path, add_secret: Callable[[str], None]) -> dict[str, Any]:
    """Return a `Driver` for each agent. `state` is the daemon's directory, and `add_secret` has a value masked."""
    drivers = {}
    for name, registration in AGENTS.items():
        driver_class = pkgutil.resolve_name(registration.driver)
        drivers[name] = driver_class(environ, state, add_secret)
    return drivers

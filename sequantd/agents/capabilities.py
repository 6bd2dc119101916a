"""Look up an agent's capabilities or provider by its name."""

from sequantd.agents.registry import AGENTS
from sequantd.model.capabilities import Capabilities

CAPABILITIES: dict[str, Capabilities] = {name: agent.capabilities for name, agent in AGENTS.items()}
PROVIDERS: dict[str, str | None] = {name: each.provider for name, each in CAPABILITIES.items()}

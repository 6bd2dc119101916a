"""Turn a model role, such as `role:fast`, into the name of a model."""

import json

from sequantd.errors import UserError
from sequantd.model.options import Agent
from sequantd.settings.schema import RunSettings

ROLE_PREFIX = "role:"
DEFAULT_ROLES: dict[str, str | dict[str, str]] = {"fast": "sonnet", "strong": "opus", "frontier": "fable"}


def is_role(requested: str) -> bool:
    return requested.strip().startswith(ROLE_PREFIX)


def resolve_model(requested: str, agent: Agent, settings: RunSettings) -> str:
    """Return the model that a role gives this agent. Any other name is returned as it is."""
    if not is_role(requested):
        return requested
    name = requested.removeprefix(ROLE_PREFIX).strip()
    roles = DEFAULT_ROLES | (settings.model_roles or {})
    if name not in roles:
        remedy = f"Choose from {', '.join(roles)}, or add it to run.modelRoles."
        raise UserError(f"there is no model role {name!r}", remedy)

    models = _models_by_agent(roles[name])
    if agent not in models:
        served = ", ".join(models) or "none"
        remedy = f"Set run.modelRoles.{name} to {json.dumps(models | {agent: 'MODEL'})}."
        raise UserError(f"the role {name} has no model for {agent} (the agents that it serves: {served})", remedy)
    return models[agent]


def _models_by_agent(role: str | dict[str, str]) -> dict[str, str]:
    """Return a role's models. A role that is a single name serves only the agent that is the built-in default."""
    if isinstance(role, str):
        role = {RunSettings().agent: role}
    return {agent: model.strip() for agent, model in role.items() if model.strip()}

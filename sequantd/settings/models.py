"""Which model a phase is given."""

from sequantd.errors import UserError
from sequantd.model.options import CLAUDE, Agent
from sequantd.settings.schema import RunSettings

ROLE = "role:"
DEFAULT_ROLES: dict[str, str | dict[str, str]] = {"fast": "sonnet", "strong": "opus", "frontier": "fable"}


def resolve_model(requested: str, agent: Agent, settings: RunSettings) -> str:
    if not requested.startswith(ROLE):
        return requested
    roles, name = DEFAULT_ROLES | (settings.model_roles or {}), requested.removeprefix(ROLE).strip()
    if name not in roles:
        raise UserError(
            f"there is no model role {name!r}", f"Choose from {', '.join(roles)}, or add it to run.modelRoles."
        )
    entry = roles[name]
    by_agent = {each: model.strip() for each, model in ({CLAUDE: entry} if isinstance(entry, str) else entry).items()}
    if not by_agent.get(agent):
        served = ", ".join(each for each, model in by_agent.items() if model) or "none"
        remedy = f'Set run.modelRoles.{name} to {{"{agent}": "MODEL"}}.'
        raise UserError(f"the role {name} has no model for {agent} (the agents that it serves: {served})", remedy)
    return by_agent[agent]

"""Choose each phase's agent and model, and those of its fallback.

A role such as `role:strong` is resolved for whichever agent gets the phase. A plain name such as `opus` means something
to one agent only, so it goes no further than the agent that it was written for.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from sequantd.errors import UserError
from sequantd.model.options import EVERY_PHASE, Agent, Assignment, Flags, Options
from sequantd.settings.agent_schema import AgentSection
from sequantd.settings.models import is_role, resolve_model
from sequantd.settings.schema import PhaseSettings, RunSettings


def agent_for(phase: str, flags: Flags, settings: RunSettings) -> Agent:
    """Return a phase's agent. A flag is stronger than a setting, and one for the phase than one for the run."""
    flagged = (flags.phase_agents or {}).get(phase)
    return flagged or flags.agent or _settings_of(phase, settings).agent or settings.agent


def requested_model(phase: str, flags: Flags, settings: RunSettings) -> str | None:
    """Return the model or the role that is asked of a phase's own agent."""
    agent = agent_for(phase, flags, settings)
    runs_agent = flags.agent or settings.agent
    flagged = flags.models or {}
    if phase in flagged:
        return flagged[phase]
    given = _settings_of(phase, settings)
    written_for = [(flagged.get(EVERY_PHASE), runs_agent), (given.model, given.agent or runs_agent)]
    for model, its_agent in written_for:
        if model and (is_role(model) or its_agent == agent):
            return model
    return _default_model(agent, settings)


def assigned(agent: Agent, requested: str | None, settings: RunSettings) -> Assignment:
    """Resolve a model for an agent. Raises `UserError` if it is a role that does not serve the agent."""
    if requested is None:
        return Assignment(agent)
    return Assignment(agent, requested, resolve_model(requested.strip(), agent, settings))


def fallback_for(own: Assignment, settings: RunSettings) -> Assignment | None:
    """Return who stands in for a phase's agent: with the phase's role if that serves it, or else its own model."""
    agent = settings.fallback_agent
    if agent is None or agent == own.agent:
        return None
    if own.requested_model and is_role(own.requested_model):
        try:
            return assigned(agent, own.requested_model, settings)
        except UserError:
            pass  # the built-in roles serve only the default agent, which must not keep another from standing in
    return assigned(agent, _default_model(agent, settings), settings)


def with_agent_settings(options: Options, agents: Iterable[Agent], settings: RunSettings) -> Options:
    """Return the options with the settings of these agents."""
    sections = {agent: _section_of(agent, settings) for agent in agents}
    return replace(options, **{agent: section.resolved() for agent, section in sections.items() if section})


def _settings_of(phase: str, settings: RunSettings) -> PhaseSettings:
    return (settings.phases or {}).get(phase, PhaseSettings())


def _section_of(agent: Agent, settings: RunSettings) -> AgentSection | None:
    """Return the section of `run` that is named after the agent, if there is one."""
    section: AgentSection | None = getattr(settings, agent, None)
    return section


def _default_model(agent: Agent, settings: RunSettings) -> str | None:
    section = _section_of(agent, settings)
    if section is None:
        return None
    return section.default_model

"""Choose each phase's agent and model, and those of its fallback.

A role such as `role:strong` is resolved for whichever agent gets the phase. A plain name such as `opus` means something
to one agent only, so it goes no further than the agent that it was written for.
"""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from sequantd.errors import UserError
from sequantd.model.capabilities import Capabilities
from sequantd.model.options import EVERY_PHASE, Agent, Assignment, Flags, Options
from sequantd.settings.agent_schema import AgentSection
from sequantd.settings.models import is_role, resolve_model
from sequantd.settings.schema import PhaseSettings, RunSettings


def agent_for(phase: str, flags: Flags, settings: RunSettings) -> Agent:
    """Return a phase's agent. A flag is stronger than a setting, and one for the phase than one for the run."""
    flagged = (flags.phase_agents or {}).get(phase)
    return flagged or flags.agent or _settings_of(phase, settings).agent or settings.agent


def requested_model(phase: str, flags: Flags, settings: RunSettings, capabilities: Capabilities) -> str | None:
    """Return the model or the role that is asked of a phase's own agent, which has these capabilities."""
    agent = agent_for(phase, flags, settings)
    flagged = flags.models or {}
    if phase in flagged:
        return flagged[phase]
    for_every_phase = flagged.get(EVERY_PHASE)
    if for_every_phase and (is_role(for_every_phase) or agent == (flags.agent or settings.agent)):
        return for_every_phase
    model = _settings_of(phase, settings).model
    if model and not is_for_another_agent(phase, flags, settings, capabilities):
        return model
    return _default_model(agent, settings)


def is_for_another_agent(phase: str, flags: Flags, settings: RunSettings, capabilities: Capabilities) -> bool:
    """Return whether a flag has taken a phase from the agent for which the settings name its model."""
    given = _settings_of(phase, settings)
    agent = agent_for(phase, flags, settings)
    if given.model is None or is_role(given.model) or agent == (given.agent or settings.agent):
        return False
    # Settings that name no agent may be meant for `--agent`, if that one can use any provider's models.
    return not (given.agent is None and agent == flags.agent and capabilities.provider is None)


def without_others_models(
    flags: Flags, before: Options, given: Flags, capabilities: Mapping[str, Capabilities]
) -> Flags:
    """Return a retry's flags without the last run's `--models` for an agent that `given` replaces."""
    if given.models or not flags.models:
        return flags
    kept = {}
    for phase, model in flags.models.items():
        agent = (given.phase_agents or {}).get(phase, given.agent)
        old_agent = before.assignment_of(phase).agent
        if agent is None or agent == old_agent or is_role(model) or capabilities[agent].provider is None:
            kept[phase] = model
    return replace(flags, models=kept or None)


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
    return section.model

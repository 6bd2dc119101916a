"""An issue's agents: who is to do what, who stood in, and who wrote and reviewed."""

from sequantctl.render.console import format_time
from sequantd.model.options import DEFAULT_AGENT
from sequantd.protocol import IssueView, SwitchView


def assigned(view: IssueView) -> str:
    """Return a text such as `claude-code; qa: codex; fallback: codex`."""
    parts = [view.agent, *(f"{phase}: {agent}" for phase, agent in view.phase_agents.items())]
    if view.fallback_agent:
        parts.append(f"fallback: {view.fallback_agent}")
    return "; ".join(parts)


def agents_text(view: IssueView) -> str:
    """Return a line for each of the three, or nothing if the default agent does it all."""
    if assigned(view) == DEFAULT_AGENT and set(view.written_by) <= {DEFAULT_AGENT}:
        return ""
    lines = [assigned(view), *map(_switch, view.switches)]
    done = []
    if view.written_by:
        done.append(f"written by {' and '.join(view.written_by)}")
    if view.reviewed_by:
        done.append(f"reviewed by {view.reviewed_by}")
    if done:
        lines.append(", ".join(done))
    return "\n".join(lines)


def stand_in(view: IssueView) -> str | None:
    """Return who stands in, if the fallback is at work."""
    own = view.phase_agents.get(view.phase or "", view.agent)
    fallback_has_phase = view.fallback_agent is not None and view.phase_agent == view.fallback_agent
    if view.status == "in_progress" and fallback_has_phase and view.fallback_agent != own:
        return f"{view.phase_agent} stands in for {own}, which reached its usage limit"
    return None


def _switch(switch: SwitchView) -> str:
    until = format_time(switch.until)
    return f"{switch.fallback} took {switch.phase}: {switch.agent} was at its usage limit until {until}"

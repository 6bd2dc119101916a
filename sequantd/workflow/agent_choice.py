"""Which agents may take a phase, and whose session a person gets. The scheduler picks among those that may."""

from typing import NamedTuple

from sequantd.model.options import Assignment
from sequantd.model.phases import EXEC
from sequantd.workflow.state import State


class Session(NamedTuple):
    """An agent's session."""

    agent: str
    id: str


def candidates(state: State, phase: str) -> tuple[Assignment, ...]:
    """Return the phase's own agent and then its fallback. An interrupted session has only the agent that began it.

    A session in which the model never answered holds no work, so its phase has not really started.
    """
    assignments = state.run.options.assignments_of(phase)
    last = state.attempts.unfinished
    if last and last.session and last.answered and last.phase == phase:
        for assignment in assignments:
            if assignment.agent == last.agent:
                return (assignment,)
    return assignments


def next_agents(state: State) -> tuple[str, ...]:
    """Return the agent that is at work, or else the candidates for the phase that is likely to come next.

    The scheduler goes by this. If it proves wrong, the run waits again, and that wait names its phase.
    """
    if state.attempts.running:
        return (state.attempts.agents.latest,)
    return tuple(assignment.agent for assignment in candidates(state, _next_phase(state)))


def sessions_to_open(state: State) -> list[Session]:
    """Return the session of the unfinished attempt, and then the last one that planned or wrote."""
    attempts = state.attempts
    sessions = []
    if attempts.unfinished and attempts.unfinished.session:
        sessions.append(Session(attempts.agents.latest, attempts.unfinished.session))
    if attempts.session:
        sessions.append(Session(attempts.agents.of_session, attempts.session))
    return sessions


def agent_of_session(state: State) -> str:
    """Return the agent whose session a person would get, or that will begin the first one."""
    sessions = sessions_to_open(state)
    if sessions:
        return sessions[0].agent
    return next_agents(state)[0]


def _next_phase(state: State) -> str:
    attempts = state.attempts
    if attempts.agents.waiting_phase:
        return attempts.agents.waiting_phase
    if attempts.unfinished:
        return attempts.unfinished.phase
    statuses = dict(attempts.statuses)
    return next((phase for phase in state.run.phases if statuses.get(phase) != "completed"), EXEC)

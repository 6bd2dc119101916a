"""How hard the model thinks in an attempt."""

from typing import NamedTuple, get_args

from sequantd.model.options import Effort
from sequantd.model.phases import LOOP
from sequantd.workflow.state import State

LEVELS: tuple[Effort, ...] = get_args(Effort)
MODEL_DEFAULT: Effort = "high"


class ChosenEffort(NamedTuple):
    """An attempt's effort, with the level that it was raised from, if it was."""

    effort: Effort | None  # None leaves it to the model
    escalated_from: Effort | None = None


def effort_for(state: State, phase: str, iteration: int) -> ChosenEffort:
    """Return the phase's effort. With `--escalate-effort`, it is one level higher after the first iteration."""
    options = state.run.options
    configured = options.config_of(phase).effort
    is_repeat = iteration - state.attempts.uncounted > 1
    if not options.escalate_effort or not is_repeat or configured == LEVELS[-1]:
        return ChosenEffort(configured)
    if phase == LOOP and not state.gate.is_open:
        return ChosenEffort(configured)
    start = configured or MODEL_DEFAULT
    return ChosenEffort(LEVELS[LEVELS.index(start) + 1], escalated_from=start)

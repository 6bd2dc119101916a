"""How hard the model thinks in an attempt."""

from typing import get_args

from sequantd.model.options import Effort
from sequantd.model.phases import LOOP
from sequantd.workflow.state import Run

LADDER: tuple[Effort, ...] = get_args(Effort)
UNSET: Effort = "high"


def effort_for(run: Run, phase: str, iteration: int) -> tuple[Effort | None, Effort | None]:
    """With what it was raised from, if it was. It is one step on every pass after the first, and never more."""
    base = run.options.setup_of(phase).effort
    escalates = run.options.escalate_effort and iteration - run.uncounted > 1 and (phase != LOOP or run.gate_open)
    if not escalates or base == LADDER[-1]:
        return base, None
    return LADDER[LADDER.index(base or UNSET) + 1], base or UNSET

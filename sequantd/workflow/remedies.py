"""The command that continues a run which has stopped."""

import math

from sequantd.model.failures import Failure
from sequantd.workflow.review import ready_gate
from sequantd.workflow.state import State


def command_to_continue(state: State, error: Failure | None, argument: str) -> str:
    """Return the command for a run that stops with this error. `argument` names the issue on a command line."""
    if error is None:
        return f"sequantctl retry {argument}"
    if needs_higher_cost_limit(state, error):
        return f"{error.command(argument)} --max-cost {_higher_cost_limit(state)}"
    return error.command(argument)


def needs_higher_cost_limit(state: State, error: Failure | None) -> bool:
    """Return whether the run stops at its cost limit, so that a retry with the same limit would stop at once."""
    if error is None or error.category != "budget" or state.budget_left is None:
        return False
    # The other budget is the ready gate's tokens, which a retry counts anew.
    return state.budget_left <= 0 or ready_gate.out_of_tokens(state) is None


def _higher_cost_limit(state: State) -> int:
    """Return twice the limit or twice the cost, whichever is more."""
    return math.ceil(2 * max(state.run.options.max_cost_usd or 0, state.attempts.cost_usd))

"""The command that continues a run which has stopped."""

import math

from sequantd.model.failures import Failure
from sequantd.workflow.review import ready_gate
from sequantd.workflow.state import State


def command_to_continue(state: State, error: Failure | None, argument: str) -> str:
    """Return the command for a run that stops with this error. `argument` names the issue on a command line."""
    if error is None:
        return f"sequantctl retry {argument}"
    if error.category == "budget":
        return f"{error.command(argument)} {_higher_budget(state)}".strip()
    return error.command(argument)


def _higher_budget(state: State) -> str:
    """Return the flag that doubles the cost limit. A retry with the same limit would stop at once."""
    options = state.run.options
    cost_is_spent = state.budget_left is not None and state.budget_left <= 0
    if options.max_cost_usd is None or (ready_gate.out_of_tokens(state) and not cost_is_spent):
        return ""  # a retry counts the ready gate's tokens anew
    return f"--max-cost {math.ceil(2 * max(options.max_cost_usd, state.attempts.cost_usd))}"

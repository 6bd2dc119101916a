"""What a run's agents cannot do: what the user is told at enqueue, and what is refused there."""

from sequantd.agents.capabilities import CAPABILITIES
from sequantd.errors import UserError
from sequantd.model.capabilities import Capabilities
from sequantd.model.options import Assignment, Options

# By the field of `Capabilities`. The manual's table of agents is made from this.
ABILITIES = {
    "shell": "run commands",
    "guard": "run without the sandbox",
    "sessions": "resume a session",
    "live_messages": "take messages while it works",
    "mcp": "use MCP servers",
    "structured_reports": "be held to a report's schema",
    "effort": "set the effort",
    "turn_limit": "keep to `run.maxTurns`",
    "tokens": "count all its tokens",
    "cost": "keep a dollar budget",
    "usage_limits": "wait out a usage limit",
}


class BudgetNotKeptError(UserError):
    """An agent could not keep a dollar budget. `add_price` says how it could, if a price is all that it lacks."""

    def __init__(self, budget: str, reason: str, add_price: str | None = None) -> None:
        if add_price:
            super().__init__(f"the budget of {budget} cannot be kept: {reason}", add_price)
        else:
            message = f"the budget of {budget} cannot be kept, since {reason}"
            super().__init__(message, "Remove the budget, or choose another agent.")
        self.reason = reason
        self.add_price = add_price


def lacks(agent: Capabilities) -> list[str]:
    """Return what an agent cannot do, whatever its settings."""
    missing = [field for field in ABILITIES if not getattr(agent, field)]
    if agent.prices:
        missing.remove("cost")
    return [ABILITIES[field] for field in missing]


def limitation_notes(options: Options) -> list[str]:
    """Return what the user should know about the run's agents."""
    notes = []
    for agent in options.agents:
        missing = lacks(CAPABILITIES[agent])
        if missing:
            notes.append(f"{agent} cannot: {', '.join(missing)}")
    for assignment in options.assignments:
        if CAPABILITIES[assignment.agent].prices and not _has_price(assignment, options):
            notes.append(f"{assignment.agent}'s cost may be shown as unknown: {_why_no_price(assignment)}")
    if options.fallback_agent and not any(config.fallback for config in options.catalogue):
        notes.append("run.fallbackAgent has no effect, since no other agent of this run reports a usage limit")
    return list(dict.fromkeys(notes))


def require_usable(assignment: Assignment, options: Options, *, sandboxed: bool, has_daily_budget: bool) -> None:
    """Raise `UserError` if an agent would need the sandbox and not have it, or could not keep a budget."""
    name = assignment.agent
    agent = CAPABILITIES[name]
    if not (agent.guard or sandboxed):
        raise UserError(
            f"{name} needs the sandbox, since the guard sees only the commands that it asks about",
            'Set sandbox.mode to "required", and see `sequantctl doctor`. Or choose another agent.',
        )
    if options.max_cost_usd is not None:
        _require_cost(assignment, options, "--max-cost or run.maxCostUsd")
    if has_daily_budget:
        _require_cost(assignment, options, "daemon.dailyBudgetUsd")
    if options.ready_gate and options.ready_gate.budget is not None and not agent.tokens:
        raise UserError(f"--budget cannot be kept, since {name} does not count all its tokens", "Leave it out.")


def _require_cost(assignment: Assignment, options: Options, budget: str) -> None:
    name = assignment.agent
    agent = CAPABILITIES[name]
    if agent.cost or _has_price(assignment, options):
        return
    if not agent.prices:
        raise BudgetNotKeptError(budget, f"{name} does not report its cost as it goes")
    remedy = f'Add "{assignment.model}": {{"input": USD, "output": USD}} to run.{name}.prices, for a million tokens.'
    if assignment.model is None:
        remedy = f"Set run.{name}.model, and give its price in run.{name}.prices."
    raise BudgetNotKeptError(budget, _why_no_price(assignment), add_price=remedy)


def _has_price(assignment: Assignment, options: Options) -> bool:
    settings = options.settings_of(assignment.agent)
    return settings is not None and assignment.model in settings.prices


def _why_no_price(assignment: Assignment) -> str:
    name = assignment.agent
    if assignment.model is None:
        return f"{name} reports no cost, and run.{name}.model names no model to look up in run.{name}.prices"
    return f"{name} reports no cost, and run.{name}.prices lacks {assignment.model}"

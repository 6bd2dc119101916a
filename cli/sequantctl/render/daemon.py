"""The state of the daemon as a whole: its sign-in, its usage and its problems."""

from sequantctl.render.console import format_time
from sequantctl.render.cost import dollars
from sequantd.agents.capabilities import PROVIDERS
from sequantd.model.capabilities import ANTHROPIC
from sequantd.model.failures import Failure
from sequantd.model.results import UsageWindow
from sequantd.protocol import DaemonView


def uses_claudes_sign_in(agent: str) -> bool:
    return PROVIDERS.get(agent) == ANTHROPIC  # a newer daemon may have other agents


def sign_in(daemon: DaemonView) -> str:
    text = f"Claude signs in with {daemon.sign_in.description}"
    if daemon.sign_in.cost_is_estimate:
        text += "; costs are estimates, at API prices"
    return f"{text}."


def usage(daemon: DaemonView) -> str:
    """Return today's cost, and how full each usage window is."""
    text = f"Today: {dollars(daemon.spent_today_usd, daemon.unknown_cost_attempts)}"
    if daemon.daily_budget_usd is not None:
        text += f" of ${daemon.daily_budget_usd:.2f}"
    for window in daemon.windows:
        text += f", {_how_full(window)}"
    for provider in daemon.providers:
        if provider.name != ANTHROPIC:
            text += "".join(f", {provider.name}'s {_how_full(window)}" for window in provider.windows)
    return f"{text}."


def _how_full(window: UsageWindow) -> str:
    return f"{window.name.replace('_', ' ')} window {window.utilization:.0%} full"


def notes(daemon: DaemonView) -> list[str]:
    """Return all of the daemon's problems."""
    return [*daemon.poll_faults, *daemon.notify_faults, *obstacles(daemon)]


def _held(provider: str, hold: Failure) -> str:
    text = f"the queue is held ({hold.category})"
    if provider != ANTHROPIC:
        text += f" for {provider}'s agents"
    return f"{text}: {hold.message.rstrip('.')}. {hold.remedy}, then: sequantctl resume"


def obstacles(daemon: DaemonView) -> list[str]:
    """Return the problems that keep every issue from working, or from working safely."""
    found = []
    if daemon.sandbox_fault:
        found.append(daemon.sandbox_fault)
    if daemon.storage_fault:
        found.append(f"{daemon.storage_fault}; all work waits until there is free space")
    holds = {provider.name: provider.hold for provider in daemon.providers if provider.hold}
    if daemon.hold and not holds:  # an older daemon names no provider
        holds[ANTHROPIC] = daemon.hold
    found += [_held(provider, hold) for provider, hold in holds.items()]
    if daemon.paused and not holds:
        found.append("the queue is paused; run `sequantctl resume` to continue")
    for provider in daemon.providers:
        if provider.limited_until:
            until = format_time(provider.limited_until)
            found.append(f"the usage limit is reached; work continues at {until} for {provider.name}'s agents")
    if daemon.limited_until and not daemon.providers:  # an older daemon names none
        found.append(f"the usage limit is reached; work continues at {format_time(daemon.limited_until)}")
    return found

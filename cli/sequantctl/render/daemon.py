"""The state of the daemon as a whole: its sign-in, its usage and its problems."""

from sequantctl.render.console import format_time
from sequantd.protocol import DaemonView


def sign_in(daemon: DaemonView) -> str:
    text = f"Claude signs in with {daemon.sign_in.description}"
    if daemon.sign_in.cost_is_estimate:
        text += "; costs are estimates, at API prices"
    return f"{text}."


def usage(daemon: DaemonView) -> str:
    """Return today's cost, and how full each usage window is."""
    text = f"Today: ${daemon.spent_today_usd:.2f}"
    if daemon.daily_budget_usd is not None:
        text += f" of ${daemon.daily_budget_usd:.2f}"
    for window in daemon.windows:
        text += f", {window.name.replace('_', ' ')} window {window.utilization:.0%} full"
    return f"{text}."


def notes(daemon: DaemonView) -> list[str]:
    """Return all of the daemon's problems."""
    return [*daemon.poll_faults, *daemon.notify_faults, *obstacles(daemon)]


def obstacles(daemon: DaemonView) -> list[str]:
    """Return the problems that keep every issue from working, or from working safely."""
    found = []
    if daemon.sandbox_fault:
        found.append(daemon.sandbox_fault)
    if daemon.storage_fault:
        found.append(f"{daemon.storage_fault}; all work waits until there is free space")
    hold = daemon.hold
    if hold:
        found.append(f"the queue is held ({hold.category}): {hold.message}. {hold.remedy}, then: sequantctl resume")
    elif daemon.paused:
        found.append("the queue is paused; run `sequantctl resume` to continue")
    if daemon.limited_until:
        found.append(f"the usage limit is reached; work continues at {format_time(daemon.limited_until)}")
    return found

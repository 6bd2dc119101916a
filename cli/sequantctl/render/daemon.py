"""How the daemon as a whole stands."""

from sequantctl.render.console import moment
from sequantd.protocol import DaemonView


def sign_in(daemon: DaemonView) -> str:
    estimate = "; costs are estimates, at API prices" if daemon.sign_in.cost_is_estimate else ""
    return f"Claude signs in with {daemon.sign_in.description}{estimate}."


def usage(daemon: DaemonView) -> str:
    budget = "" if daemon.daily_budget_usd is None else f" of ${daemon.daily_budget_usd:.2f}"
    windows = (f", {window.name.replace('_', ' ')} window {window.utilization:.0%} full" for window in daemon.windows)
    return f"Today: ${daemon.spent_today_usd:.2f}{budget}{''.join(windows)}."


def notes(daemon: DaemonView) -> list[str]:
    return [*daemon.poll_faults, *daemon.notify_faults, *obstacles(daemon)]


def obstacles(daemon: DaemonView) -> list[str]:
    """What keeps every issue from working, or from working safely."""
    found = [daemon.sandbox_fault] if daemon.sandbox_fault else []
    if daemon.storage_fault:
        found.append(f"{daemon.storage_fault}; all work waits until there is room")
    if hold := daemon.hold:
        found.append(f"the queue is held ({hold.category}): {hold.message}. {hold.remedy}, then: sequantctl resume")
    elif daemon.paused:
        found.append("the queue is paused; `sequantctl resume` releases it")
    if daemon.limited_until:
        found.append(f"the usage limit is reached; work goes on at {moment(daemon.limited_until)}")
    return found

"""How a command answers its client."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime

from sequantd.admission.pipeline import Admitted
from sequantd.commands.context import Daemon
from sequantd.engine import confinement
from sequantd.engine.runtime import local_midnight
from sequantd.model.capabilities import ANTHROPIC
from sequantd.model.refs import IssueRef
from sequantd.protocol import DaemonView, IssuesReply, IssueView, ProviderView, Reply
from sequantd.scheduler.quota import Quota

Send = Callable[[Reply], Awaitable[None]]


def issues_reply(
    daemon: Daemon, views: Sequence[IssueView], changed: Iterable[IssueRef] = (), notes: Iterable[str] = ()
) -> IssuesReply:
    """Return a reply about these issues, with each note once and with how the daemon as a whole stands."""
    return IssuesReply(tuple(views), daemon.log.seq, _daemon_view(daemon), tuple(changed), tuple(dict.fromkeys(notes)))


def admitted_reply(daemon: Daemon, admitted: Admitted) -> IssuesReply:
    """Return the reply to a request that went through the enqueue pipeline."""
    return issues_reply(daemon, daemon.log.views(admitted.refs), admitted.changed, admitted.notes)


def _daemon_view(daemon: Daemon) -> DaemonView:
    runtime = daemon.runtime
    state = daemon.log.daemon_state
    now = runtime.clock()
    providers = tuple(_provider_view(name, quota, now) for name, quota in sorted(state.quotas.items()))
    poll_errors = [error for errors in runtime.health.poll_errors.values() for error in errors]
    return DaemonView(
        sign_in=daemon.sign_in(),
        paused=state.paused or state.hold is not None,
        hold=state.hold,
        limited_until=max((each.limited_until for each in providers if each.limited_until), default=None),
        windows=_provider_view(ANTHROPIC, state.quota(ANTHROPIC), now).windows,
        spent_today_usd=runtime.spent_today(),
        daily_budget_usd=runtime.settings.daily_budget_usd,
        storage_fault=daemon.log.write_error,
        sandbox=runtime.settings.sandbox,
        sandbox_fault=confinement.warning(runtime.settings, runtime.bubblewrap),
        poll_faults=(*poll_errors, *runtime.health.cleanup_errors.values()),
        last_poll=max(runtime.health.last_good_polls.values(), default=None),
        notify_faults=tuple(runtime.health.notify_errors.values()),
        providers=providers,
        unknown_cost_attempts=daemon.log.unknown_costs_since(local_midnight(now)),
    )


def _provider_view(name: str, quota: Quota, now: datetime) -> ProviderView:
    limited_until = None
    if quota.wake_at and quota.wake_at > now:
        limited_until = quota.wake_at
    windows = tuple(window for window in quota.windows if window.resets_at > now)
    return ProviderView(name, limited_until, windows, quota.hold)

"""How a command answers its client."""

from collections.abc import Awaitable, Callable, Iterable, Sequence

from sequantd.admission.pipeline import Admitted
from sequantd.commands.context import Daemon
from sequantd.engine import confinement
from sequantd.model.refs import IssueRef
from sequantd.protocol import DaemonView, IssuesReply, IssueView, Reply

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
    limited_until = None
    if state.wake_at and state.wake_at > now:
        limited_until = state.wake_at
    poll_errors = [error for errors in runtime.health.poll_errors.values() for error in errors]
    return DaemonView(
        sign_in=daemon.sign_in(),
        paused=state.paused or state.hold is not None,
        hold=state.hold,
        limited_until=limited_until,
        windows=tuple(window for window in state.windows if window.resets_at > now),
        spent_today_usd=runtime.spent_today(),
        daily_budget_usd=runtime.settings.daily_budget_usd,
        storage_fault=daemon.log.write_error,
        sandbox=runtime.settings.sandbox,
        sandbox_fault=confinement.warning(runtime.settings, runtime.bubblewrap),
        poll_faults=(*poll_errors, *runtime.health.cleanup_errors.values()),
        last_poll=max(runtime.health.last_good_polls.values(), default=None),
        notify_faults=tuple(runtime.health.notify_errors.values()),
    )

"""Replies about issues, each with how the daemon as a whole stands."""

from collections.abc import Callable, Iterable, Sequence

from sequantd.actors.context import Services
from sequantd.protocol import DaemonView, IssuesReply, IssueView, SignIn


class Overview:
    def __init__(self, services: Services, sign_in: Callable[[], SignIn]) -> None:
        self._services, self._sign_in = services, sign_in

    def reply(self, views: Sequence[IssueView], changed: Iterable[str] = (), notes: Iterable[str] = ()) -> IssuesReply:
        services = self._services
        log, account, now = services.log, services.log.account, services.clock()
        daemon = DaemonView(
            sign_in=self._sign_in(),
            paused=account.paused or account.hold is not None,
            hold=account.hold,
            limited_until=account.wake_at if account.wake_at and account.wake_at > now else None,
            windows=tuple(window for window in account.windows if window.resets_at > now),
            spent_today_usd=services.spent_today(),
            daily_budget_usd=services.settings.daily_budget_usd,
            storage_fault=log.fault,
        )
        return IssuesReply(tuple(views), log.seq, daemon, tuple(changed), tuple(dict.fromkeys(notes)))

"""Replies about issues, each with how the daemon as a whole stands."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from sequantd.engine import confinement
from sequantd.engine.runtime import Runtime
from sequantd.errors import UserError
from sequantd.model.refs import IssueRef
from sequantd.protocol import DaemonView, IssuesReply, IssueView, SignIn
from sequantd.settings.layers import read_layers
from sequantd.settings.schema import Settings


class Overview:
    def __init__(self, runtime: Runtime, sign_in: Callable[[], SignIn]) -> None:
        self._runtime, self._sign_in = runtime, sign_in

    def current(self, each: int | None) -> IssuesReply:
        """Without the issues that were resolved longer ago than today's settings want listed."""
        views, unsent, hidden = self._runtime.log.current_views(self._listed_since, each)
        return replace(self.reply(views), hidden=hidden, unsent=unsent)

    def _listed_since(self, checkout: str, project: str) -> datetime | None:
        try:
            settings = read_layers(self._runtime.paths.settings, Path(checkout), [project]).settings
        except UserError:
            settings = Settings()  # broken settings must not keep anyone from seeing the issues
        days = settings.run.resolved_issue_ttl
        return self._runtime.clock() - timedelta(days=days if days > 0 else -1) if days else None

    def reply(
        self, views: Sequence[IssueView], changed: Iterable[IssueRef] = (), notes: Iterable[str] = ()
    ) -> IssuesReply:
        runtime = self._runtime
        log, account, now = runtime.log, runtime.log.daemon_state, runtime.clock()
        daemon = DaemonView(
            sign_in=self._sign_in(),
            paused=account.paused or account.hold is not None,
            hold=account.hold,
            limited_until=account.wake_at if account.wake_at and account.wake_at > now else None,
            windows=tuple(window for window in account.windows if window.resets_at > now),
            spent_today_usd=runtime.spent_today(),
            daily_budget_usd=runtime.settings.daily_budget_usd,
            storage_fault=log.fault,
            sandbox=runtime.settings.sandbox,
            sandbox_fault=confinement.warning(runtime.settings, runtime.bubblewrap),
            poll_faults=tuple(fault for faults in runtime.poll_faults.values() for fault in faults),
            last_poll=max(runtime.polled.values(), default=None),
            notify_faults=tuple(runtime.notify_faults.values()),
        )
        return IssuesReply(tuple(views), log.seq, daemon, tuple(changed), tuple(dict.fromkeys(notes)))

"""What a backtest records beside its runs."""

from sequantd.model.backtest import Selection
from sequantd.model.events.base import Event
from sequantd.model.value import Identifier


class BacktestStarted(Event, tag="backtest_started"):
    """A backtest has chosen its cases. This is in the daemon's stream.
    A command with the same `key` resumes it. That is a digest, as is `settings`."""

    name: Identifier
    key: Identifier
    checkout: Identifier
    settings: Identifier
    selection: Selection


class BacktestJudged(Event, tag="backtest_judged"):
    """The real pull request's tests ran on the commit that a backtest's run had called ready.
    Without `called_ready`, the run stopped with failed checks, and the tests passed on the real fix."""

    commit: Identifier
    solved: bool
    detail: str = ""
    called_ready: bool = True

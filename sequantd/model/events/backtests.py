"""What a backtest records beside its runs."""

from msgspec import field

from sequantd.model.backtest import Selection
from sequantd.model.events.base import Event
from sequantd.model.options import Flags
from sequantd.model.value import Identifier


class BacktestStarted(Event, tag="backtest_started"):
    """A backtest has chosen its cases. This is in the daemon's stream.
    A command with the same `key` resumes it. That is a digest, as is `settings`.
    `flags` has each set. `reused` gives the name of the earlier run that stands for one of its own."""

    name: Identifier
    key: Identifier
    checkout: Identifier
    settings: Identifier
    selection: Selection
    flags: tuple[Flags, ...] = ()
    reused: dict[Identifier, Identifier] = field(default_factory=dict)


class BacktestJudged(Event, tag="backtest_judged"):
    """The real pull request's tests ran on the commit that a backtest's run had called ready.
    Without `called_ready`, the run stopped with failed checks, and the tests passed on the real fix."""

    commit: Identifier
    solved: bool
    detail: str = ""
    called_ready: bool = True

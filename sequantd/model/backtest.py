"""A backtest's cases, and what it finds."""

from datetime import datetime
from typing import Literal

from sequantd.model.options import Flags
from sequantd.model.refs import IssueRef
from sequantd.model.results import PullRequest
from sequantd.model.value import Identifier, Value

# `wrong` was called ready, and fails the real tests. `stopped` was not called ready. The last two are not scored.
Score = Literal["solved", "wrong", "stopped", "error", "not_reached"]
SCORED: tuple[Score, ...] = ("solved", "wrong", "stopped")
DEFAULT_LABEL = "default"  # of the set that adds no flags


class Case(Value):
    """An issue that a merged pull request has closed."""

    issue: IssueRef
    title: str
    pr: PullRequest
    opened: datetime  # the pull request
    before: Identifier  # the last commit without it
    after: Identifier  # the first commit with all of it
    tests: int = 0  # how many fail before and pass after
    by_exit_code: bool = False  # one of those is a whole check, which wrote no report


class PassedOver(Value):
    """A merged pull request that makes no case."""

    pr: PullRequest
    reason: str


class Selection(Value):
    """The cases, the latest first, and the pull requests that were looked at in vain."""

    cases: tuple[Case, ...]
    passed_over: tuple[PassedOver, ...]


class Variant(Value):
    """One of the sets of flags that are compared."""

    label: str  # as the user typed it
    flags: Flags


class CaseResult(Value):
    """How one case went with one set of flags."""

    issue: IssueRef
    run: IssueRef | None  # None if none was opened
    score: Score
    detail: str = ""
    cost_usd: float = 0
    unknown_costs: int = 0  # attempts that reported none
    seconds: float = 0  # for which it had a slot
    at_limit: bool = False  # it was stopped by its time or cost limit
    reused: bool = False  # an earlier backtest has paid for it


class Share(Value):
    """How many of the scored runs ended in one way, and the 95% interval of that rate."""

    count: int
    low: float
    high: float


class Mean(Value):
    """A mean, and its 95% interval. A single value has none."""

    value: float
    low: float | None = None
    high: float | None = None


class VariantReport(Value):
    """What one set of flags came to."""

    label: str
    scored: int
    solved: Share
    wrong: Share
    stopped: Share
    stopped_at_limit: int  # how many of those reached a time or cost limit
    cost_usd: float  # of all its runs, scored or not
    unknown_costs: int
    mean_cost_usd: Mean | None  # of the scored runs, as is the next
    mean_seconds: Mean | None
    results: tuple[CaseResult, ...]  # in the order of the cases


class Difference(Value):
    """The cases that had some score with only one of two sets of flags."""

    only_first: int
    only_second: int
    p_value: float  # the chance of a split at least this uneven, if the flags make no difference
    significant: bool


class Comparison(Value):
    """Two sets of flags, on the cases that were scored with both."""

    first: str
    second: str
    cases: int
    solved: Difference
    wrong: Difference
    first_cost_usd: float
    second_cost_usd: float
    extra_cost_usd: Mean | None  # what a case costs more with the first


class BacktestReport(Value):
    """All that a backtest has found so far."""

    name: str
    variants: tuple[VariantReport, ...]
    comparisons: tuple[Comparison, ...]  # of the first with each of the others
    cost_usd: float  # without the runs that were reused
    caveats: tuple[str, ...]

"""The parts of replies that describe the past: a run's timeline, and figures over many runs."""

from datetime import date, datetime
from typing import Literal

from sequantd.model.failures import Category, Failure
from sequantd.model.options import Reaction
from sequantd.model.refs import IssueRef
from sequantd.model.reports import Verdict
from sequantd.model.statuses import Cause, Outcome, Status
from sequantd.model.value import Value

StepOutcome = Literal["running", "passed", "failed", "interrupted"]


class CommandOutput(Value):
    """What one command printed."""

    command: str
    outcome: str
    output: str
    file: str  # holds all of it


class StepView(Value):
    """One line of a run's timeline."""

    kind: Literal["phase", "command", "wait", "note"]
    name: str
    started: datetime
    ended: datetime | None = None
    outcome: StepOutcome = "running"
    summary: str = ""
    details: tuple[str, ...] = ()
    output: str = ""  # that shows why it failed
    file: str | None = None  # a phase's transcript, or the whole of that output
    iteration: int | None = None
    attempt: int | None = None
    model: str | None = None
    cost_usd: float | None = None
    failures: tuple[CommandOutput, ...] = ()  # each check that failed. `output` and `file` are the first one's
    agent: str | None = None  # of a phase


class RunView(Value):
    """One run and its timeline."""

    id: str
    ref: IssueRef
    run: int
    cause: Cause
    reactions: tuple[Reaction, ...]
    opened: datetime
    started: datetime | None = None  # when it first had a slot
    ended: datetime | None = None
    status: Outcome | None = None
    error: Failure | None = None
    cost_usd: float = 0.0
    steps: tuple[StepView, ...] = ()
    unknown_cost_attempts: int = 0


class Spending(Value):
    """The time, tokens and cost of a group of attempts, such as those of one phase."""

    name: str
    attempts: int = 0
    unknown_cost_attempts: int = 0
    seconds: float = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float = 0.0


class Pairing(Value):
    """The runs that the same agents wrote and reviewed."""

    written_by: tuple[str, ...]
    reviewed_by: str | None
    runs: int
    reviewed: int  # of those, the runs that had an issue's first review
    first_pass: int


class Stats(Value):
    """Totals over the selected runs. `docs/reference/stats.md` defines each."""

    since: date | None
    label: str | None
    issues: int
    runs: int
    outcomes: dict[Status, int]
    reviewed: int
    first_pass: int
    first_pass_rate: float | None
    loops: int
    working_seconds: float
    waiting_seconds: float
    waiting: dict[str, float]
    total: Spending
    by_phase: tuple[Spending, ...]
    by_model: tuple[Spending, ...]
    by_label: tuple[Spending, ...]
    by_week: tuple[Spending, ...]
    merged: int
    cost_per_merged_usd: float | None
    failures: dict[Category, int]
    merged_unedited: int = 0
    merged_unedited_rate: float | None = None
    by_agent: tuple[Spending, ...] = ()
    pairings: tuple[Pairing, ...] = ()


class RunRow(Value):
    """The figures of one run: a row of the CSV export."""

    ref: IssueRef
    title: str
    labels: tuple[str, ...]
    run: int
    cause: Cause
    opened: str
    ended: str | None
    status: Outcome | None
    category: Category | None
    first_verdict: Verdict | None
    working_seconds: float
    waiting_seconds: float
    loops: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cost_usd: float
    unknown_cost_attempts: int = 0

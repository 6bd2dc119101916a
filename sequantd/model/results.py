"""Facts that steps bring back from git, the shell, the agent and the forge."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from sequantd.model.limits import LimitReached
from sequantd.model.refs import IssueRef, PullNumber
from sequantd.model.value import Identifier, Value


class Tip(Value):
    """The branch's head, and how it differs from its base."""

    head: Identifier
    base: Identifier  # the base branch's commit that `head` is built on
    files: int  # how many differ between the two
    tests: int = 0  # of those, the tests that were added or altered
    sources: int = 0  # the source code
    documents: int = 0


class ReportSummary(Value):
    """The totals of the JUnit reports that a command wrote."""

    passed: int
    failed: int
    skipped: int
    file: Identifier  # holds the result of each test


class CommandResult(Value):
    """How one of the user's commands ended."""

    command: Identifier
    exit_code: int | None  # None: it ran out of time
    duration: float
    output: str = ""  # an excerpt
    output_file: Identifier = ""
    tests: ReportSummary | None = None
    report_error: str = ""  # why a report could not be read
    limit: LimitReached | None = None  # the one of the sandbox's that made it fail

    @property
    def passed(self) -> bool:
        """Whether it exited 0, and reported no failed test."""
        if self.tests and self.tests.failed:
            return False
        return self.exit_code == 0

    @property
    def outcome(self) -> str:
        """How it ended, in words."""
        if self.limit:
            return self.limit.outcome
        if self.exit_code is None:
            return "timed out"
        if self.passed:
            return "passed"
        if self.exit_code == 0:
            return "failed by its test report, though it exited 0"
        return f"failed (exit {self.exit_code})"


MAX_EDITED_PATHS = 1000
CHANGED_FILES = "changed tracked files"  # the outcome of a check that exits 0 and has not passed


class CheckEdit(Value):
    """What a check changed in tracked files. The change was undone."""

    command: Identifier
    paths: tuple[str, ...]  # the first `MAX_EDITED_PATHS`
    patch: str = ""  # an excerpt

    def beyond(self, on_base: "Iterable[CheckEdit]") -> tuple[str, ...]:
        """Return the paths that the same check does not change on the base."""
        there = next((each.paths for each in on_base if each.command == self.command), ())
        if len(there) >= MAX_EDITED_PATHS:
            return ()  # it rewrites the whole project, and the list does not say what it spares
        return tuple(path for path in self.paths if path not in there)


class Usage(Value):
    """The tokens and the cost of an attempt or a session."""

    model: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = 0.0  # None: the agent reports none, and the settings have no price

    @property
    def is_empty(self) -> bool:
        """Whether nothing is known to have been used, as when the model never answered."""
        if self.cost_usd is None:
            return not (self.input_tokens or self.output_tokens)
        return not self.cost_usd

    def since(self, earlier: "Usage") -> "Usage":
        """Return an attempt's share of its session's running total. A total that fell was started again."""
        cost = self.cost_usd
        if cost is None or earlier.cost_usd is None:
            if self.output_tokens < earlier.output_tokens:
                return self
            cost = None
        elif cost < earlier.cost_usd:
            return self
        else:
            cost = round(cost - earlier.cost_usd, 8)
        return Usage(
            model=self.model,
            input_tokens=self.input_tokens - earlier.input_tokens,
            output_tokens=self.output_tokens - earlier.output_tokens,
            cache_read_tokens=self.cache_read_tokens - earlier.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens - earlier.cache_write_tokens,
            cost_usd=cost,
        )


class PullRequest(Value):
    """A pull request's number and address."""

    number: PullNumber
    url: Identifier


CiOutcome = Literal["none", "pending", "passed", "failed", "not_run"]


class CiJob(Value):
    """A check run or a commit status. One that was cancelled or never started is `not_run`."""

    id: Identifier
    name: str
    outcome: CiOutcome
    url: str = ""
    output: str = ""
    suite: int | None = None
    unseen: bool = False  # it stands for the checks, if there are any, that the token may not read


WaitReason = Literal["rate_limit", "retry", "dependency", "budget", "paused", "taken", "forge", "disk", "review_queue"]


class Wait(Value):
    """Why a run has no slot, and until when."""

    reason: WaitReason
    until: datetime | None  # None: `detail` says what it waits for
    detail: str
    behind: IssueRef | None = None  # an issue that has stopped, and that this one cannot go on without


TAKEN = Wait("taken", None, "taken by hand; sequantctl release")


class UsageWindow(Value):
    """How full one of a subscription's usage windows is."""

    name: str
    utilization: float
    resets_at: datetime


class RateLimit(Value):
    """What the API said when it refused a request for a limit."""

    window: str | None = None
    resets_at: datetime | None = None
    out_of_credits: bool = False
    credits_required: bool = False
    reported_at: datetime | None = None

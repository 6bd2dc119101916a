"""What `init` has found: the commands to suggest, where each came from, and what it left out."""

import re
from dataclasses import dataclass, field

from sequantd.settings.detection.junit_options import Suggestion

UV_SYNC = re.compile(r"\buv sync\b")


@dataclass(frozen=True)
class LeftOut:
    """Something that the project runs or configures, and that is not suggested."""

    what: str
    source: str
    reason: str


@dataclass(frozen=True)
class ConfiguredTool:
    """A checker that has a configuration of its own, whether or not a script or a workflow runs it."""

    name: str
    source: str
    setup: list[str]
    check: str
    programs: frozenset[str]  # a check that runs one of these does its job already
    has_own_ci: bool = False  # a service other than the workflows runs it on each pull request


@dataclass
class Detected:
    """The tools that a repository uses, and the commands to suggest for it."""

    tools: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)  # by command, the file that it came from
    left_out: list[LeftOut] = field(default_factory=list)
    linters: list[str] = field(default_factory=list)  # among the checks; they stand in for a `make lint` that fixes
    notes: list[str] = field(default_factory=list)  # for the user
    reports: list[str] = field(default_factory=list)  # patterns for `tests.reports`
    report_setup: list[str] = field(default_factory=list)  # among the setup; the checks need it for their reports
    report_advice: list[str] = field(default_factory=list)  # how to get reports if a Makefile runs the tests

    def add_setup(self, command: str, source: str) -> None:
        """Adds a setup command, unless it is there."""
        if command in self.setup:
            return
        # A second `uv sync` would remove what only the first installs.
        if any(map(UV_SYNC.search, self.setup)) and "--inexact" not in command:
            command = UV_SYNC.sub("uv sync --inexact", command)
        _add_new(self.setup, [command])
        self.sources.setdefault(command, source)

    def add_check(self, command: str, source: str) -> None:
        """Adds a check, unless it is there."""
        _add_new(self.checks, [command])
        self.sources.setdefault(command, source)

    def add_linter(self, command: str, source: str) -> None:
        self.add_check(command, source)
        self.linters.append(command)

    def add_tests(self, suggestion: Suggestion, source: str) -> None:
        for command in suggestion.setup:
            self.add_setup(command, f"{source}, for per-test results")
        for command in suggestion.checks:
            self.add_check(command, source)
        _add_new(self.notes, suggestion.notes)
        _add_new(self.reports, suggestion.reports)
        _add_new(self.report_setup, suggestion.setup)
        _add_new(self.report_advice, suggestion.advice)

    def leave_out(self, what: str, source: str, reason: str) -> None:
        entry = LeftOut(what, source, reason)
        if entry not in self.left_out:
            self.left_out.append(entry)

    def extend(self, other: "Detected") -> None:
        """Adds the other's commands after these, with all that is said about them."""
        for command in other.setup:
            self.add_setup(command, other.sources[command])
        for command in other.checks:
            self.add_check(command, other.sources[command])
        self.left_out += other.left_out
        _add_new(self.notes, other.notes)
        _add_new(self.reports, other.reports)
        _add_new(self.report_setup, other.report_setup)


def _add_new(items: list[str], more: list[str]) -> None:
    items += [item for item in dict.fromkeys(more) if item not in items]

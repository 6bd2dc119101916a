"""The result of each test, as a check's JUnit report gives it. These are too many for the log."""

from typing import Literal

from sequantd.model.evidence import Item
from sequantd.model.results import CommandResult
from sequantd.model.value import Value

# The last three are failures: of an assertion, by any other error, and before the test's own code could run.
ReportedOutcome = Literal["passed", "skipped", "assertion", "error", "not_loaded"]
DETAIL_LINES = 12


class ReportedTest(Value, omit_defaults=True):
    """One test. A file of tests that could not be loaded is reported as a test too."""

    group: str  # its file, class or suite
    title: str
    outcome: ReportedOutcome = "passed"
    message: str = ""

    @property
    def name(self) -> str:
        """What tells it from every other test of the same check."""
        if not self.group:
            return self.title
        return f"{self.group} > {self.title}"

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def failed(self) -> bool:
        return self.outcome not in ("passed", "skipped")

    def as_item(self, note: str = "") -> Item:
        return Item(self.name, self.message, note)


class CheckRun(Value):
    """One run of a check, with every test that it reported."""

    result: CommandResult
    tests: tuple[ReportedTest, ...] = ()

    @property
    def has_report(self) -> bool:
        return self.result.tests is not None

    @property
    def by_name(self) -> dict[str, ReportedTest]:
        return {test.name: test for test in self.tests}

    @property
    def failures(self) -> list[ReportedTest]:
        return [test for test in self.tests if test.failed]

    def as_item(self, note: str = "") -> Item:
        """Return the command, with the end of its output."""
        last_lines = self.result.output.splitlines()[-DETAIL_LINES:]  # whole ones, or half a secret would go unmasked
        return Item(self.result.command, "\n".join(last_lines), note)

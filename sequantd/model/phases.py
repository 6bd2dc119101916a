"""The agent phases, in the order that they run. Each has a prompt of its name in `agents/prompts/`.

What a phase returns decides its part in the workflow: see `workflow/phase_list.py`.
"""

from sequantd.model.reports import ChangeReport, InspectionReport, QaReport, Report, SpecReport, TriageReport
from sequantd.model.value import Value

SPEC = "spec"  # writes the plan
SECURITY_REVIEW = "security-review"
TESTGEN = "testgen"  # writes the tests before the code
EXEC = "exec"  # writes the code
TEST = "test"  # tries the change in a browser
QA = "qa"  # reviews the change
LOOP = "loop"  # fixes what the checks and the reviews have found
MERGER = "merger"  # resolves conflicts with the base
TRIAGE = "triage"  # says what to do with an issue, in a run of its own

DEFAULT_PHASES = (SPEC, EXEC, QA)
AS_NEEDED = (LOOP, MERGER)  # in no list of phases

READING = ("Bash", "Read", "Grep", "Glob")
WRITING = (*READING, "Edit", "Write")


class Phase(Value):
    """A kind of work for an agent: what it returns, and which tools it gets."""

    report: type[Report]
    tools: tuple[str, ...]
    worth_it: str = ""  # when spec should recommend it
    labels: tuple[str, ...] = ()  # any of which adds it to a run
    needs_shell: bool = False  # it is pointless for an agent that cannot run commands

    @property
    def writes(self) -> bool:
        return self.report is ChangeReport


PHASES = {
    SPEC: Phase(SpecReport, READING),
    SECURITY_REVIEW: Phase(
        InspectionReport,
        READING,
        worth_it="the change touches sign-in, permissions, secrets, or untrusted input that reaches a query or shell",
        labels=("security", "auth", "authentication", "permissions", "admin"),
    ),
    TESTGEN: Phase(
        ChangeReport,
        WRITING,
        worth_it="the behaviour is intricate enough that its tests should be written first, by someone else",
    ),
    EXEC: Phase(ChangeReport, WRITING),
    TEST: Phase(
        InspectionReport,
        READING,
        worth_it="the change shows in a browser, and has to be tried there",
        labels=("ui", "frontend", "admin", "web", "browser"),
        needs_shell=True,
    ),
    "verify": Phase(
        InspectionReport,
        READING,
        worth_it="the change is to a command, script or service that the automated tests do not really run",
        needs_shell=True,
    ),
    QA: Phase(QaReport, READING),
    LOOP: Phase(ChangeReport, WRITING),
    MERGER: Phase(ChangeReport, WRITING),
}
ADDED = Phase(ChangeReport, WRITING)  # by a repository
TRIAGE_PHASE = Phase(TriageReport, READING)  # not in `PHASES`, since a repository may add a phase of that name


def named(name: str) -> Phase:
    """Return a built-in phase or, for any other name, what a repository's own phase is like."""
    return PHASES.get(name, ADDED)

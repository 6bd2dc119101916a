"""The checks, and the experiments that show what the change's tests are worth."""

from typing import Literal

from sequantd.model.events.base import Event
from sequantd.model.evidence import Listed
from sequantd.model.results import CheckEdit, CommandResult
from sequantd.model.value import Identifier, Value

Experiment = Literal["failures", "commands", "commands_on_base", "base_tests", "hunks"]
# Why an evidence command was left to qa. The first three need a person.
NotRun = Literal["env_file", "production_cli", "live_url", "guard", "not_found"]


class ChecksStarted(Event, tag="checks_started"):
    """The `checks` are about to run, on the branch or on its base."""

    commit: Identifier
    on_base: bool


class ChecksCompleted(Event, tag="checks_completed"):
    """The checks' results, or none after a `setup_failure`. `edits` are to tracked files. `clean`: they ran in the
    clean checkout. `reused`: they are the base's, kept from another issue or from `sequantctl check`."""

    commit: Identifier
    on_base: bool
    results: tuple[CommandResult, ...]
    edits: tuple[CheckEdit, ...] = ()
    setup_failure: CommandResult | None = None
    clean: bool = False
    reused: bool = False


class ExperimentStarted(Event, tag="experiment_started"):
    """An experiment on the commit is about to run: `failures`, `commands`, `commands_on_base`, `base_tests` or
    `hunks`. It ends with `failures_compared`, `evidence_commands_run`, `base_tests_tried` or `hunks_reverted`."""

    name: Experiment
    commit: Identifier


class CheckFailure(Value):
    """How a red check compares with the same check on the base."""

    command: Identifier
    is_new: bool  # the change has broken something
    new_tests: Listed = Listed()  # those that fail, and do not fail on the base
    old_count: int = 0  # of the tests that fail on the base too
    flaky: bool = False  # it failed each time, but for other tests


class Flake(Value):
    """A check that failed, and then passed on the same commit."""

    command: Identifier
    tests: Listed = Listed()  # those that failed at first
    new_tests: Listed = Listed()  # of those, the ones that the base does not have
    output_file: Identifier = ""  # of the run that failed


class FailuresCompared(Event, tag="failures_compared"):
    """The failed checks were compared with the base's, and run again if they had new `failures`. Those that then passed
    are `flaky`. Each of `reruns` takes the place of that check's first result."""

    commit: Identifier
    failures: tuple[CheckFailure, ...] = ()
    flaky: tuple[Flake, ...] = ()
    reruns: tuple[CommandResult, ...] = ()


class CriterionRun(Value):
    """What became of a criterion's evidence command."""

    criterion: str
    command: str
    result: CommandResult | None = None
    not_run: NotRun | None = None
    flaky: bool = False  # it failed, and then passed

    @property
    def failed(self) -> bool:
        return self.not_run is None and self.result is not None and not self.result.passed

    @property
    def passed(self) -> bool:
        return self.result is not None and self.result.passed

    @property
    def outcome(self) -> str:
        """How it ended, in words."""
        if self.not_run or self.result is None:
            return "left to qa"
        return self.result.outcome


class EvidenceCommandsRun(Event, tag="evidence_commands_run"):
    """The criteria's `Evidence:` commands ran. Each of `runs` has a `result`, or says why it was `not_run`.
    `before_work`: they ran on the base before any change. If one of them may not run then, none does."""

    commit: Identifier
    on_base: bool
    runs: tuple[CriterionRun, ...]
    setup_failure: CommandResult | None = None
    before_work: bool = False


class BaseTestsTried(Event, tag="base_tests_tried"):
    """The new source was tried with the base's version of the files `restored`. Of the tests that passed on the base,
    `passing` still do and `broken` do not. The commit no longer runs those `dropped`, and has `added` new ones.
    Those that are `flaky` failed, and passed when they ran again."""

    commit: Identifier
    restored: Listed = Listed()
    results: tuple[CommandResult, ...] = ()  # none if there was nothing to restore
    passing: int = 0
    broken: Listed = Listed()
    dropped: Listed = Listed()
    added: int = 0
    flaky: Listed = Listed()

    @property
    def setup_failed(self) -> bool:
        return bool(self.broken.count and self.restored.count and not self.results)


class TestsOnBaseStarted(Event, tag="tests_trial_started"):
    """The checks are about to run with the commit's tests on the old source."""

    commit: Identifier


class OldSourceTests(Value):
    """What the commit's new and changed tests did on the old source."""

    failing: Listed = Listed()  # an assertion
    raising: Listed = Listed()  # any other error
    not_loaded: Listed = Listed()
    passing: Listed = Listed()  # only new ones, since a report does not say which were changed


class TestsTried(Event, tag="tests_tried"):
    """Their results, or none if setup failed. `by_test` is from the checks that have reports. `red_anyway`: the other
    commands that fail there without those tests too."""

    commit: Identifier
    tests: tuple[str, ...]
    results: tuple[CommandResult, ...]
    red_anyway: tuple[Identifier, ...] | None = ()  # None if that could not be tried
    by_test: OldSourceTests | None = None


class HunksReverted(Event, tag="hunks_reverted"):
    """Of `total` hunks of source, each was reverted in turn for as long as there was time. A check `noticed` some, and
    not those `unnoticed`. `related_only`: only the related tests ran."""

    commit: Identifier
    total: int
    noticed: int = 0
    unnoticed: Listed = Listed()
    related_only: bool = False
    out_of_time: bool = False


# The events that end a step which ran the checks, or other commands, as evidence.
EvidenceGathered = (
    ChecksCompleted | FailuresCompared | EvidenceCommandsRun | BaseTestsTried | TestsTried | HunksReverted
)

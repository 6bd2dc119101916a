"""Suggests a Makefile's targets as the checks."""

import shlex
from pathlib import Path

from sequantd.settings.detection import junit_options, python
from sequantd.settings.detection.calls import programs_of
from sequantd.settings.detection.detected import Detected
from sequantd.settings.detection.linters import FIXING_CHECK
from sequantd.settings.detection.makefiles import Makefile, makefile_name, read_makefile

TYPE_TARGETS = ("typecheck", "type-check", "typing", "types", "mypy", "pyright")
FIXING_LINT_TARGET = "`make lint` changes files, so it was left out. Add a form of it that only checks."


def detect(root: Path, found: Detected) -> None:
    """Replaces the checks with the Makefile's, if it has a `test` or `check` target."""
    source = makefile_name(root)
    makefile = read_makefile(root)
    test_target = makefile.test_target()
    if source is None or test_target is None:
        return
    found.tools.append("make")
    found.checks.clear()
    found.notes.clear()  # they are about checks that are replaced here
    found.setup = [command for command in found.setup if command not in found.report_setup]
    found.report_setup.clear()

    skipped = makefile.fixers_before(test_target)
    tests = make_command(makefile, [test_target])
    if makefile.fixes(test_target, skipped=skipped):
        found.notes.append(FIXING_CHECK.format(tests))
    found.notes += [junit_options.NO_REPORT.format(tests, advice) for advice in found.report_advice]

    targets = []
    if makefile.fixes("lint"):
        checking_target = makefile.checking_variant("lint")
        if checking_target:
            targets.append(checking_target)
        else:
            found.notes.append(FIXING_LINT_TARGET)
            found.checks += found.linters
    elif "lint" in makefile.prerequisites:
        targets.append("lint")
    targets += [name for name in TYPE_TARGETS if name in makefile.prerequisites and not makefile.fixes(name)][:1]

    for target in targets:
        others = [each for each in (*targets, test_target) if each != target]
        if not any(target in makefile.needed_by(each, skipped) for each in others):
            _add_check(root, found, f"make {target}", source)
    _add_check(root, found, tests, source)


def make_command(makefile: Makefile, targets: list[str]) -> str:
    """Returns the command that makes the targets, without those of their prerequisites that only fix files."""
    skipped = dict.fromkeys(name for target in targets for name in makefile.fixers_before(target))
    skip_options = [f"-o {shlex.quote(name)}" for name in skipped]  # `-o` keeps make from running a prerequisite
    return " ".join(["make", *skip_options, *targets])


def _add_check(root: Path, found: Detected, command: str, source: str) -> None:
    """Adds a call of make. In a Python project, recipes that call `python` or `pytest` expect the project's own."""
    project = python.read_project(root)
    if project.source:
        needs = sorted(programs_of([command], root).intersection(python.CHECK_TOOLS))
        for each in project.setup_for(needs):
            found.add_setup(each, source)
        command = project.run(command, needs)
    found.add_check(command, source)

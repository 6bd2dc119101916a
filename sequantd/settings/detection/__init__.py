"""Suggests a repository's `setup`, `checks` and `tests.reports`, for `sequantctl init`. It runs nothing.

The checks come from the first of these that runs tests:

1. the workflows of GitHub, Gitea or Forgejo (`ci/`), since they say what a pull request has to pass;
2. a Makefile's targets (`make`), and then tox's environments (`tox`);
3. each ecosystem's manifest (`javascript`, `python`, `rust`, `go`, `java`).

pre-commit's hooks and the type checkers are added to the last two. `linters` keeps a check from fixing files,
`junit_options` has it report each test, and `calls` finds the programs that it runs in the end.
"""

from pathlib import Path

from sequantd.settings.detection import go, java, javascript, make, pre_commit, python, rust, type_checkers
from sequantd.settings.detection.calls import calls_of, programs_of, tests_are_run
from sequantd.settings.detection.ci import read_ci
from sequantd.settings.detection.detected import Detected

NOT_IN_CI = "it was not found in the workflows"
NO_TESTS_IN_CI = "No tests were found in the workflows, so the project's other files were read for them."
UNREAD_CI = (".gitlab-ci.yml", ".woodpecker.yml", ".woodpecker.yaml", ".woodpecker")


def detect(root: Path) -> Detected:
    """Suggests setup and check commands for the repository at `root`."""
    from_files = _from_manifests(root)
    found = read_ci(root)
    has_workflows = bool(found.checks or found.left_out)
    found.tools = list(dict.fromkeys([*from_files.tools, *found.tools]))

    ci_runs_tests = any(tests_are_run(check, root) for check in found.checks)
    if not ci_runs_tests:
        if has_workflows:
            found.notes.append(NO_TESTS_IN_CI)
        _add_what_ci_lacks(root, found, from_files)
    _add_configured_tools(root, found, ci_runs_tests)
    for name in UNREAD_CI:
        if (root / name).exists():
            found.notes.append(f"{name} is not read, so compare the checks with what it runs.")
    return found


def _from_manifests(root: Path) -> Detected:
    found = Detected()
    for ecosystem in (javascript, python, rust, go, java):
        ecosystem.detect(root, found)
    # Last, because a Makefile's targets are what the project itself calls its checks, and replace the guesses above.
    make.detect(root, found)
    return found


def _add_what_ci_lacks(root: Path, found: Detected, from_files: Detected) -> None:
    """Adds the suggestions from the manifests to those from CI, except for linters that CI already runs."""
    in_ci = programs_of(found.checks, root)
    from_files.checks = [
        check
        for check in from_files.checks
        if check not in from_files.linters or not programs_of([check], root) <= in_ci
    ]
    in_ci_tox = _tox_environments(root, found.checks)
    from_files.checks = [check for check in from_files.checks if not _is_among(root, check, in_ci_tox)]
    found.extend(from_files)


def _tox_environments(root: Path, checks: list[str]) -> set[str]:
    """The environments and factors that these checks give to tox."""
    calls = [call for check in checks for call in calls_of(check, root) if call.program == "tox"]
    return {name for call in calls for name in call.tox_environments}


def _is_among(root: Path, check: str, tox_environments: set[str]) -> bool:
    """Whether a check runs one of these environments of tox's, or one with such a factor."""
    return any(tox_environments & {name, *name.split("-")} for name in _tox_environments(root, [check]))


def _add_configured_tools(root: Path, found: Detected, ci_runs_tests: bool) -> None:
    """Adds pre-commit and the type checkers that no check runs yet. Where CI decides, they are only mentioned."""
    for tool in [*pre_commit.configured(root), *type_checkers.configured(root)]:
        if tool.programs & programs_of(found.checks, root):
            continue
        if ci_runs_tests and not tool.has_own_ci:
            found.leave_out(tool.name, tool.source, NOT_IN_CI)
            continue
        found.tools.append(tool.name)
        for command in tool.setup:
            found.add_setup(command, tool.source)
        found.add_check(tool.check, tool.source)

"""How each kind of project runs its tests, and how it is told to leave some out."""

import json
import re
import shlex
import sys
import sysconfig
from dataclasses import dataclass
from types import ModuleType

import tomlkit

from sequantd.settings.detection.junit_options import JEST_VARIABLES, NODE_REPORTERS
from tests.bench.evidence import javascript, python

# What this interpreter needs in order to run pytest.
PYTHON_DIRECTORIES = (sysconfig.get_path("scripts"), sysconfig.get_path("purelib"), sys.base_prefix)
# A mutation can make a list grow for ever, so memory is limited.
# No bytecode is written, since Python would not notice an edit of the same size in the same second.
# This pytest may be years newer than the commit, so its own deprecations are not errors.
PYTEST = (
    "ulimit -d 2000000\n"
    'PYTHONPATH="$PWD/src:$PWD" PYTHONDONTWRITEBYTECODE=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1'
    f" {shlex.quote(sys.executable)} -m pytest -q -p no:cacheprovider -W ignore::pytest.PytestDeprecationWarning"
)
# The memory limit makes jest use a worker even where it would have only one.
# In jest's own process, a test that reads `process.argv` would see these options.
JEST = (
    f"{JEST_VARIABLES} node_modules/.bin/jest --reporters=default --reporters=jest-junit"
    " --coverage=false --maxWorkers=1 --workerIdleMemoryLimit=2GB"
)


@dataclass(frozen=True)
class Runner:
    """A test runner, as `check.sh` calls it."""

    name: str
    language: ModuleType  # which finds and edits its tests
    command: str
    selection: str  # the arguments that narrow a run to `$SEQUANT_TESTS`
    needs: tuple[str, ...]  # the directories that the sandbox has to show
    setup: str = "true"

    def script(self, options=()):
        """Return the lines that run the tests. The last of them is the runner's call."""
        return " ".join([self.command, *map(shlex.quote, options), self.selection]).strip()


def runner_for(clone, changed_tests, package_json):
    """Return the runner of a commit's tests, or None if it is not a known one."""
    if any(path.endswith(".py") for path in changed_tests):
        # The daemon narrows pytest's runs through PYTEST_ADDOPTS.
        return Runner("pytest", python, PYTEST, selection="", needs=PYTHON_DIRECTORIES)

    modules = clone / "node_modules"
    needs = ()
    setup = "true"
    if modules.is_dir():
        needs = (str(modules),)
        quoted = shlex.quote(str(modules))
        setup = f"mkdir -p node_modules && ln -sf {quoted}/* {quoted}/.bin node_modules"
    script = json.loads(package_json).get("scripts", {}).get("test", "")
    if re.search(r"\bjest\b", script):
        selection = "${SEQUANT_TESTS:+--passWithNoTests --runTestsByPath $SEQUANT_TESTS}"
        return Runner("jest", javascript, JEST, selection, needs, setup)
    if re.search(r"\bnode\b.* --test\b", script):
        return Runner("node", javascript, f"node --test {NODE_REPORTERS}", "$SEQUANT_TESTS", needs, setup)
    return None


def deselecting_options(runner, tests):
    """Return the options with which a runner leaves tests out. `tests` holds their names by file."""
    if runner.name == "pytest":
        return [f"--deselect={path}::{name}" for path, names in tests.items() for name in sorted(names)]
    titles = "|".join(javascript.title_pattern(name) for names in tests.values() for name in sorted(names))
    option = {"jest": "--testNamePattern", "node": "--test-name-pattern"}[runner.name]
    return [f"{option}=^(?!.*({titles})$)"]


def with_pytest_options(pyproject, options):
    """Return a pyproject.toml with more `addopts`, or None if it does not configure pytest."""
    document = tomlkit.parse(pyproject)
    settings = document.get("tool", {}).get("pytest", {}).get("ini_options")
    if settings is None:
        return None
    own = settings.get("addopts", [])
    if isinstance(own, str):
        own = shlex.split(own)
    settings["addopts"] = shlex.join([*own, *options])
    return tomlkit.dumps(document)

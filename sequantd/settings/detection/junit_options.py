"""Adds to a test command what makes it write JUnit XML, for `sequantctl init`.

A check puts its reports under `$SEQUANT_REPORTS`, or in files that match the `tests.reports` setting.
`$SEQUANT_TESTS` holds the test files to run, and is empty when all are wanted.
Where a command cannot safely be changed, it is left as it is, and a note says what to add.
"""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path, PurePosixPath

from sequantd.settings.detection.linters import SHELL_PREFIXES, SIMPLE_COMMAND, WORD, PackageScripts
from sequantd.settings.detection.project_files import read_text

VITEST_JUNIT = '--reporter=junit --outputFile.junit="$SEQUANT_REPORTS/vitest.xml"'
# Node pairs reporters with destinations in order.
# These are not put in NODE_OPTIONS: a test that starts its own `node --test` would inherit them.
NODE_REPORTERS = (
    "--test-reporter=spec --test-reporter-destination=stdout"
    ' --test-reporter=junit --test-reporter-destination="$SEQUANT_REPORTS/node.xml"'
)
# In a title, jest-junit's `{classname}` stands for the `describe` blocks around the test.
JEST_VARIABLES = (
    'JEST_JUNIT_OUTPUT_FILE="$SEQUANT_REPORTS/jest.xml"'
    " JEST_JUNIT_SUITE_NAME='{filepath}' JEST_JUNIT_CLASSNAME='{filepath}' JEST_JUNIT_TITLE='{classname} {title}'"
    " JEST_JUNIT_ADD_FILE_ATTRIBUTE=true JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true"
)
# The directory hides itself from git. It is not in node_modules, which the next `npm ci` would empty.
INSTALL_JEST_JUNIT = (
    "npm install --prefix .jest-junit --no-save --ignore-scripts --no-audit jest-junit@16"
    " && echo '*' > .jest-junit/.gitignore"
)
INSTALLED_JEST_JUNIT = "./.jest-junit/node_modules/jest-junit"
# Since 1.24, Go gives compiler errors as JSON events, which an older gotestsum drops. This keeps them as text.
GO_TEXT_ERRORS = "GODEBUG=gotestjsonbuildtext=1,$GODEBUG"
GOTESTSUM = 'gotestsum --junitfile "$SEQUANT_REPORTS/go.xml" --'
# nextest takes the report's path only from a configuration file.
WRITE_NEXTEST_CONFIG = (
    """echo "profile.default.junit.path = '$SEQUANT_REPORTS/nextest.xml'" > "$SEQUANT_REPORTS/nextest.toml\""""
)
USE_NEXTEST_CONFIG = '--tool-config-file "sequant:$SEQUANT_REPORTS/nextest.toml"'
MAVEN_OPTIONS = {"-B": "--batch-mode", "-ntp": "--no-transfer-progress", "-fae": "--fail-at-end"}

# What to do for a runner whose command cannot be changed. Each completes "For per-test results, ".
ADVICE = {
    "vitest": f"give vitest these options: --reporter=default {VITEST_JUNIT}",
    "jest": (
        "have jest-junit among the devDependencies, give jest `--reporters=default --reporters=jest-junit`,"
        f" and put this before the check: {JEST_VARIABLES}"
    ),
    "node": f"give `node --test` these as its only reporter options, before any path: {NODE_REPORTERS}",
}
GENERAL_ADVICE = (
    'have the tests write JUnit XML under $SEQUANT_REPORTS, or name their reports in "tests": {"reports": ["PATTERN"]}.'
)
NO_REPORT = "`{}` was left as it is. For per-test results, {}"
NEEDS_GOTESTSUM = (
    "Go gives per-test results only where gotestsum is on the PATH: `go install gotest.tools/gotestsum@latest`."
)
NEEDS_NEXTEST = "The checks need cargo-nextest, which .config/nextest.toml is for. Install it if it is missing."

RUNNER_MENTIONS = {"vitest": r"\bvitest\b", "jest": r"\bjest\b", "node": r"\b(node|tsx)\b[^&;|]* --test(\s|$)"}
# Words that can stand before a runner, and that pass its arguments on. Options and variables can too.
WRAPPERS = ("env", "cross-env", "npx", "c8", "nyc", "node")
# The runners' options that take the next word as their value. Any other word without a dash counts as a path.
VALUE_OPTIONS = (
    *("-c", "--config", "--dir", "--env", "--environment", "--maxWorkers", "--mode", "--pool", "--project"),
    *("--reporter", "--reporters", "--selectProjects", "--testTimeout"),
    *("-C", "--conditions", "--env-file", "--experimental-loader", "--import", "--loader", "-r", "--require"),
    *("--test-concurrency", "--test-name-pattern", "--test-skip-pattern", "--test-timeout"),
)
# Options with which the runner starts in another directory, where the paths in `$SEQUANT_TESTS` may mean nothing.
ROOT_OPTIONS = ("--root", "--rootDir")
BUILD_DIRECTORY = re.compile(r"\b(dist|build|out|lib|target)\b")


@dataclass
class Suggestion:
    """How to run one tool's tests so that they report their results."""

    checks: list[str]
    setup: list[str] = field(default_factory=list)  # what only the reports need
    reports: list[str] = field(default_factory=list)  # patterns for `tests.reports`
    notes: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)  # what to do if a Makefile's target replaces these checks


@dataclass(frozen=True)
class RunnerCall:
    """The call of a test runner that a script ends with."""

    runner: str  # a key of ADVICE
    before: str  # the commands before it, with their operators
    program: list[str]  # its words up to the runner's name, or up to node's `--test`
    arguments: list[str]

    def has_option(self, *names: str) -> bool:
        """Whether it has one of the options, in any of the forms `--name`, `--name=value` and `--name.key`."""
        return any(re.split(r"[=.]", word)[0] in names for word in [*self.program, *self.arguments])

    def paths(self) -> list[str]:
        """The arguments that are neither options nor their values."""
        return _paths(self.arguments)


def javascript_tests(
    root: Path,
    scripts: PackageScripts,
    dependencies: Collection[str],
    name: str = "test",
    arguments: Sequence[str] = (),
) -> Suggestion:
    """Suggests how to run a script of a package.json that runs tests, with these arguments."""
    start = f"{scripts.tool} run {name}"
    if scripts.tool == "npm":  # the others pass on all that follows the name, and pnpm would pass on a `--` too
        start += " --"
    start = " ".join([start, *arguments])
    check = scripts.checking_form(start) if arguments else scripts.checking_command(name)
    call = _runner_call(" ".join([scripts.scripts[name], *arguments]))
    if call is None:
        return unchanged(check, _advice_for_hidden_runners(scripts, dependencies))
    advice = [ADVICE[call.runner]]
    if scripts.fixes(name) or _has_conflicting_options(call):
        return unchanged(check, advice)
    if call.runner != "node":
        return _vitest_or_jest(root, scripts.tool, dependencies, start, call) or unchanged(check, advice)
    node_check = _node_check(scripts, name, start, call)
    if node_check is None:
        return unchanged(check, advice)
    return Suggestion([node_check], advice=advice)


def direct_javascript_tests(root: Path, tool: str, dependencies: Collection[str], command: str) -> Suggestion | None:
    """Suggests how to run a command such as `npx vitest run`, or returns None if it calls no known runner itself."""
    call = _runner_call(re.sub(r"^(pnpm|yarn|bunx?)( exec| run)? ", "", command))
    if call is None:
        return None
    advice = [ADVICE[call.runner]]
    if _has_conflicting_options(call):
        return unchanged(command, advice)
    if call.runner == "node":
        return Suggestion([command.replace(" --test", f" --test {NODE_REPORTERS}", 1)], advice=advice)
    return _vitest_or_jest(root, tool, dependencies, command, call) or unchanged(command, advice)


def _vitest_or_jest(
    root: Path, tool: str, dependencies: Collection[str], start: str, call: RunnerCall
) -> Suggestion | None:
    """`start` is a command that passes further arguments on to the runner."""
    advice = [ADVICE[call.runner]]
    if call.runner == "vitest":
        return Suggestion([_vitest_check(start, call)], advice=advice)
    if "jest-junit" in dependencies:
        return Suggestion([_jest_check(start, call, "jest-junit")], advice=advice)
    if _can_install_jest_junit(root, tool):
        return Suggestion([_jest_check(start, call, INSTALLED_JEST_JUNIT)], setup=[INSTALL_JEST_JUNIT], advice=advice)
    return None


def unchanged(check: str, advice: list[str]) -> Suggestion:
    """Suggests the check as it is, with a note for each piece of advice."""
    return Suggestion([check], notes=[NO_REPORT.format(check, each) for each in advice], advice=advice)


def _runner_call(script: str) -> RunnerCall | None:
    """The call that would get the script's extra arguments, if it is to a known runner in the package's root."""
    script = script.strip()
    commands = SIMPLE_COMMAND.findall(script)
    if not commands or not script.endswith(commands[-1]):
        return None
    before = script.removesuffix(commands[-1])
    words = WORD.findall(commands[-1])
    if re.search(r"\b(cd|pushd)\s", before) or _runners_mentioned(before):
        return None
    if any(word == "--" or word.startswith("#") for word in words):  # nothing after these is read as an option
        return None

    for index, word in enumerate(words):
        name = PurePosixPath(word).stem  # as in `node node_modules/jest/bin/jest.js`
        end = index + 1
        if name in ("node", "tsx") and "--test" in words[end:]:
            end = words.index("--test", end) + 1
            if _paths(words[index + 1 : end]):  # a program's own `--test`
                return None
            return RunnerCall("node", before, words[:end], words[end:])
        if re.match(r"-|\w+=", word) or word in WRAPPERS:
            continue
        if name not in ("vitest", "jest") or ("/" in word and "node_modules/" not in word):
            return None
        if name == "vitest" and words[end : end + 1] == ["run"]:
            end += 1
        return RunnerCall(name, before, words[:end], words[end:])
    return None


def _paths(arguments: list[str]) -> list[str]:
    pairs = pairwise(["", *arguments])
    return [word for previous, word in pairs if not word.startswith("-") and previous not in VALUE_OPTIONS]


def _runners_mentioned(text: str) -> list[str]:
    return [runner for runner, pattern in RUNNER_MENTIONS.items() if re.search(pattern, text, re.M)]


def _advice_for_hidden_runners(scripts: PackageScripts, dependencies: Collection[str]) -> list[str]:
    """The advice for each runner that the package's test scripts name, or else that it depends on."""
    test_scripts = [script for name, script in scripts.scripts.items() if "test" in name]
    runners = _runners_mentioned("\n".join(test_scripts))
    if not runners:
        runners = [runner for runner in ("vitest", "jest") if runner in dependencies]
    if not runners:
        return [GENERAL_ADVICE]
    return [ADVICE[runner] for runner in runners]


def _has_conflicting_options(call: RunnerCall) -> bool:
    """Whether the script sets up its reports in a way that more options would break."""
    if call.runner == "node":
        return call.has_option("--test-reporter", "--test-reporter-destination")
    if call.runner == "vitest" and call.has_option("--outputFile"):
        return True
    return any("junit" in word for word in call.arguments)


def _vitest_check(start: str, call: RunnerCall) -> str:
    options = [VITEST_JUNIT]
    if not call.has_option("--reporter"):
        options.insert(0, "--reporter=default")
    return " ".join([start, *options, *_selection(call, options=[])])


def _jest_check(start: str, call: RunnerCall, reporter: str) -> str:
    options = [f"--reporters={reporter}"]
    if not call.has_option("--reporters"):
        options.insert(0, "--reporters=default")
    # Without an option in between, `--reporters` would take the paths for more reporters.
    selection = _selection(call, options=["--runTestsByPath"])
    return " ".join([JEST_VARIABLES, start, *options, *selection])


def _selection(call: RunnerCall, options: list[str]) -> list[str]:
    """The arguments that narrow a run of vitest or jest to `$SEQUANT_TESTS`, if any can."""
    if call.paths() or call.has_option(*ROOT_OPTIONS):  # more paths would only add to the script's own
        return []
    if not call.has_option("--passWithNoTests"):
        options = ["--passWithNoTests", *options]  # all of the files may be another runner's
    words = " ".join([*options, "$SEQUANT_TESTS"])
    return [f"${{SEQUANT_TESTS:+{words}}}"]


def _can_install_jest_junit(root: Path, tool: str) -> bool:
    """Whether npm can be expected to install jest-junit beside the project, and jest to load it from there."""
    if tool == "bun":  # which is often installed without npm
        return False
    if tool == "yarn" and _may_use_plug_n_play(root):
        return False
    # With `--prefix`, npm does not read the project's configuration, and the public registry may be out of reach.
    configuration = "\n".join(read_text(root / name) for name in (".npmrc", ".yarnrc", ".yarnrc.yml"))
    return not re.search(r"^(registry|npmRegistryServer)\b", configuration, re.M)


def _may_use_plug_n_play(root: Path) -> bool:
    """Whether Yarn may forbid loading a package that the project does not declare, as it does by default since 2."""
    is_classic = "yarn lockfile v1" in read_text(root / "yarn.lock")[:200]
    has_node_modules = re.search(r"^nodeLinker:\W*(node-modules|pnpm)", read_text(root / ".yarnrc.yml"), re.M)
    return not is_classic and not has_node_modules


def _node_check(scripts: PackageScripts, name: str, start: str, call: RunnerCall) -> str | None:
    """The check for a script that runs `node --test`, or None if there is no safe one."""
    paths = call.paths()
    # Tests that are compiled first do not run from the files that `$SEQUANT_TESTS` names.
    may_be_compiled = bool(call.before) or f"pre{name}" in scripts.scripts or any(map(BUILD_DIRECTORY.search, paths))
    if not paths:
        if may_be_compiled:
            return f"{start} {NODE_REPORTERS}"
        return f"{start} {NODE_REPORTERS} $SEQUANT_TESTS"

    # Node reads no options after a path, so the check has to be a copy of the script, with the options in it.
    has_hooks = f"pre{name}" in scripts.scripts or f"post{name}" in scripts.scripts
    if has_hooks or "npm_" in scripts.scripts[name]:  # a copy gets neither hooks nor the package's variables
        return None
    arguments = call.arguments
    ends_with_paths = arguments[-len(paths) :] == paths
    if ends_with_paths and not may_be_compiled and not re.search(r"[}<>]", "".join(paths)):
        arguments = [*arguments[: -len(paths)], f"${{SEQUANT_TESTS:-{' '.join(paths)}}}"]
    line = call.before + " ".join([*call.program, NODE_REPORTERS, *arguments])
    if scripts.tool == "npm":
        line = f"unset npm_config_call; {line}"  # which would make any `npx` below it fail
    return f"{SHELL_PREFIXES[scripts.tool]} {shlex.quote(line)}"


def go_tests(root: Path, arguments: str = "./...") -> Suggestion:
    """Suggests gotestsum, since `go test` writes no JUnit XML. Go runs whole packages, so it is given no files."""
    if _is_go_tool("gotest.tools/gotestsum", read_text(root / "go.mod")):
        check = f"{GO_TEXT_ERRORS} go tool {GOTESTSUM} {arguments}"
        return Suggestion([check], advice=[f"run this in place of `go test`: {check}"])
    # The settings are shared between machines, so the check itself looks for it.
    # `go run gotest.tools/gotestsum@VERSION` would need the network for every check.
    command = f"{GO_TEXT_ERRORS} {GOTESTSUM} {arguments}"
    return Suggestion(
        [f"if command -v gotestsum >/dev/null; then {command}; else go test {arguments}; fi"],
        notes=[NEEDS_GOTESTSUM],
        advice=[f"install gotestsum, and run this in place of `go test`: {command}"],
    )


def _is_go_tool(package: str, go_mod: str) -> bool:
    """Whether a `tool` directive of go.mod names the package, on its own line or in a block."""
    directives = re.findall(r"^tool\s*(\([^)]*\)|\S+)", go_mod, re.M)
    return any(package in directive.strip("()").split() for directive in directives)


def nextest_tests(options: str, configured_report: str | None) -> Suggestion:
    """Suggests cargo-nextest. `configured_report` is where the project's own configuration has it write, if it does."""
    command = f"cargo nextest run {options}".strip()
    if "fail-fast" not in options:
        command = _with_cargo_option(command, "--no-fail-fast")
    if configured_report:  # the project's configuration wins over a tool's
        return Suggestion([command], reports=[configured_report], notes=[NEEDS_NEXTEST])
    check = f"{WRITE_NEXTEST_CONFIG} && {_with_cargo_option(command, USE_NEXTEST_CONFIG)}"
    return Suggestion([check], notes=[NEEDS_NEXTEST], advice=[f"run the Rust tests like this: {check}"])


def _with_cargo_option(command: str, option: str) -> str:
    """The command with one more option. What follows a `--` is for the tests themselves."""
    own, separator, for_tests = command.partition(" -- ")
    return f"{own} {option}{separator}{for_tests}"


def maven_tests(program: str, arguments: Sequence[str] = ("test",)) -> Suggestion:
    """Suggests running Maven, going on to the other modules after one has failed."""
    options = [short for short, long in MAVEN_OPTIONS.items() if short not in arguments and long not in arguments]
    reports = ["**/target/surefire-reports/TEST-*.xml"]
    if {"verify", "install", "integration-test"}.intersection(arguments):
        reports.append("**/target/failsafe-reports/TEST-*.xml")
    return Suggestion([" ".join([program, *options, *arguments])], reports=reports)


def gradle_tests(program: str, arguments: Sequence[str] = ("test",)) -> Suggestion:
    """Suggests running Gradle's tasks, going on to the other projects after one has failed."""
    # Gradle skips tests that are up to date or in its cache, and a skipped task writes no report.
    # Its daemon would outlive the check.
    added = ("--no-daemon", "--no-build-cache", "--continue", "cleanTest")
    own = [word for word in arguments if word not in (*added, "--daemon", "--build-cache")]
    return Suggestion([" ".join([program, *added, *own])], reports=["**/build/test-results/**/TEST-*.xml"])

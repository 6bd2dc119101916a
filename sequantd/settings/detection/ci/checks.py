"""Turns a command of a workflow's into a check: one that fixes nothing, and reports each test."""

import re
from pathlib import Path

from sequantd.settings.detection import java, javascript, junit_options, rust, tox
from sequantd.settings.detection.calls import Call, calls_of, tests_are_run
from sequantd.settings.detection.junit_options import Suggestion
from sequantd.settings.detection.linters import FIXING_CHECK, RUFF_ONLY_CHECKS, WORD
from sequantd.settings.detection.make import make_command
from sequantd.settings.detection.makefiles import read_makefile, ruff_fixes
from sequantd.settings.lockfiles import PACKAGE_MANAGERS

# They upload the build's record, or bury its result in debugging output.
UNWANTED_JAVA_OPTIONS = ("--scan", "-X", "--debug")


def as_check(command: str, directory: Path, tool: str) -> Suggestion:
    """Suggests how to run a simple command, which does not begin with variables. `tool` installs its JavaScript."""
    program, *arguments = WORD.findall(command)
    call = Call.parse(command)
    if call.program == "tox":
        return _tox(command, call, directory)
    if call.program in ("mvn", "mvnw", "gradle", "gradlew"):
        return _java(call, directory)
    if program == "make":
        return _make(command, call, directory)
    if program == "go" and arguments[:1] == ["test"] and "-json" not in arguments:
        return junit_options.go_tests(directory, " ".join(arguments[1:]))
    if program == "cargo" and arguments[:2] == ["nextest", "run"]:
        profile = re.search(r"(?:--profile|-P)[ =](\S+)", command)
        report = rust.nextest_report(directory, profile[1] if profile else "default")
        return junit_options.nextest_tests(" ".join(arguments[2:]), report)
    if call.text.startswith("ruff check") and ruff_fixes(directory) and "--no-fix" not in arguments:
        command = f"{command} {RUFF_ONLY_CHECKS}"
    return _maybe_javascript(command, directory, program if program in PACKAGE_MANAGERS else tool)


def _maybe_javascript(command: str, directory: Path, tool: str) -> Suggestion:
    scripts = javascript.package_scripts(directory, tool)
    dependencies = javascript.dependencies(directory)
    words = WORD.findall(command)
    called = scripts.scripts_called(words) if words[0] == tool else []
    is_bun_own = words[:2] in (["bun", "test"], ["bun", "build"])
    # Before a `--`, npm takes options for its own.
    has_npm_options = tool == "npm" and re.search(r" -(?!-? |-if-present|-silent)", command.partition(" -- ")[0] + " ")
    if len(called) == 1 and not is_bun_own and not has_npm_options:
        name, arguments = called[0]
        if tests_are_run(command, directory):
            return junit_options.javascript_tests(directory, scripts, dependencies, name, arguments)
        if name == "build":  # which may format what it generates, and would fail if it only checked that
            check = command if arguments else f"{tool} run build"
            return Suggestion([check], notes=[FIXING_CHECK.format(check)] if scripts.fixes(name) else [])
        if not arguments:
            return Suggestion([scripts.checking_command(name)])

    check = scripts.checking_form(command)
    direct = junit_options.direct_javascript_tests(directory, tool, dependencies, check)
    if direct:
        return direct
    return _with_advice(check, directory)


def _with_advice(check: str, directory: Path) -> Suggestion:
    """The check as it is, with a note if it runs tests that will not be reported one by one."""
    calls = calls_of(check, directory)
    programs = {call.program for call in calls}
    # pytest needs no options, and `cargo test` has none.
    if not tests_are_run(check, directory) or programs & {"pytest", "cargo"}:
        return Suggestion([check])
    if programs & {"mvn", "mvnw"}:
        return Suggestion([check], reports=junit_options.maven_tests("mvn", ["verify"]).reports)
    if programs & {"gradle", "gradlew"}:
        return Suggestion([check], reports=junit_options.gradle_tests("gradle").reports)
    advice = [text for runner, text in junit_options.ADVICE.items() if runner in programs - {"node"}]
    if (directory / "go.mod").is_file():
        advice += junit_options.go_tests(directory).advice
    return junit_options.unchanged(check, advice or [junit_options.GENERAL_ADVICE])


def _make(command: str, call: Call, directory: Path) -> Suggestion:
    makefile = read_makefile(directory)
    targets = call.operands
    if list(call.arguments) == targets:  # with no options or variables
        targets = [(makefile.fixes(name) and makefile.checking_variant(name)) or name for name in targets]
        command = make_command(makefile, targets)
    suggestion = _with_advice(command, directory)
    if any(makefile.fixes(name, skipped=makefile.fixers_before(name)) for name in targets):
        suggestion.notes.append(FIXING_CHECK.format(command))
    return suggestion


def _java(call: Call, directory: Path) -> Suggestion:
    program = call.path
    if call.program.endswith("w") and (directory / program).is_file() and program.count("/") <= 1:
        program = java.wrapper_or(directory / call.program, program)
    arguments = [word for word in call.arguments if word not in UNWANTED_JAVA_OPTIONS]
    is_maven = call.program.startswith("mvn")
    if call.runs_tests:
        suggest = junit_options.maven_tests if is_maven else junit_options.gradle_tests
        return suggest(program, arguments)
    if not is_maven and "--no-daemon" not in arguments:
        arguments.insert(0, "--no-daemon")
    return Suggestion([" ".join([program, *arguments])])


def _tox(command: str, call: Call, directory: Path) -> Suggestion:
    """One check for each environment, with whichever Python is installed."""
    config = tox.read_config(directory)
    if config is None or "-c" in call.arguments:
        return Suggestion([command])
    if {"-m", "-f"}.intersection(call.arguments):  # which choose environments by label and by factor
        return Suggestion([config.with_reports(command) if tests_are_run(command, directory) else command])
    names = [config.for_local_python(name) for name in call.tox_environments] or config.default_environments()
    own, separator, for_commands = command.partition(" -- ")
    own = re.sub(r" (-e[ =]?\S+|--skip-pkg-install)", "", own)
    checks = []
    for name in dict.fromkeys(names):
        check = f"{own} -e {name}{separator}{for_commands}"
        checks.append(config.with_reports(check) if tests_are_run(check, directory) else check)
    return Suggestion(checks)

"""Knows which of GitHub's actions only prepare a runner, and which run a command that works anywhere."""

import re
from collections.abc import Mapping

PUBLISHES_REASON = "it publishes or deploys"
PREPARES_RUNNER = re.compile(r"checkout|cache|setup|install|toolchain|harden-runner|alls-green|paths-filter")
UPLOADS = re.compile(r"upload|codecov|coveralls|codacy|sonar|report|comment")
PUBLISHES = re.compile(r"publish|deploy|release|pages|push|changesets")
COMMITS_FIXES = re.compile(r"autofix|auto-commit|pre-commit-ci/lite-action")
# Actions that run the command in one of their inputs.
COMMAND_INPUTS = {
    "nick-fields/retry": "command",
    "nick-invision/retry": "command",
    "coactions/setup-xvfb": "run",
    "gabrielbb/xvfb-action": "run",
}


def script_for(action: str, inputs: Mapping[str, str]) -> str | None:
    """Returns the shell script that does what an action does, if one is known."""

    def given(name: str, default: str = "") -> str:
        return " ".join(inputs.get(name, default).split())

    match action:
        case "pre-commit/action" | "j178/prek-action" | "tox-dev/action-pre-commit-uv":
            program = "prek" if "prek" in action else "pre-commit"
            arguments = given("extra_args", given("extra-args", "--all-files"))
            return f"pip install {program}\n{program} run --show-diff-on-failure {arguments}"
        case "astral-sh/ruff-action" | "chartboost/ruff-action":
            package = _pinned("ruff", given("version"))
            if given("args") == "--version":  # the documented way to only install it
                return f"pip install {package}"
            return f"pip install {package}\nruff {given('args', 'check')} {given('src')}"
        case "psf/black":
            package = _pinned("black", given("version"))
            return f"pip install {package}\nblack {given('options', '--check --diff')} {given('src', '.')}"
        case "jakebailey/pyright-action":
            return f"pip install {_pinned('pyright', given('version'))}\npyright {given('extra-args')}"
        case "golangci/golangci-lint-action":
            return f"golangci-lint run {given('args')}"
        case "actions-rs/cargo":
            return f"cargo {given('command')} {given('args')}"
        case "gradle/gradle-build-action" | "gradle/actions/setup-gradle" if given("arguments"):
            return f"./gradlew {given('arguments')}"
    if action in COMMAND_INPUTS:
        return inputs.get(COMMAND_INPUTS[action])
    return None


def reason_to_leave_out(action: str) -> str | None:
    """Returns why an action with no known script is left out, or None if there is nothing to miss."""
    if UPLOADS.search(action):
        return "it only uploads"
    if PUBLISHES.search(action):
        return PUBLISHES_REASON
    if COMMITS_FIXES.search(action):
        return "it pushes fixes"
    if PREPARES_RUNNER.search(action):
        return None
    return "it is an action, which only CI can run"


def _pinned(package: str, version: str) -> str:
    if re.fullmatch(r"\d[\d.]*", version):
        return f"{package}=={version}"
    return package

"""Writes a job's commands as setup commands and checks that each run alone, from the repository's root."""

import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from sequantd.settings.detection import javascript, python
from sequantd.settings.detection.calls import VARIABLES, calls_of
from sequantd.settings.detection.ci import roles
from sequantd.settings.detection.ci.checks import as_check
from sequantd.settings.detection.ci.expressions import BRANCH, is_known
from sequantd.settings.detection.ci.python_environment import PIP, PythonEnvironment
from sequantd.settings.detection.ci.roles import Role
from sequantd.settings.detection.ci.scripts import Command, for_any_shell
from sequantd.settings.detection.ci.workflows import Job
from sequantd.settings.detection.detected import Detected
from sequantd.settings.detection.junit_options import Suggestion
from sequantd.settings.detection.linters import SIMPLE_COMMAND
from sequantd.settings.lockfiles import PACKAGE_MANAGERS, javascript_install

# Variables that are about CI's machine or its display, and change no result.
MACHINE_VARIABLE = re.compile(
    r".*(COLOU?RS?|CACHE).*|PIP_(DISABLE_PIP|NO_PYTHON)_\w+|UV_(SYSTEM_)?PYTHON\w*|POETRY_VIRTUALENVS_\w+"
    r"|(\w+_)?VERSION|PYTHON|OS|TERM|COLUMNS|RUFF_OUTPUT_FORMAT|HUSKY|TOX_?ENV|VIRTUAL_ENV|PYTHON_GIL"
)
# Variables that programs read.
TOOL_VARIABLE = re.compile(r"\w*(FLAGS|OPTS|OPTIONS|PATH|_URL)|(NODE_|PYTHON|RUST|GO|CGO_|DJANGO_|PG|DB_)\w+|TZ|CI")
INSTALL_VARIABLE = re.compile(r"^(PIP|UV|NPM|YARN)_|SKIP_\w*DOWNLOAD|INSTALL_BINARY|^(C|CXX|LD)FLAGS$")
JAVASCRIPT_PROGRAMS = (*PACKAGE_MANAGERS, "npx", "bunx", "pnpx", "node")


@dataclass(frozen=True)
class Builder:
    """Adds a job's commands to `found`, each with its directory, its variables and its Python."""

    root: Path
    job: Job
    python: PythonEnvironment | None
    found: Detected

    def add_missing_installs(self, commands: list[Command]) -> None:
        """Adds the installs that the job leaves to an action or to `uv run`, or that had to be left out."""
        installs = [command for command in commands if roles.role_of(command, self.root) is Role.INSTALL]
        installers = {call.program for each in installs for call in calls_of(each.text, self.root / each.directory)}
        if self.python and self.python.tool == "pip":
            self.found.add_setup(python.make_venv(self.python.venv), self.job.source)

        for command in commands:
            program = command.text.split()[0]
            directory = self.root / command.directory
            if program in JAVASCRIPT_PROGRAMS and not installers.intersection(PACKAGE_MANAGERS):
                self._add_javascript_install(command.directory)
            project = python.read_project(directory)
            is_run_by_tool = command.text.startswith(f"{project.tool} run ") and "--no-project" not in command.text
            is_left_to_pip = project.tool == "pip" and program in ("python", "python3", *python.CHECK_TOOLS)
            if not installs and (is_run_by_tool or (is_left_to_pip and command.directory == ".")):
                needs = [program] if program in python.CHECK_TOOLS else []
                for each in project.setup_for(needs):
                    self.found.add_setup(_in_directory(command.directory, each), project.source or self.job.source)

    def _add_javascript_install(self, directory: str) -> None:
        if javascript.is_workspace(self.root) or not (self.root / directory / javascript.MANIFEST).is_file():
            directory = "."
        path = self.root / directory
        if (path / javascript.MANIFEST).is_file():
            install = javascript_install(path, javascript.package_manager(path))
            self.found.add_setup(_in_directory(directory, install), javascript.MANIFEST)

    def add_setup(self, command: Command) -> None:
        text = command.text
        program = text.split()[0]
        if re.fullmatch(r"(pnpm|yarn|bun)( i| install)?", text):  # the first two freeze the lockfile on CI's machine
            text = javascript_install(self.root / command.directory, program)
        text = re.sub(r"^poetry sync\b", "poetry install", text)  # it would remove what another job installs
        # One install serves all jobs, whose variables are mostly for their checks.
        own = {name: value for name, value in command.variables.items() if INSTALL_VARIABLE.search(name)}
        command = replace(command, variables=own | roles.used_variables(command))

        if self.python and self.python.tool == "pip" and command.is_simple and PIP.match(text):
            pip = f"{self.python.venv}/bin/pip "
            if " --group" in text:
                self.found.add_setup(f"{pip}install -q {python.PIP_WITH_GROUPS}", self.job.source)
            if command.directory == ".":
                text = PIP.sub(pip, text, count=1)
                self.found.add_setup(self._placed(command, text, activate=False), self.job.source)
                return
        if self.python and self.python.tool == "uv" and command.is_simple:
            text = re.sub(f"^{PIP.pattern}", "uv pip ", text)  # uv's environment has no pip
        activate = roles.role_of(command, self.root) is Role.INSTALL
        self.found.add_setup(self._placed(command, for_any_shell(command, text), activate), self.job.source)

    def add_check(self, command: Command) -> None:
        suggestion = Suggestion([for_any_shell(command, command.text)])
        if command.is_simple and suggestion.checks == [command.text]:
            suggestion = as_check(command.text, self.root / command.directory, javascript.package_manager(self.root))
        prefix = "" if command.directory == "." else f"{command.directory}/"
        placed = replace(
            suggestion,
            checks=[self._placed(command, check, activate=True) for check in suggestion.checks],
            setup=[_in_directory(command.directory, each) for each in suggestion.setup],
            reports=[pattern if pattern.startswith("**") else prefix + pattern for pattern in suggestion.reports],
        )
        self.found.add_tests(placed, self.job.source)

    def _placed(self, command: Command, text: str, activate: bool) -> str:
        """The text that stands for a command, with what puts it in its directory and gives it its variables."""
        used = roles.used_variables(command)
        assignments = [
            f"{name}={value}"
            for name, value in command.variables.items()
            if name in used or _matters(name, value, self.job)
        ]
        if activate and self.python and self.python.is_needed_by(command):
            if self.python.tool != "poetry":
                assignments.append(python.activation(self.python.venv))
            elif command.is_simple:
                variables = VARIABLES.match(text)
                end = variables.end() if variables else 0
                text = f"{text[:end]}poetry run {text[end:]}"
            else:
                text = f"poetry run sh -c {shlex.quote(text)}"

        # An assignment before a command holds for that one alone, and not yet in its own words.
        is_one_command = SIMPLE_COMMAND.fullmatch(text) and command.directory == "."
        if assignments and (used or not is_one_command):
            return f"export {' '.join(assignments)}; {_in_directory(command.directory, text)}"
        return " ".join([*assignments, _in_directory(command.directory, text)])


def _matters(name: str, value: str, job: Job) -> bool:
    """Whether a variable may change a command's result, and has a value that holds on this machine too."""
    if not re.fullmatch(r"[A-Za-z_]\w*", name) or MACHINE_VARIABLE.fullmatch(name):
        return False
    if name in job.named_variables and not TOOL_VARIABLE.fullmatch(name):  # it is there for the workflow's scripts
        return False
    if roles.runs_a_program(value):
        return False
    return bool(value) and is_known(value) and BRANCH not in value and not roles.RUNNER_VARIABLE.search(value)


def _in_directory(directory: str, command: str) -> str:
    if directory == ".":
        return command
    return f"cd {shlex.quote(directory)} && {command}"

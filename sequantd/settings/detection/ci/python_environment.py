"""Gives a job's Python commands the environment that they have on CI's machine, without touching the user's own.

There, `pip install` fills the machine's Python, and `pytest` finds it on the PATH. Here both use a virtual
environment in the worktree, and whichever version of Python is installed.
"""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from sequantd.settings.detection.calls import Call, calls_of
from sequantd.settings.detection.ci.scripts import Command
from sequantd.settings.detection.linters import WORD
from sequantd.settings.detection.python import CHECK_TOOLS, VENV

# For what pip installs beside uv or poetry, which take `.venv` for their own. Linters know to skip `.tox`.
SECOND_VENV = ".tox/pip"
PIP = re.compile(r"(python[\d.]* -m )?pip3? (?=install|uninstall)")
OWN_LAUNCHER = re.compile(r"(uv (?!pip)|uvx |poetry |pipenv |pdm )")
NEVER_PYTHON = ("npm", "npx", "pnpm", "yarn", "bun", "node", "go", "cargo", "mvn", "mvnw", "gradle", "gradlew")
MACHINE_OPTIONS = ("--user", "--system", "--break-system-packages")


@dataclass(frozen=True)
class PythonEnvironment:
    """Where one job's Python packages are."""

    tool: str  # pip, uv or poetry
    venv: str  # from the repository's root. Empty for poetry, which keeps its own

    def is_needed_by(self, command: Command) -> bool:
        """Whether the command would miss the packages, unless it is told where they are."""
        return not command.is_simple or not (
            OWN_LAUNCHER.match(command.text) or WORD.findall(command.text)[0].removeprefix("./") in NEVER_PYTHON
        )


def environment_of(root: Path, commands: list[Command], actions: list[str], pip_venv: str) -> PythonEnvironment | None:
    """Returns the environment that a job's commands use, or None if it has no need of one."""
    for command in commands:
        for text in command.parts:
            if re.match(r"uv sync\b", Call.parse(text).text):
                is_member = (root / "uv.lock").is_file() and not (root / command.directory / "uv.lock").is_file()
                directory = "." if is_member else command.directory  # a workspace has one environment, in its root
                return PythonEnvironment("uv", posixpath.normpath(f"{directory}/{VENV}"))
    texts = [text for command in commands for text in command.parts]
    uses_pip = any(re.match(r"(uv )?pip3? |pipx install", Call.parse(text).text) for text in texts)
    if not uses_pip and any(re.match(r"poetry (install|sync)\b", Call.parse(text).text) for text in texts):
        return PythonEnvironment("poetry", "")
    programs = {text.split()[0] for text in texts}
    if uses_pip or programs & {"python", "python3", *CHECK_TOOLS}:
        return PythonEnvironment("pip", pip_venv)
    # A Makefile or a script may use it.
    sets_up_python = any("setup-python" in action for action in actions)
    inner_calls = [call for command in commands for call in calls_of(command.text, root / command.directory)]
    if (sets_up_python or any(PIP.match(call.text) for call in inner_calls)) and not programs & {"uv", "uvx", "poetry"}:
        return PythonEnvironment("pip", pip_venv)
    return None


def for_local_python(text: str) -> str:
    """Returns a command without what ties it to one version of Python, or to a virtual environment of CI's."""
    text = re.sub(r"(?<![\w./-])(\./)?\.?v?env/bin/(?!activate)", "", text)
    text = re.sub(r"(?<![\w./=-])python3\.\d+(?= )", "python", text)
    if re.match(r"uvx? ", text):
        text = re.sub(r""" (--python[ =]|-p (?=["']?\d))("?\$\([^)]*\)"?|\S+)""", "", text, count=1)
    text = re.sub(r"^pipx install ", "pip install ", text)
    text = re.sub(r"^pipx inject \S+ ", "pip install ", text)
    if re.match(r"(uv )?pip3? install", Call.parse(text).text):
        text = _local_install(text)
    # Its own report would replace the one that is read after the check.
    if Call.parse(text).program == "pytest":
        text = re.sub(r" --junit-?xml[ =]\S+", "", text)
    # Unlike other linters, it would go into the virtual environment.
    if Call.parse(text).program == "flake8" and "exclude" not in text and _checks_everything(Call.parse(text)):
        text += f" --extend-exclude={VENV}"
    return text


def _local_install(text: str) -> str:
    """An install that leaves the machine alone. The project itself is linked, since a copy would miss each change."""
    words: list[str] = []
    for word in WORD.findall(text):
        is_project = re.fullmatch(r"""["']?\.(/[\w./-]*)?(\[.*\])?["']?""", word) and not word.endswith((".whl", ".gz"))
        if is_project and not re.fullmatch(r"-[a-zA-Z]*[ercf]|--(editable|requirement|constraint)", words[-1]):
            words.append("-e")
        if word not in MACHINE_OPTIONS:
            words.append(word)
    return " ".join(words)


def _checks_everything(call: Call) -> bool:
    return not call.operands or "." in call.operands

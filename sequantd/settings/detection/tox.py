"""Reads tox's configuration, and chooses the environments that run with the one Python at hand."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sequantd.settings.detection.project_files import parse_ini, read_ini, read_toml, strings, table

BASE = ""  # in place of a name, for the settings that every environment inherits
PYTHON_FACTOR = re.compile(r"(py|pypy|cpython|graalpy)[\d.]*t?|3\.\d+t?")
CHECKING_NAME = re.compile(
    r"lint|style|flake8|ruff|pep8|typ(e|ing)|mypy|pyright|pre-?commit|check|manifest|^qa$|^docs?$|^(unit|tests?)$"
)
LINTING_FACTOR = re.compile(r"lint|style|flake8|ruff|pep8|typ(e|es|ing|echeck)|mypy|pyright|docs?")
# The factor, such as `py312`, of the Python that runs a check. The settings are shared between machines.
LOCAL_PYTHON_FACTOR = """$(python3 -c 'import sys; print("py%d%d" % sys.version_info[:2])')"""


@dataclass(frozen=True)
class ToxConfig:
    """The settings of tox's that matter for choosing what to run."""

    source: str
    base_section: str  # what an override calls the settings that every environment inherits
    env_list: list[str]
    commands: dict[str, list[str]]  # by environment
    ci_environments: list[str]  # those to which the tox-gh and tox-gh-actions plugins map CI's Pythons
    goes_by_version: bool  # some settings apply only to a named version of Python
    needs_uv: bool

    @property
    def has_tests(self) -> bool:
        return any(name == BASE or "test" in name or _has_python(name) for name in self.commands)

    def commands_of(self, environment: str) -> list[str]:
        """Returns the commands of an environment, or of all that have this factor."""
        if environment in self.commands:
            return self.commands[environment]
        with_factor = [
            line for name, lines in self.commands.items() if environment in name.split("-") for line in lines
        ]
        return with_factor or self.commands.get(BASE, [])

    def default_environments(self) -> list[str]:
        """Returns what a plain `tox` checks: the environments that lint, and the tests with one Python."""
        names = self.ci_environments or self.env_list or ["py"]
        chosen = [name for name in names if not _has_python(name) and CHECKING_NAME.search(name)]
        with_python = [name for name in names if _has_python(name)]
        # Lists run from old to new, and often end with a dependency's unreleased version.
        stable = [name for name in with_python if not re.search(r"main|master|dev|nightly|pypy|min|old", name)]
        linting = [name for name in stable if any(map(LINTING_FACTOR.fullmatch, name.split("-")))]
        chosen += map(self.for_local_python, linting)
        testing = [name for name in stable or with_python if name not in linting]
        if testing:
            plainest = min(reversed(testing), key=lambda name: name.count("-"))
            chosen.append(self.for_local_python(plainest))
        return list(dict.fromkeys(chosen or ["py"]))

    def for_local_python(self, environment: str) -> str:
        """Returns the name of an environment such as `py39-django`, for whichever Python is installed."""
        local = LOCAL_PYTHON_FACTOR if self.goes_by_version else "py"
        factors = [local if PYTHON_FACTOR.fullmatch(factor) else factor for factor in environment.split("-")]
        return "-".join(factors)

    def runs_pytest(self, environment: str) -> bool:
        return any(re.search(r"\bpy\.?test\b", line) for line in self.commands_of(environment))

    def with_reports(self, command: str) -> str:
        """Returns the command, such that tox passes on the options with which pytest reports each test."""
        return f"TOX_OVERRIDE={self.base_section}.pass_env+=PYTEST_ADDOPTS {command}"


def read_config(root: Path) -> ToxConfig | None:
    """Returns the configuration that tox would use. A tox.ini that only configures other tools is none."""
    for name in ("tox.ini", "setup.cfg"):
        sections = read_ini(root / name)
        if any(section in ("tox", "tox:tox") or section.startswith("testenv") for section in sections):
            return _from_ini(name, sections)
    in_pyproject = table(read_toml(root / "pyproject.toml"), "tool", "tox")
    if isinstance(in_pyproject.get("legacy_tox_ini"), str):
        return _from_ini("pyproject.toml", parse_ini(in_pyproject["legacy_tox_ini"], root / "pyproject.toml"))
    if in_pyproject:
        return _from_toml("pyproject.toml", "tool.tox.env_run_base", in_pyproject)
    if (root / "tox.toml").is_file():
        return _from_toml("tox.toml", "env_run_base", read_toml(root / "tox.toml"))
    return None


def _from_ini(source: str, sections: dict[str, dict[str, str]]) -> ToxConfig:
    core = sections.get("tox") or sections.get("tox:tox", {})
    commands = {}
    for section, settings in sections.items():
        kind, _, names = section.partition(":")
        if kind == "testenv" and "commands" in settings:
            lines = settings["commands"].replace("\\\n", " ").strip().splitlines()
            for name in expand_names(names) or [BASE]:
                commands[name] = [re.sub(r"^[\w{},.!-]+:\s+", "", line) for line in lines]

    mapping = (sections.get("gh-actions") or sections.get("gh", {})).get("python", "")
    mapped = expand_names(re.sub(r"(?m)^.*?[:=]", "", mapping))
    env_list = expand_names(core.get("env_list") or core.get("envlist", ""))
    # The mapping names factors, and tox runs the listed environments that have them.
    ci_environments = [name for name in env_list if name in mapped or set(mapped) & set(name.split("-"))]

    inherited = "\n".join(sections.get("testenv", {}).values())
    has_conditions = re.search(r"(?m)^[\w{},.!-]*\bpy[\d{][\w{},.!-]*:\s", inherited)
    return ToxConfig(
        source=source,
        base_section="testenv",
        env_list=env_list,
        commands=commands,
        ci_environments=ci_environments,
        goes_by_version=bool(has_conditions) or (BASE not in commands and "py" not in commands),
        needs_uv="uv-venv" in str(sections),
    )


def _from_toml(source: str, base_section: str, config: dict[str, Any]) -> ToxConfig:
    commands = {}
    for name, settings in {BASE: config.get("env_run_base"), **table(config, "env")}.items():
        lines = table(settings).get("commands")
        if isinstance(lines, list):
            commands[name] = [" ".join(strings(words)) for words in lines]
    mapped = [name for names in table(config, "gh", "python").values() for name in strings(names)]
    return ToxConfig(
        source=source,
        base_section=base_section,
        env_list=strings(config.get("env_list")),
        commands=commands,
        ci_environments=mapped,
        goes_by_version=BASE not in commands and "py" not in commands,
        needs_uv="uv-venv" in str(config),
    )


def expand_names(text: str) -> list[str]:
    """Returns the names in a list such as `lint, py{39,310-312}-django`."""
    names = []
    for item in re.findall(r"(?:\{[^{}]*\}|[^\s,{}])+", re.sub(r"#.*", "", text)):
        names += _expand_braces(item)
    return [name for name in names if re.fullmatch(r"[\w.-]+", name)]  # they go into a command without quotes


def _expand_braces(name: str) -> list[str]:
    group = re.search(r"\{([^{}]*)\}", name)
    if group is None:
        return [name]
    # Of a range, the ends are enough, since only one version of each factor is chosen.
    choices = re.split(r",|(?<=\d)-(?=\d|$)", re.sub(r"\s", "", group[1]))
    endings = _expand_braces(name[group.end() :])
    return [name[: group.start()] + choice + ending for choice in choices for ending in endings]


def _has_python(environment: str) -> bool:
    return any(PYTHON_FACTOR.fullmatch(factor) for factor in environment.split("-"))

"""Reads a Makefile's targets, and tells which of them fix files."""

import re
from collections.abc import Collection
from pathlib import Path

from sequantd.settings.detection.javascript import package_scripts
from sequantd.settings.detection.linters import SIMPLE_COMMAND, WORD, PackageScripts, checking_variant_names
from sequantd.settings.detection.project_files import read_text, read_toml, table
from sequantd.settings.lockfiles import PACKAGE_MANAGERS

MAKEFILE_NAMES = ("GNUmakefile", "makefile", "Makefile")  # in the order that make tries them
LINTER_NAME = re.compile(r"(.*[/_.-])?(lint|fmt|format|fix|style)([/_.-].*)?")
ASSIGNMENT = re.compile(r"(?:export\s+)?(?P<name>\w+)\s*[:?+]*=\s*(?P<value>[^#]*)")
RULE = re.compile(r"(?P<targets>[^:=#]+)::?(?![:=])(?P<prerequisites>[^;#]*)(?:;(?P<recipe>.*))?")
IGNORED_LINE = re.compile(r"\s*(#|$|(ifn?eq|ifn?def|else|endif)\b)")  # a comment, a blank line or a conditional
VARIABLE_REFERENCE = re.compile(r"\$[({](\w+)[)}]")
RECIPE_PREFIXES = "\t @+-"


class Makefile:
    """The targets of a Makefile, as far as they can be read without running make."""

    def __init__(self, text: str, scripts: PackageScripts, ruff_fixes: bool) -> None:
        """Parses the text. A recipe may run `scripts`, and with `ruff_fixes` a plain `ruff check` fixes files."""
        self.prerequisites: dict[str, list[str]] = {}
        self._recipes: dict[str, list[str]] = {}
        self._variables = {"MAKE": "make"}
        self._scripts = scripts
        self._ruff_fixes = ruff_fixes
        targets: list[str] = []  # of the rule that a recipe line belongs to
        for line in re.sub(r"\\\r?\n", " ", text).splitlines():
            targets = self._read_line(line, targets)

    def _read_line(self, line: str, targets: list[str]) -> list[str]:
        """Records one line, and returns the targets that a recipe on the next line would belong to."""
        if line.startswith("\t"):
            self._add_recipe_line(targets, line)
            return targets
        assignment = ASSIGNMENT.match(line)
        if assignment:
            self._variables[assignment["name"]] = assignment["value"]
            return targets
        if IGNORED_LINE.match(line):
            return targets
        rule = RULE.match(line)
        if rule is None:
            return []
        targets = self._expanded(rule["targets"]).split()
        for target in targets:
            self.prerequisites.setdefault(target, []).extend(rule["prerequisites"].split())
        self._add_recipe_line(targets, rule["recipe"] or "")
        return targets

    def _add_recipe_line(self, targets: list[str], line: str) -> None:
        for target in targets:
            self._recipes.setdefault(target, []).append(_without_comment(line.lstrip(RECIPE_PREFIXES)))

    def needed_by(self, target: str, skipped: Collection[str] = ()) -> set[str]:
        """Returns the target, and all that make builds before it. `skipped` holds the targets given to `-o`."""
        needed = set()
        waiting = [target]
        while waiting:
            name = waiting.pop()
            if name not in needed and name not in skipped:
                needed.add(name)
                waiting += self._prerequisites_of(name)
        return needed

    def fixes(self, target: str, callers: frozenset[str] = frozenset(), skipped: Collection[str] = ()) -> bool:
        """Whether making the target fixes files. `callers` holds the targets already seen, which ends a cycle."""
        needed = self.needed_by(target, skipped) - callers
        commands = [command for name in needed for command in self.commands_of(name)]
        return any(self._command_fixes(command, callers | needed) for command in commands)

    def fixers_before(self, target: str) -> list[str]:
        """Returns the prerequisites that fix files and build nothing, so that the target can do without them."""
        fixers = {name for name in self.needed_by(target) - {target} if self._only_fixes(name)}
        # One that only another fixer needs is skipped along with that.
        reached = {name for each in self.needed_by(target, fixers) for name in self._prerequisites_of(each)}
        return sorted(fixers & reached)

    def checking_variant(self, target: str) -> str | None:
        """Returns the target that only checks what this one fixes, such as `lint-check` for `lint`, if there is one."""
        for name in checking_variant_names(target):
            if name in self._recipes and not self.fixes(name):
                return name
        return None

    def _only_fixes(self, target: str) -> bool:
        """Whether the target fixes files and builds nothing, going by its name or else by its commands."""
        if LINTER_NAME.fullmatch(target):
            return self.fixes(target)
        commands = self.commands_of(target)
        if not commands or self._prerequisites_of(target):  # `-o` would skip its prerequisites too
            return False
        # A script or another make may build as well as fix.
        runs_others = any(command.split()[0] in ("make", *PACKAGE_MANAGERS) for command in commands)
        return not runs_others and all(self._command_fixes(command, frozenset()) for command in commands)

    def _prerequisites_of(self, target: str) -> list[str]:
        return self._expanded(" ".join(self.prerequisites.get(target, []))).split()

    def test_target(self) -> str | None:
        return next((name for name in ("test", "check") if name in self.prerequisites), None)

    def default_target(self) -> str:
        """Returns what a plain `make` builds."""
        return next((name for name in self.prerequisites if not name.startswith(".") and "%" not in name), "")

    def commands_of(self, target: str) -> list[str]:
        """Returns the simple commands of the target's own recipe."""
        lines = [self._expanded(line).lstrip(RECIPE_PREFIXES) for line in self._recipes.get(target, [])]
        return [command for line in lines for command in SIMPLE_COMMAND.findall(line)]

    def _command_fixes(self, command: str, callers: frozenset[str]) -> bool:
        program, *arguments = command.split()
        if program == "make":
            return "-C" not in arguments and any(self.fixes(name, callers) for name in arguments)
        if self._ruff_fixes and re.search(r"\bruff check\b", command) and not {"--no-fix", "--diff"} & set(arguments):
            return True
        return self._scripts.line_fixes(command)

    def _expanded(self, text: str) -> str:
        for _ in range(3):  # a variable's value can name another
            text = VARIABLE_REFERENCE.sub(lambda reference: self._variables.get(reference[1], ""), text)
        return text


def makefile_name(root: Path) -> str | None:
    return next((name for name in MAKEFILE_NAMES if (root / name).is_file()), None)


def read_makefile(root: Path) -> Makefile:
    """Returns the Makefile in a directory, which has no targets if there is none."""
    name = makefile_name(root)
    text = read_text(root / name) if name else ""
    return Makefile(text, package_scripts(root), ruff_fixes(root))


def ruff_fixes(root: Path) -> bool:
    """Whether ruff's configuration makes a plain `ruff check` fix files."""
    config = table(read_toml(root / "pyproject.toml"), "tool", "ruff")
    for name in ("ruff.toml", ".ruff.toml"):
        if (root / name).is_file():
            config = read_toml(root / name)
    return bool(config.get("fix") or config.get("fix-only"))


def _without_comment(line: str) -> str:
    for word in WORD.finditer(line):
        if word[0].startswith("#"):
            return line[: word.start()]
    return line

"""Reads a Makefile's targets, and tells which of them fix files."""

import re
from collections.abc import Collection

from sequantd.settings.linters import PACKAGE_MANAGERS, SIMPLE_COMMAND, WORD, PackageScripts, sibling_names

LINTER_NAME = re.compile(r"(.*[/_.-])?(lint|fmt|format|fix|style)([/_.-].*)?")


class Makefile:
    """The targets of a Makefile, as far as they can be read without running make."""

    def __init__(self, text: str, scripts: PackageScripts, ruff_fixes: bool) -> None:
        self.prerequisites: dict[str, list[str]] = {}
        self._recipes: dict[str, list[str]] = {}
        self._variables = {"MAKE": "make"}
        self._scripts = scripts
        self._ruff_fixes = ruff_fixes
        targets: list[str] = []
        for line in re.sub(r"\\\r?\n", " ", text).splitlines():
            if line.startswith("\t"):
                recipe = line
            elif assignment := re.match(r"(?:export\s+)?(\w+)\s*[:?+]*=\s*([^#]*)", line):
                self._variables[assignment[1]] = assignment[2]
                continue
            elif re.match(r"\s*(#|$|(ifn?eq|ifn?def|else|endif)\b)", line):  # a recipe goes on after these
                continue
            elif rule := re.match(r"([^:=#]+)::?(?![:=])([^;#]*)(?:;(.*))?", line):
                targets = self._expanded(rule[1]).split()
                recipe = rule[3] or ""
                for target in targets:
                    self.prerequisites.setdefault(target, []).extend(rule[2].split())
            else:
                targets = []
                continue
            for target in targets:
                self._recipes.setdefault(target, []).append(_without_comment(recipe.lstrip("\t @+-")))

    def needed_by(self, target: str, skipped: Collection[str] = ()) -> set[str]:
        """The target, and all that make builds before it. `skipped` holds the targets that are given to `-o`."""
        needed = set()
        waiting = [target]
        while waiting:
            name = waiting.pop()
            if name not in needed and name not in skipped:
                needed.add(name)
                waiting += self._prerequisites_of(name)
        return needed

    def fixes(self, target: str, callers: frozenset[str] = frozenset(), skipped: Collection[str] = ()) -> bool:
        needed = self.needed_by(target, skipped) - callers
        commands = [command for name in needed for command in self._commands_of(name)]
        return any(self._command_fixes(command, callers | needed) for command in commands)

    def fixers_before(self, target: str) -> list[str]:
        """The prerequisites that fix files and build nothing, so that the target can do without them."""
        fixers = {name for name in self.needed_by(target) - {target} if self._only_fixes(name)}
        reached = {name for each in self.needed_by(target, fixers) for name in self._prerequisites_of(each)}
        return sorted(fixers & reached)

    def checking_sibling(self, target: str) -> str | None:
        return next((name for name in sibling_names(target) if name in self._recipes and not self.fixes(name)), None)

    def _only_fixes(self, target: str) -> bool:
        if LINTER_NAME.fullmatch(target):
            return self.fixes(target)
        commands = self._commands_of(target)
        if not commands or self._prerequisites_of(target):  # `-o` would skip its prerequisites too
            return False
        # A script or another make may build as well as fix.
        runs_others = any(command.split()[0] in ("make", *PACKAGE_MANAGERS) for command in commands)
        return not runs_others and all(self._command_fixes(command, frozenset()) for command in commands)

    def _prerequisites_of(self, target: str) -> list[str]:
        return self._expanded(" ".join(self.prerequisites.get(target, []))).split()

    def _commands_of(self, target: str) -> list[str]:
        lines = [self._expanded(line).lstrip("\t @+-") for line in self._recipes.get(target, [])]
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
            text = re.sub(r"\$[({](\w+)[)}]", lambda name: self._variables.get(name[1], ""), text)
        return text


def _without_comment(line: str) -> str:
    start = next((word.start() for word in WORD.finditer(line) if word[0].startswith("#")), None)
    return line[:start]

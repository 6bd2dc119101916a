"""Reads a Makefile's targets, and tells which of them fix files."""

import re

from sequantd.settings.linters import SIMPLE_COMMAND, PackageScripts, sibling_names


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
            elif rule := re.match(r"([\w. -]+):(?![:=])([^;#]*)(?:;(.*))?", line):
                targets = rule[1].split()
                recipe = rule[3] or ""
                for target in targets:
                    self.prerequisites.setdefault(target, []).extend(rule[2].split())
            else:
                continue
            for target in targets:
                self._recipes.setdefault(target, []).append(recipe.lstrip("\t @+-"))

    def needed_by(self, target: str) -> set[str]:
        """The target, and all that make builds before it."""
        needed = set()
        waiting = [target]
        while waiting:
            name = waiting.pop()
            if name not in needed:
                needed.add(name)
                waiting += self._expanded(" ".join(self.prerequisites.get(name, []))).split()
        return needed

    def fixes(self, target: str, callers: frozenset[str] = frozenset()) -> bool:
        needed = self.needed_by(target) - callers
        lines = [self._expanded(line) for name in needed for line in self._recipes.get(name, [])]
        commands = [command for line in lines if not line.startswith("#") for command in SIMPLE_COMMAND.findall(line)]
        return any(self._command_fixes(command, callers | needed) for command in commands)

    def checking_sibling(self, target: str) -> str | None:
        return next((name for name in sibling_names(target) if name in self._recipes and not self.fixes(name)), None)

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

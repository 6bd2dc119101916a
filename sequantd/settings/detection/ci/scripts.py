"""Splits a job's scripts into commands that can each run alone, with the directory and variables that each had."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from sequantd.settings.detection.ci.workflows import WORKSPACE, Job
from sequantd.settings.detection.linters import QUOTED

BASH = Language(tree_sitter_bash.language())
TO_LATER_STEPS = re.compile(r"""echo\s+(["']?)(?P<name>\w+)=(?P<value>.*?)\1\s*>>\s*"?\$\{?GITHUB_ENV\}?"?""")
CHANGES_DIRECTORY = re.compile(
    rf"(?P<verb>cd|pushd|popd)( --)?( +(?P<path>({QUOTED}|[^\s;&|<>])+))?"
    r"( *[2&]?> *(/dev/null|&1))*( *\|\| *exit( \d+)?)?"
)
PIPE = re.compile(r"(?<!\|)\|(?!\|)")
ONLY_IN_BASH = re.compile(r"\n|\[\[|<\(|<<<|&>|\|&|(?<!\$)\{[^{}\s'\"]*,[^{}\s'\"]*\}|\bsource ")


@dataclass(frozen=True)
class Command:
    """A statement of a script: a simple command, a pipeline, or a construct such as `if`."""

    text: str
    parts: tuple[str, ...]  # the simple commands in it
    directory: str  # from the repository's root, which is `.`
    variables: dict[str, str]  # each value is a word of shell
    secrets: tuple[str, ...]  # the variables with a secret that are set for it
    in_background: bool = False
    is_assignment: bool = False  # of what its parts print

    @property
    def is_simple(self) -> bool:
        return self.parts[:1] == (self.text,)


def commands_of(job: Job) -> Iterator[Command]:
    """Yields a job's commands in their order. `cd` and assignments apply to those after them."""
    from_earlier_steps: dict[str, str] = {}
    for step in job.steps:
        directories = _Directories(_joined(".", step.directory))
        variables = {name: _as_word(value) for name, value in step.variables.items()} | from_earlier_steps
        script = re.sub(r"[ \t]*\\\n\s*", " ", step.script)
        script = re.sub(r"\$GITHUB_WORKSPACE\b|\$\{GITHUB_WORKSPACE\}", WORKSPACE, script)
        for node in _statements(script):
            text = _text(node).strip()
            parts = tuple(_text(each) for each in _descendants(node, "command"))
            change = CHANGES_DIRECTORY.fullmatch(text)
            passed_on = TO_LATER_STEPS.fullmatch(text)
            if passed_on:
                from_earlier_steps[passed_on["name"]] = '"' + passed_on["value"].strip('"') + '"'
            elif node.type in ("variable_assignment", "variable_assignments", "declaration_command"):
                if parts:
                    yield Command(text, parts, directories.current, variables, step.secrets, is_assignment=True)
                variables = variables | _assignments(node)
            elif change:
                directories.change(change["verb"], re.sub(r"""['"]""", "", change["path"] or "~"))
            else:
                in_background = node.next_sibling is not None and node.next_sibling.type == "&"
                yield Command(text, parts, directories.current, variables, step.secrets, in_background)


class _Directories:
    """Follows a shell's `cd`, `cd -`, `pushd` and `popd`."""

    def __init__(self, start: str) -> None:
        self.current = start
        self._previous = start
        self._stack: list[str] = []

    def change(self, verb: str, path: str) -> None:
        if verb == "popd":
            target = self._stack.pop() if self._stack else self.current
        elif path == "-":
            target = self._previous
        else:
            target = _joined(self.current, path)
        if verb == "pushd":
            self._stack.append(self.current)
        self._previous = self.current
        self.current = target


def for_any_shell(command: Command, text: str) -> str:
    """Returns the text of a command for `sh`, such that it stops at the first failure, even within a pipeline."""
    if not command.is_simple and PIPE.search(re.sub(QUOTED, "", text)):
        return f"bash -eo pipefail -c {shlex.quote(text)}"
    has_several = not command.is_simple and ";" in text
    if ONLY_IN_BASH.search(text) or has_several:
        return f"bash -ec {shlex.quote(text)}"
    return text


def _statements(script: str) -> list[Node]:
    program = Parser(BASH).parse(script.encode()).root_node
    if program.has_error or any(child.type == "function_definition" for child in program.children):
        return [program]  # its statements cannot be told apart, or need each other
    statements = [_without_kept_failure(child, script) for child in program.named_children if child.type != "comment"]
    return [each for statement in statements for each in _without_ands(statement)]


def _without_kept_failure(node: Node, script: str) -> Node:
    """The `a` of `a || failed=1`, in a script that goes on to fail if `$failed` is set."""
    if node.type != "list" or node.children[1].type != "||" or node.children[-1].type != "variable_assignment":
        return node
    name = re.escape(_text(node.children[-1]).partition("=")[0])
    rest = script.encode()[node.end_byte :].decode()
    if re.search(rf"\$\{{?{name}\b", rest) and re.search(r"\b(exit(?! 0)|test)\b|^\s*\[", rest, re.M):
        return node.children[0]
    return node


def _without_ands(node: Node) -> list[Node]:
    """The statements of `a && b && c`. Checks run in turn, and all have to pass."""
    if node.type != "list" or node.children[1].type != "&&":
        return [node]
    if re.match(r"\[|test ", _text(node)):  # a condition for what follows
        return [node]
    return [each for child in node.named_children if child.type != "comment" for each in _without_ands(child)]


def _assignments(node: Node) -> dict[str, str]:
    pairs = (_text(each).partition("=") for each in _descendants(node, "variable_assignment"))
    return {name: value for name, _, value in pairs}


def _descendants(node: Node, kind: str) -> Iterator[Node]:
    if node.type == kind:
        yield node
    for child in node.named_children:
        yield from _descendants(child, kind)


def _text(node: Node) -> str:
    return (node.text or b"").decode()


def _as_word(value: str) -> str:
    """A word of shell for a value from YAML, in which nothing is expanded but the path of the worktree."""
    return f'"{WORKSPACE}"'.join(shlex.quote(piece) if piece else "" for piece in value.strip().split(WORKSPACE))


def _joined(directory: str, path: str) -> str:
    if path.startswith(WORKSPACE):
        return posixpath.normpath("./" + path.removeprefix(WORKSPACE))
    if path.startswith(("~", "$")):
        return path
    return posixpath.normpath(posixpath.join(directory, path))

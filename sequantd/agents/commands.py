"""Finds the simple commands in a shell script, and the directory and variables that each would run with.

Nothing is run. Every branch is taken, and quoted text and here-documents are only text.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from tree_sitter import Node

from sequantd.agents.arguments import parse_arguments
from sequantd.agents.bash_grammar import TEXT_DESCRIPTOR, UNKNOWN_VARIABLE, parse, substitutions_in, text_of
from sequantd.agents.bash_grammar import Unreadable as Unreadable
from sequantd.agents.runners import UNKNOWN as UNKNOWN
from sequantd.agents.runners import names_printed_by, started_by

MAX_DEPTH = 8
MAX_LOOP_PASSES = 64  # of all the loops around a command, multiplied
SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
# These name the shell's own streams. Following the links would find the daemon's.
STREAMS = re.compile(r"/dev/(std(in|out|err)|fd/\d+)|/proc/self/fd/\d+")


@dataclass(frozen=True)
class Command:
    """A program and its arguments, or with the program `<` or `>`, a redirection."""

    program: str
    arguments: tuple[str, ...]
    text: str
    directory: Path | None  # None if only running the script would tell
    variables: Mapping[str, str]


def commands_in(
    script: str, variables: Mapping[str, str], directory: Path | None = None, git_dir: Path | None = None
) -> Iterator[Command]:
    """The script's commands in order, with those that they would run in turn. Raises `Unreadable`.

    `git_dir` is what `git rev-parse --git-common-dir` prints in a linked worktree, if that is known.
    """
    try:
        yield from Shell(dict(variables), directory, git_dir).script(script)
    except RecursionError as error:
        raise Unreadable from error


def resolve(directory: Path | None, name: str) -> Path | None:
    """The real path of a name, or None if its beginning is unknown. A later unknown part counts as some file."""
    if name.startswith(UNKNOWN) or (directory is None and not name.startswith("/")):
        return None
    if STREAMS.fullmatch(name):
        return Path(name)
    return Path(os.path.realpath(Path(directory or "/", name.replace(UNKNOWN, "_"))))


@dataclass
class Shell:
    """What can be known of a shell's state while its script is read."""

    variables: dict[str, str]
    directory: Path | None
    git_dir: Path | None
    pushed: tuple[Path | None, ...] = ()
    piped: list[str] = field(default_factory=list)  # file names that an earlier part of the pipeline prints
    has_run_a_program: bool = False
    depth: int = 0
    passes: int = 1

    def script(self, script: str) -> Iterator[Command]:
        if self.depth > MAX_DEPTH:
            raise Unreadable
        try:
            root = parse(script.replace(UNKNOWN, UNKNOWN_VARIABLE))
        except Unreadable:
            if UNKNOWN in script and self.depth:
                return  # text for `eval` or `sh -c`, which the missing parts may well make valid
            raise
        self.depth += 1
        yield from self._run(root)
        self.depth -= 1

    def _subshell(self) -> "Shell":
        return replace(self, variables=dict(self.variables))

    def _run(self, node: Node, redirects: Sequence[Node] = ()) -> Iterator[Command]:
        children = node.named_children
        if node.type == "redirected_statement":
            yield from self._redirected(node, redirects)
        elif node.type in ("list", "pipeline", "negated_command"):
            # The grammar gives the last command's redirections to the whole list.
            for child in children[:-1]:
                yield from self._run(child)
            yield from self._run(children[-1], redirects)
            self.piped = []
        elif node.type == "command":
            yield from self._simple_command(node, redirects)
        else:
            for redirect in redirects:
                yield from self._redirect(redirect)
            yield from self._compound(node)

    def _compound(self, node: Node) -> Iterator[Command]:
        if node.type in REDIRECTS:
            yield from self._redirect(node)
            return
        if node.type == "for_statement":
            yield from self._loop(node)
            return
        is_apart = node.type in ("subshell", "command_substitution", "process_substitution", "function_definition")
        shell = self._subshell() if is_apart else self
        start = shell.directory
        for child in node.named_children:
            if child.type in ("elif_clause", "else_clause", "case_item"):
                shell.directory = start  # the branch before this one was not taken
            yield from shell._run(child)
        self.has_run_a_program |= shell.has_run_a_program
        if node.type == "variable_assignment":
            self.variables |= self._assignment(node)
        elif node.type == "unset_command":
            for name in node.named_children:
                self.variables.pop(text_of(name), None)

    def _loop(self, node: Node) -> Iterator[Command]:
        values = []
        for value in node.children_by_field_name("value"):
            yield from self._run(value)
            values += self._words(value)
        outer_passes = self.passes
        values = values[: MAX_LOOP_PASSES // outer_passes] or [UNKNOWN]
        self.passes *= len(values)
        for word in values:
            self.variables[text_of(node.child_by_field_name("variable"))] = word
            for body in node.children_by_field_name("body"):
                yield from self._run(body)
        self.passes = outer_passes

    def _redirected(self, node: Node, outer: Sequence[Node]) -> Iterator[Command]:
        redirects = [child for child in node.named_children if child.type in REDIRECTS]
        following = []
        # The grammar puts all that follows a here-document's operator inside it.
        for heredoc in [each for each in redirects if each.type == "heredoc_redirect"]:
            redirects += heredoc.children_by_field_name("redirect")
            following += heredoc.children_by_field_name("right")
            following += [child for child in heredoc.named_children if child.type == "pipeline"]
        if body := node.child_by_field_name("body"):
            yield from self._run(body, [*redirects, *outer])
        else:
            following = [*redirects, *outer, *following]
        for statement in following:
            yield from self._run(statement)

    def _redirect(self, node: Node) -> Iterator[Command]:
        if node.type == "heredoc_redirect":
            delimiter = next(text_of(child) for child in node.children if child.type == "heredoc_start")
            if not re.search(r"""['"\\]""", delimiter):
                for substitution in substitutions_in(self._input([node])):
                    yield from self.script(f": {substitution}")
            return
        for child in node.named_children:
            yield from self._run(child)
        target = node.child_by_field_name("destination")
        if target is None or _is_text(node):
            return
        operator = "".join(text_of(child) for child in node.children if not child.is_named)
        name = self._word(target)
        if not (operator.endswith("&") and re.fullmatch(r"\d*-?", name)):  # `2>&1` names no file
            yield Command(">" if ">" in operator else "<", (name,), text_of(node), self.directory, self.variables)

    def _simple_command(self, node: Node, outer: Sequence[Node]) -> Iterator[Command]:
        redirects = [*(child for child in node.named_children if child.type in REDIRECTS), *outer]
        variables = dict(self.variables)
        for child in node.named_children:
            if child.type == "variable_assignment":
                yield from self._subshell()._run(child)
                variables |= self._assignment(child)
            elif child.type not in REDIRECTS:
                yield from self._run(child)
        for redirect in redirects:
            yield from self._redirect(redirect)

        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        for redirect in redirects:  # the grammar takes the arguments that follow one for more of its targets
            parts += redirect.children_by_field_name("destination")[1:] + redirect.children_by_field_name("argument")
        words = [word for part in parts for word in self._words(part)]
        if words:
            yield from self._execute(_command(words, text_of(node), self.directory, variables), node, redirects, 0)

    def _execute(self, command: Command, node: Node, redirects: Sequence[Node], depth: int) -> Iterator[Command]:
        if depth > MAX_DEPTH:
            raise Unreadable
        yield command
        if command.program in ("cd", "pushd", "popd"):
            self._change_directory(command, is_tested=node.parent is not None and node.parent.type == "list")
            return
        self.has_run_a_program = True
        if command.program == "read":
            for name in parse_arguments(command.arguments, "-d -n -N -p -t -u").operands:
                self.variables[name] = self.piped[0] if self.piped else UNKNOWN
        elif command.program == "eval":
            yield from self.script(" ".join(command.arguments))
        elif command.program in SHELLS:
            yield from self._child_shell(command, self._input(redirects))
        for started in started_by(command.program, command.arguments, self.piped):
            directory = resolve(command.directory, started.directory)
            inner = _command(started.words, command.text, directory, {**command.variables, **started.variables})
            yield from self._execute(inner, node, redirects, depth + 1)
        if _is_piped(node):
            self.piped = names_printed_by(command.program, command.arguments) or self.piped

    def _child_shell(self, command: Command, stdin: str) -> Iterator[Command]:
        arguments = parse_arguments(command.arguments, "-o -O --rcfile", stop_at_operand=True)
        child = replace(self, variables=dict(command.variables), directory=command.directory)
        if arguments.has("-n"):  # which only checks the syntax
            return
        if arguments.has("-c"):
            child.variables |= {str(number): word for number, word in enumerate(arguments.operands[1:])}
            child.variables["@"] = arguments.operand(2) or UNKNOWN
            yield from child.script(arguments.operand(0))
        elif arguments.has("-s") or arguments.operands in ([], ["-"]):
            yield from child.script(stdin)

    def _change_directory(self, command: Command, is_tested: bool) -> None:
        name = parse_arguments(command.arguments).operand(0)
        if command.program == "popd":
            target = self.pushed[-1] if self.pushed else None
            self.pushed = self.pushed[:-1]
        else:
            name = {"": self._variable("HOME"), "-": self._variable("OLDPWD")}.get(name, name)
            target = resolve(self.directory, name)
            is_missing = target is not None and not os.path.isdir(target) and not self.has_run_a_program  # noqa: PTH112
            if is_missing and not is_tested:
                return  # it fails, and the script goes on where it was
        if command.program == "pushd":
            self.pushed += (self.directory,)
        self.variables["OLDPWD"] = self._variable("PWD")
        self.directory = target

    def _input(self, redirects: Sequence[Node]) -> str:
        """The text of a here-document or here-string."""
        for redirect in redirects:
            if redirect.type == "heredoc_redirect":
                return "".join(text_of(child) for child in redirect.named_children if child.type == "heredoc_body")
            if redirect.type == "herestring_redirect":
                return self._word(redirect.named_children[-1])
            if _is_text(redirect):
                return self._word(redirect.children_by_field_name("destination")[0])
        return ""

    def _assignment(self, node: Node) -> dict[str, str]:
        name = text_of(node.child_by_field_name("name"))
        value = node.child_by_field_name("value")
        word = self._word(value) if value else ""
        if any(child.type == "+=" for child in node.children):
            word = self._variable(name) + word
        return {name: word}

    def _variable(self, name: str) -> str:
        if name == "PWD":
            return str(self.directory or UNKNOWN)
        return self.variables.get(name, UNKNOWN)

    def _words(self, node: Node) -> list[str]:
        """The words that a node expands to. A variable outside quotes is split at spaces."""
        if node.type == "command_name":
            node = node.named_children[0]
        word = self._word(node)
        return word.split() if node.type in ("simple_expansion", "expansion") else [word]

    def _word(self, node: Node) -> str:
        text = text_of(node)
        match node.type:
            case "concatenation":
                return "".join(self._word(child) for child in node.children)
            case "string":
                return self._quoted(node)
            case "word" | "number" | "$" | "==" | "=~":
                word = re.sub(r"\\(.)", r"\1", text)
                if (text == "~" or text.startswith("~/")) and _begins_a_word(node):
                    return self._variable("HOME") + word[1:]
                return word
            case "raw_string" | "ansi_c_string":
                return text.removeprefix("$")[1:-1].replace(UNKNOWN_VARIABLE, UNKNOWN)
            case "simple_expansion" | "expansion":
                return self._expansion(text)
            case "command_substitution":
                return text[: len(text) - len(text.lstrip())] + self._output(node)
        return UNKNOWN

    def _quoted(self, node: Node) -> str:
        """The value of a string in double quotes. Its children leave out line breaks, so the source is read."""
        source = node.text or b""
        value = ""
        position = 1
        for child in node.named_children:
            if child.type != "string_content":
                value += _unescaped(source[position : child.start_byte - node.start_byte]) + self._word(child)
                position = child.end_byte - node.start_byte
        return value + _unescaped(source[position:-1])

    def _expansion(self, text: str) -> str:
        space, _, expression = text.partition("$")
        found = re.fullmatch(r"\{?(\w+|@)(?::?[-=]([\w/.-]*)|:?\?.*)?\}?", expression)
        if found is None:
            return space + UNKNOWN
        name, default = found.groups()
        if default and not self.variables.get(name) and name != "PWD":
            return space + default
        return space + self._variable(name)

    def _output(self, substitution: Node) -> str:
        """What a substitution prints, for the few commands that scripts use to name a directory."""
        commands = substitution.named_children
        if len(commands) != 1 or commands[0].type != "command":
            return UNKNOWN
        match [word for part in commands[0].named_children for word in self._words(part)]:
            case ["pwd", *_]:
                return self._variable("PWD")
            case ["mktemp", *rest]:
                return self._temporary_name(rest, substitution.start_byte)
            case ["dirname", name] if UNKNOWN not in name:
                return str(PurePosixPath(name).parent)
            case ["realpath", name] | ["readlink", "-f", name]:
                return str(resolve(self.directory, name) or UNKNOWN)
            case ["git", "rev-parse", *options]:
                return self._repository_path([each for each in options if not each.startswith("--path-format")])
        return UNKNOWN

    def _repository_path(self, options: list[str]) -> str:
        """The path that `git rev-parse` would print."""
        above = (self.directory, *self.directory.parents) if self.directory else ()
        root = next((each for each in above if os.path.lexists(each / ".git")), None)
        if root is None:
            return UNKNOWN
        if options == ["--show-toplevel"]:
            return str(root)
        if self.git_dir is None or not (root / ".git").is_file():
            return UNKNOWN
        match options:
            case ["--git-common-dir"]:
                return str(self.git_dir)
            case ["--git-path", name] if name.startswith(("config", "hooks", "info", "refs")):
                return str(self.git_dir / name)
        return UNKNOWN

    def _temporary_name(self, words: list[str], number: int) -> str:
        """A name like the one that `mktemp` would print. The number tells one call's from another's."""
        arguments = parse_arguments(words, "-p --suffix")
        name = f"{arguments.operand(0) or 'tmp.XXXXXXXXXX'}{number}"
        if parents := arguments.values("-p --tmpdir"):
            return f"{parents[0]}/{name}"
        if arguments.operands and not arguments.has("-t --tmpdir"):
            return name
        return f"{self.variables.get('TMPDIR') or '/tmp'}/{name}"


def _command(words: Sequence[str], text: str, directory: Path | None, variables: Mapping[str, str]) -> Command:
    program = re.sub(r"(?<=\w)@.*", "", PurePosixPath(words[0]).name)  # npx takes `vercel@latest`
    return Command(program, tuple(words[1:]), text, directory, variables)


def _begins_a_word(node: Node) -> bool:
    return node.parent is None or node.parent.type != "concatenation" or node.prev_sibling is None


def _is_text(redirect: Node) -> bool:
    return text_of(redirect.child_by_field_name("descriptor")) == TEXT_DESCRIPTOR


def _is_piped(command: Node) -> bool:
    """Whether a command's output goes to another."""
    node = command
    while node.parent and node.parent.type in ("redirected_statement", "list"):
        if node.parent.type == "list" and node.next_sibling:
            return False
        node = node.parent
    return node.next_sibling is not None and node.next_sibling.type in ("|", "|&")


def _unescaped(quoted: bytes) -> str:
    return re.sub(r'\\([\\"$`])', r"\1", quoted.decode(errors="replace"))

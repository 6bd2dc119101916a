"""Finds the simple commands in a shell script, and the directory and variables that each would run with.

Nothing is run. Every branch is taken, and quoted text and here-documents are only text.

A `cd` may fail, or be in a branch that is not taken, so a command has a list of the directories that it may run in.
Each is a real path, or `UNKNOWN` or `UNSET`. These two placeholders can also be any part of a word: `UNKNOWN` stands
for a value that only running the script would tell, and `UNSET` for a variable that is set nowhere.
"""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from tree_sitter import Node

from sequantd.agents.guard.shell.arguments import parse_arguments
from sequantd.agents.guard.shell.grammar import (
    INLINED_TEXT_DESCRIPTOR,
    UNKNOWN_VARIABLE,
    parse,
    substitutions_in,
    text_of,
)
from sequantd.agents.guard.shell.grammar import UnreadableScriptError as UnreadableScriptError
from sequantd.agents.guard.shell.wrappers import UNKNOWN as UNKNOWN
from sequantd.agents.guard.shell.wrappers import directories_made_by, names_printed_by, wrapped_commands

# These limit the work that one script can cause.
MAX_DEPTH = 8  # of scripts within scripts, and of wrappers around wrappers
MAX_LOOP_PASSES = 64  # of all the loops around a command, multiplied
MAX_DIRECTORIES = 64
# `UNSET` stands for a variable that neither the environment nor the script sets. It is most likely empty, but a
# profile, a wrapper or a sourced file may set it. Its mark stays in a path that `resolve` makes of it.
UNSET_MARK = "\1"
UNSET = UNKNOWN + UNSET_MARK
UNSET_VARIABLE = "${_unset}"  # how `UNSET` is written into a script that is parsed again, as for `eval`
NOT_EMPTY = f"{UNKNOWN}_"  # the value of `${NAME:?}`
# Variables that have a value although neither the environment nor the script sets them.
SET_BY_BASH = re.compile(r"\d+|@|_|_unknown|BASH\w*|E?UID|PPID|S?RANDOM|SECONDS|EPOCH\w+|HOSTNAME|REPLY|OPTARG")
# These are taken to succeed, so that `rm -rf a && mkdir a && cd a` leaves the shell in one place.
ASSUMED_TO_SUCCEED = {"rm", "echo", "printf", "touch", "true", ":", "set"}
SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
# These name the shell's own streams. Following the links would find the daemon's.
STREAMS = re.compile(r"/dev/(std(in|out|err)|fd/\d+)|/proc/self/fd/\d+")
VERSION_SUFFIX = re.compile(r"(?<=\w)@.*")  # npx takes `vercel@latest`
# These two match what follows the `$` of an expansion.
TRIMMED_VARIABLE = re.compile(r"\{(?P<name>\w+)[%#]")  # `${NAME%/}` or `${NAME#./}`
VARIABLE = re.compile(
    r"\{?(?P<name>\w+|@)"
    r"(?::?[-=](?P<default>[\w/.-]*)"  # `${NAME:-default}`
    r"|(?P<required>:?\?).*)?"  # `${NAME:?message}`
    r"\}?"
)


Directories = tuple[str, ...]  # the likeliest first
Branches = Mapping[object, int]  # for each `if` or `case` around a command, the number of the branch that it is in


@dataclass(frozen=True)
class Command:
    """A program and its arguments, or with the program `<` or `>`, a redirection."""

    program: str
    arguments: tuple[str, ...]
    text: str
    directories: Directories
    variables: Mapping[str, str]
    branches: Branches

    @property
    def directory(self) -> Path | None:
        """The likeliest directory, or None if only running the script would tell."""
        return resolve(None, self.directories[0])

    def excludes(self, other: "Command") -> bool:
        """Whether the two are in different branches of one `if` or `case`, so that only one of them runs."""
        return any(other.branches.get(choice, number) != number for choice, number in self.branches.items())


def commands_in(
    script: str, variables: Mapping[str, str], directory: Path | None = None, git_dir: Path | None = None
) -> Iterator[Command]:
    """Yields the script's commands in order, with those that they would run in turn. Raises `UnreadableScriptError`.

    `git_dir` is what `git rev-parse --git-common-dir` prints in a linked worktree, if that is known.
    """
    shell = Shell(variables=dict(variables), directories=(str(directory or UNKNOWN),), git_dir=git_dir)
    try:
        yield from shell.script(script)
    except RecursionError as error:
        raise UnreadableScriptError from error


def resolve(directory: Path | None, name: str) -> Path | None:
    """The real path of a name, or None if its beginning is unknown. A later unknown part counts as some file."""
    if name.startswith(UNKNOWN) or (directory is None and not name.startswith("/")):
        return None
    if STREAMS.fullmatch(name):
        return Path(name)
    return Path(os.path.realpath(Path(directory or "/", name.replace(UNKNOWN, "_"))))


def directory_after_cd(directory: str, name: str) -> str:
    """The directory that `cd NAME` leads to from another."""
    path = resolve(resolve(None, directory), name)
    if path is not None:
        return str(path)
    if UNSET_MARK in name or (UNSET_MARK in directory and not name.startswith(UNKNOWN)):
        return UNSET
    return UNKNOWN


@dataclass
class Shell:
    """Follows a script without running it, and tracks what can be known of the shell's state.

    Each method that takes a node of the syntax tree yields the commands in it, and updates the state as they would.
    """

    variables: dict[str, str]
    directories: Directories  # where it may be if the last statement succeeded; none after `exit`
    git_dir: Path | None
    after_failure: Directories = ()  # where it may be if the last statement failed
    after_break: Directories = ()  # where it may be after a `break` or `continue` in this loop
    previous: Directories = (UNKNOWN,)  # where `cd -` leads
    pushed: tuple[Directories, ...] = ()
    made: set[str] = field(default_factory=set)  # the directories that the script makes, subshells included
    branches: Branches = field(default_factory=dict)
    piped: list[str] = field(default_factory=list)  # file names that an earlier part of the pipeline prints
    depth: int = 0  # how many scripts are around this one
    passes: int = 1  # how often the loops around this statement are followed

    @property
    def directory(self) -> Path | None:
        return resolve(None, self._variable("PWD"))

    def script(self, script: str) -> Iterator[Command]:
        """Parses a script and follows it in this shell."""
        if self.depth > MAX_DEPTH:
            raise UnreadableScriptError
        try:
            root = parse(script.replace(UNSET, UNSET_VARIABLE).replace(UNKNOWN, UNKNOWN_VARIABLE))
        except UnreadableScriptError:
            if UNKNOWN in script and self.depth:
                return  # text for `eval` or `sh -c`, which the missing parts may well make valid
            raise
        self.depth += 1
        yield from self._run(root)
        self.depth -= 1

    def _subshell(self) -> "Shell":
        return replace(self, variables=dict(self.variables))

    def _possible_directories(self) -> Directories:
        """Where the shell may be, however the last statement ended."""
        return _union(self.directories, self.after_failure)

    def _continue_from(self, directories: Directories) -> None:
        """Starts the next statement in one of these directories."""
        self.directories = directories
        self.after_failure = ()

    def _run(self, node: Node, redirects: Sequence[Node] = ()) -> Iterator[Command]:
        """Follows any node. `redirects` are those of an outer node that apply to this one."""
        if node.type == "redirected_statement":
            yield from self._redirected(node, redirects)
        elif node.type in ("list", "pipeline", "negated_command"):
            yield from self._list(node, redirects)
        elif node.type == "command":
            yield from self._simple_command(node, redirects)
        else:
            for redirect in redirects:
                yield from self._redirect(redirect)
            yield from self._compound(node)

    def _list(self, node: Node, redirects: Sequence[Node]) -> Iterator[Command]:
        """Follows statements that are joined by `&&`, `||` or `|`, or the one after a `!`."""
        statements = [child for child in node.named_children if child.type != "comment"]
        for statement in statements:
            # The grammar gives the last command's redirections to the whole list.
            own_redirects: Sequence[Node] = ()
            if statement == statements[-1]:
                own_redirects = redirects
            if statement == statements[0]:
                yield from self._run(statement, own_redirects)
            else:
                yield from self._joined(node, statement, own_redirects)
        if node.type == "negated_command":  # success and failure change places
            succeeded = self.directories
            self.directories = self.after_failure or succeeded
            self.after_failure = succeeded
        self.piped = []

    def _joined(self, parent: Node, node: Node, redirects: Sequence[Node] = ()) -> Iterator[Command]:
        """Follows the statement after `&&`, `||` or `|`.

        A pipe counts as `&&`, since the grammar reads `cd a && b 2>&1 | c` as a pipe from all that is before it.
        """
        succeeded = self.directories
        failed = self.after_failure
        if not any(child.type == "||" for child in parent.children):
            self._continue_from(succeeded)
            yield from self._run(node, redirects)
            self.after_failure = _union(self.after_failure, failed)
            if not self._possible_directories():  # as in `rm a && exit`, which the script expects to get past
                self.after_failure = succeeded
        elif failed:
            self._continue_from(failed)
            yield from self._run(node, redirects)
            self.directories = _union(succeeded, self.directories)
        else:  # it is not expected to run, but its commands still count
            yield from self._subshell()._run(node, redirects)

    def _sequence(self, nodes: Sequence[Node]) -> Iterator[Command]:
        """Follows statements that each run however the one before ended."""
        for node in nodes:
            if not node.is_named:
                continue
            self._continue_from(self._possible_directories())
            is_in_background = node.next_sibling is not None and node.next_sibling.type == "&"
            if is_in_background:
                yield from self._subshell()._run(node)
            else:
                yield from self._run(node)

    def _compound(self, node: Node) -> Iterator[Command]:
        """Follows a node that is neither a simple command nor a list."""
        match node.type:
            case kind if kind in REDIRECTS:
                yield from self._redirect(node)
            case "for_statement":
                yield from self._loop(node)
            case "if_statement" | "case_statement":
                yield from self._conditional(node)
            case "subshell" | "command_substitution" | "process_substitution" | "function_definition":
                yield from self._subshell()._sequence(node.children)
            case _:
                yield from self._sequence(node.children)
        self._apply_effect(node)

    def _apply_effect(self, node: Node) -> None:
        """Changes the state as the node itself does, once its children have been followed."""
        match node.type:
            case "subshell" | "test_command":  # these may fail, and leave the shell where it is
                self.after_failure = self.directories
            case "do_group":  # the body of a loop
                self._continue_from(_union(self._possible_directories(), self.after_break))
                self.after_break = ()
            case "variable_assignment":
                self.variables |= self._assignment(node)
            case "unset_command":
                for name in node.named_children:
                    self.variables.pop(text_of(name), None)

    def _conditional(self, node: Node) -> Iterator[Command]:
        """Follows each branch of an `if` or `case`. Afterwards the shell may be wherever any of them ends."""
        start = self.directories
        outer_branches = self.branches
        choice = object()  # tells this `if` or `case` from every other
        untaken = start  # where the shell is if no branch so far was taken
        ends: Directories = ()
        for number, (condition, body) in enumerate(_branches_of(node)):
            is_expected = bool(untaken)  # a branch that is not expected to run still has its commands listed
            self._continue_from(untaken or start)
            if condition:
                yield from self._sequence(condition)
                has_moved = self._possible_directories() != untaken  # a condition without a `cd` may always fail
                if is_expected and has_moved:
                    untaken = self.after_failure
                self._continue_from(self.directories)
            elif node.type == "if_statement":  # this is its `else`
                untaken = ()
            self.branches = {**outer_branches, choice: number}
            yield from self._sequence(body)
            self.branches = outer_branches
            if is_expected:
                ends = _union(ends, self._possible_directories())
        self._continue_from(_union(ends, untaken))

    def _loop(self, node: Node) -> Iterator[Command]:
        """Follows the body of a `for` once for each value, up to a limit."""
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
        """Follows a statement with redirections after it."""
        redirects = [child for child in node.named_children if child.type in REDIRECTS]
        following: list[tuple[Node, Node]] = []
        # The grammar puts all that follows a here-document's operator inside it.
        for heredoc in [each for each in redirects if each.type == "heredoc_redirect"]:
            redirects += heredoc.children_by_field_name("redirect")
            following += [(heredoc, child) for child in heredoc.children_by_field_name("right")]
            following += [(heredoc, child) for child in heredoc.named_children if child.type == "pipeline"]
        body = node.child_by_field_name("body")
        if body is not None:
            yield from self._run(body, [*redirects, *outer])
        else:
            yield from self._sequence([*redirects, *outer])
        for heredoc, statement in following:
            yield from self._joined(heredoc, statement)

    def _redirect(self, node: Node) -> Iterator[Command]:
        """Follows the substitutions in a redirection, and yields it as a command if it names a file."""
        if node.type == "heredoc_redirect":
            delimiter = next(text_of(child) for child in node.children if child.type == "heredoc_start")
            if not re.search(r"""['"\\]""", delimiter):  # quoting it turns substitutions off
                for substitution in substitutions_in(self._input([node])):
                    yield from self.script(f": {substitution}")
            return
        for child in node.named_children:
            yield from self._run(child)
        target = node.child_by_field_name("destination")
        if target is None or _is_inlined_text(node):
            return
        operator = "".join(text_of(child) for child in node.children if not child.is_named)
        name = self._word(target)
        if operator.endswith("&") and re.fullmatch(r"\d*-?", name):  # `2>&1` names no file
            return
        if ">" in operator:
            yield self._command([">", name], text_of(node), self.variables)
        else:
            yield self._command(["<", name], text_of(node), self.variables)

    def _command(self, words: Sequence[str], text: str, variables: Mapping[str, str]) -> Command:
        return Command(
            program=VERSION_SUFFIX.sub("", PurePosixPath(words[0]).name),
            arguments=tuple(words[1:]),
            text=text,
            directories=self.directories or (UNKNOWN,),
            variables=variables,
            branches=self.branches,
        )

    def _simple_command(self, node: Node, outer: Sequence[Node]) -> Iterator[Command]:
        """Follows a command's assignments, substitutions and redirections, and then the command itself."""
        redirects = [child for child in node.named_children if child.type in REDIRECTS]
        redirects += outer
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
            command = self._command(words, text_of(node), variables)
            yield from self._execute(command, node, redirects, depth=0)

    def _execute(self, command: Command, node: Node, redirects: Sequence[Node], depth: int) -> Iterator[Command]:
        """Yields a command and those that it runs in turn, and applies its effect on the shell."""
        if depth > MAX_DEPTH:
            raise UnreadableScriptError
        yield command
        if command.program in ("cd", "pushd", "popd"):
            if not _is_piped(node):  # in a pipeline it moves only a subshell
                self._change_directory(command)
            return
        if command.program in ("exit", "return", "break", "continue"):
            if command.program in ("break", "continue"):
                self.after_break = _union(self.after_break, self.directories)
            self._continue_from(())
            return
        made = directories_made_by(command.program, command.arguments)
        self.made.update(directory_after_cd(directory, name) for directory in command.directories for name in made)
        if command.program == "read":
            for name in parse_arguments(command.arguments, "-d -n -N -p -t -u").operands:
                self.variables[name] = next(iter(self.piped), UNKNOWN)
        elif command.program == "eval":
            yield from self.script(" ".join(command.arguments))
        elif command.program in SHELLS:
            yield from self._child_shell(command, self._input(redirects))
        for wrapped in wrapped_commands(command.program, command.arguments, self.piped):
            directories = _union(
                [directory_after_cd(directory, wrapped.directory) for directory in command.directories]
            )
            inner = self._command(wrapped.words, command.text, {**command.variables, **wrapped.variables})
            yield from self._execute(replace(inner, directories=directories), node, redirects, depth + 1)
        if not made and command.program not in ASSUMED_TO_SUCCEED:
            self.after_failure = self._possible_directories()
        if _is_piped(node):
            self.piped = names_printed_by(command.program, command.arguments) or self.piped

    def _child_shell(self, command: Command, stdin: str) -> Iterator[Command]:
        """Follows the script that `sh` or the like gets with `-c` or on its input. A script in a file is not read."""
        arguments = parse_arguments(command.arguments, "-o -O --rcfile", stop_at_operand=True)
        child = replace(self, variables=dict(command.variables), directories=command.directories)
        if arguments.has("-n"):  # which only checks the syntax
            return
        if arguments.has("-c"):
            child.variables |= {str(number): word for number, word in enumerate(arguments.operands[1:])}
            child.variables["@"] = arguments.operand(2) or UNKNOWN
            yield from child.script(arguments.operand(0))
        elif arguments.has("-s") or arguments.operands in ([], ["-"]):
            yield from child.script(stdin)

    def _change_directory(self, command: Command) -> None:
        start = self.directories
        name = parse_arguments(command.arguments).operand(0) or self._variable("HOME")
        if command.program == "popd":
            self.directories = next(reversed(self.pushed), (UNKNOWN,))
            self.pushed = self.pushed[:-1]
        elif name == "-":
            self.directories = self.previous
        else:
            self.directories = _union([directory_after_cd(directory, name) for directory in start])
            if UNKNOWN not in name:
                self.after_failure = tuple(each for each in start if not self._exists(directory_after_cd(each, name)))
        if command.program == "pushd":
            self.pushed = (*self.pushed, start)
        self.previous = start or self.previous

    def _exists(self, directory: str) -> bool:
        """Whether a directory is there, or will be by now. One that is not known is taken to be."""
        if UNKNOWN in directory or any(Path(each).is_relative_to(directory) for each in self.made):
            return True
        return any(map(os.path.isdir, [directory, *glob.glob(directory)]))  # noqa: PTH207

    def _input(self, redirects: Sequence[Node]) -> str:
        """The text of a here-document or here-string."""
        for redirect in redirects:
            if redirect.type == "heredoc_redirect":
                return "".join(text_of(child) for child in redirect.named_children if child.type == "heredoc_body")
            if redirect.type == "herestring_redirect":
                return self._word(redirect.named_children[-1])
            if _is_inlined_text(redirect):
                return self._word(redirect.children_by_field_name("destination")[0])
        return ""

    def _assignment(self, node: Node) -> dict[str, str]:
        name = text_of(node.child_by_field_name("name"))
        value = node.child_by_field_name("value")
        word = ""
        if value is not None:
            word = self._word(value)
        if any(child.type == "+=" for child in node.children):
            word = self._variable(name) + word
        return {name: word}

    def _variable(self, name: str) -> str:
        if name == "PWD":
            return next(iter(self.directories), UNKNOWN)
        if name == "OLDPWD":
            return self.previous[0]
        if name in self.variables:
            return self.variables[name]
        if SET_BY_BASH.fullmatch(name):
            return UNKNOWN
        return UNSET

    def _words(self, node: Node) -> list[str]:
        """The words that a node expands to. A variable outside quotes is split at spaces."""
        if node.type == "command_name":
            node = node.named_children[0]
        word = self._word(node)
        if node.type in ("simple_expansion", "expansion"):
            return word.split()
        return [word]

    def _word(self, node: Node) -> str:
        """The value of a word, with quotes removed and variables expanded."""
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
                unquoted = text.removeprefix("$")[1:-1]
                return unquoted.replace(UNKNOWN_VARIABLE, UNKNOWN).replace(UNSET_VARIABLE, UNSET)
            case "simple_expansion" | "expansion":
                # Within double quotes, the grammar counts the space before a `$` as part of the node.
                space, _, expression = text.partition("$")
                return space + self._expansion(expression)
            case "command_substitution":
                space = text.removesuffix(text.lstrip())
                return space + self._output(node)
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

    def _expansion(self, expression: str) -> str:
        """The value of `$NAME` or `${…}`, given what follows the `$`."""
        trimmed = TRIMMED_VARIABLE.match(expression)
        if trimmed and self._variable(trimmed["name"]) == UNSET:
            return UNSET
        found = VARIABLE.fullmatch(expression)
        if found is None:
            return UNKNOWN
        name = found["name"]
        if found["required"] and self._variable(name) in ("", UNKNOWN, UNSET):
            self.variables[name] = NOT_EMPTY  # or else bash stops here
        if found["default"] and not self.variables.get(name) and name != "PWD":
            return found["default"]
        return self._variable(name)

    def _output(self, substitution: Node) -> str:
        """What a substitution prints, for the few commands that scripts use to name a directory."""
        commands = substitution.named_children
        if len(commands) == 1 and commands[0].type == "redirected_statement":  # as in `mktemp -d 2>/dev/null`
            commands = commands[0].children_by_field_name("body")
        if len(commands) != 1 or commands[0].type != "command":
            return UNKNOWN
        match [word for part in commands[0].named_children for word in self._words(part)]:
            case ["pwd", *_]:
                return self._variable("PWD")
            case ["mktemp", *rest]:
                name = self._temporary_name(rest, substitution.start_byte)
                self.made.add(directory_after_cd(self._variable("PWD"), name))
                return name
            case ["dirname", name] if UNKNOWN not in name:
                return str(PurePosixPath(name).parent)
            case ["realpath", name] | ["readlink", "-f", name]:
                return str(resolve(self.directory, name) or UNKNOWN)
            case ["git", "rev-parse", *options]:
                return self._repository_path([each for each in options if not each.startswith("--path-format")])
        return UNKNOWN

    def _repository_path(self, options: list[str]) -> str:
        """The path that `git rev-parse` would print."""
        if self.directory is None:
            return UNKNOWN
        above = (self.directory, *self.directory.parents)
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
        parents = arguments.values("-p --tmpdir")
        if parents:
            return f"{parents[0]}/{name}"
        if arguments.operands and not arguments.has("-t --tmpdir"):
            return name
        return f"{self.variables.get('TMPDIR') or '/tmp'}/{name}"


def _union(*groups: Sequence[str]) -> Directories:
    """The directories of all groups, in order and each once. Raises `UnreadableScriptError` if they are too many."""
    directories = tuple(dict.fromkeys(directory for group in groups for directory in group))
    if len(directories) > MAX_DIRECTORIES:
        raise UnreadableScriptError
    return directories


def _branches_of(node: Node) -> Iterator[tuple[list[Node], list[Node]]]:
    """The condition and the body of each branch of an `if` or `case`. The word that `case` tests comes as a body."""
    clauses = [child for child in node.children if child.type in ("elif_clause", "else_clause", "case_item")]
    for clause in (node, *clauses):
        parts = [child for child in clause.children if child not in clauses and child.type != "comment"]
        then = next((at for at, part in enumerate(parts) if part.type == "then"), 0)
        yield parts[:then], parts[then:]


def _begins_a_word(node: Node) -> bool:
    return node.parent is None or node.parent.type != "concatenation" or node.prev_sibling is None


def _is_inlined_text(redirect: Node) -> bool:
    """Whether a redirection is a here-document or here-string that `grammar` has rewritten."""
    return text_of(redirect.child_by_field_name("descriptor")) == INLINED_TEXT_DESCRIPTOR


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

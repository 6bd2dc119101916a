"""The simple commands in a shell script, by bash's real grammar. Quoted text and here-documents are only text."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePosixPath

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

BASH = Language(tree_sitter_bash.language())
UNKNOWN = "\0"  # stands for what only running the script would tell
MAX_DEPTH = 8
SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
# Programs that run their arguments, each with its options that take a value.
RUNNERS = {
    **dict.fromkeys(("builtin", "nohup", "setsid", "time", "chronic", "bunx", "pnpx", "corepack"), ""),
    "env": "-u -C",
    "command": "",
    "exec": "-a",
    "nice": "-n",
    "ionice": "-c -n",
    "stdbuf": "-i -o -e",
    "timeout": "-s -k",
    "xargs": "-I -n -P -d -L -a -s",
    "watch": "-n",
    "npx": "-p --package",
    "uvx": "--from --with",
    **dict.fromkeys(("uv run", "poetry run", "pipenv run", "bundle exec", "pnpm exec", "pnpm dlx"), "--with --extra"),
    **dict.fromkeys(("npm exec", "yarn dlx", "yarn exec", "mise exec", "python -m", "python3 -m"), ""),
}
HEREDOC = re.compile(r"""(?<!<)<<-?[ \t]*(['"\\]?)([A-Za-z_]\w*)['"]?""")
BEFORE_THE_PROGRAM = re.compile(r"-.*|\w+=.*|[\d.]+[smhd]?", re.S)


class Unreadable(Exception):
    """It is not valid shell, or is nested too deeply to follow."""


@dataclass(frozen=True)
class Command:
    """A program and its arguments, or with the program `<` or `>`, a redirection."""

    program: str
    arguments: tuple[str, ...]
    text: str


def commands_in(script: str, variables: Mapping[str, str], depth: int = 0) -> Iterator[Command]:
    """In the order that they are written, with those that they would run in turn."""
    root = Parser(BASH).parse(script.encode(errors="replace")).root_node
    if depth > MAX_DEPTH or (root.has_error and (parts := _simplified(script)) == [script]):
        raise Unreadable
    for part in parts if root.has_error else ():
        yield from commands_in(part, variables, depth + 1)
    known = dict(variables)
    stack: list[Node | None] = [] if root.has_error else [root]
    while stack:
        if (node := stack.pop()) is None:
            yield Command("popd", (), "")
            continue
        if node.type in ("subshell", "command_substitution"):  # whose `cd` ends with it
            yield Command("pushd", (".",), "")
            stack.append(None)
        stack += reversed(node.named_children)
        if node.type == "variable_assignment":
            name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
            known[_text(name)] = _word(value, known) if value else ""
        elif node.type == "file_redirect" and (target := node.child_by_field_name("destination")):
            operator = "".join(_text(child) for child in node.children if not child.is_named)
            if target.type != "number":
                yield Command(">" if ">" in operator else "<", (_word(target, known),), _text(node))
        elif node.type == "command":
            words = [_word(each, known) for each in _parts(node)]
            yield from _unwrapped(words, _text(node), _input(node, known), known, depth)


def _simplified(script: str) -> list[str]:
    """The grammar fails on much that may follow a here-document's operator, so each is taken out and read apart."""
    lines, kept, apart = iter(script.split("\n")), [], []
    for line in lines:
        kept.append(HEREDOC.sub(" ", line).replace("<>", ">"))
        for quoted, name in HEREDOC.findall(line):
            body = "\n".join(takewhile(lambda each, end=name: each.strip() != end, lines))  # type: ignore[misc]
            apart += [body] if SHELLS & set(line.split()) else [] if quoted else [f"cat <<{name}\n{body}\n{name}"]
    return ["\n".join(kept), *apart]


def _parts(command: Node) -> list[Node]:
    """The grammar takes the arguments that follow a redirection for more of its targets."""
    parts = [*command.children_by_field_name("name"), *command.children_by_field_name("argument")]
    outer = command.parent if command.parent and command.parent.type == "redirected_statement" else None
    for redirect in outer.children_by_field_name("redirect") if outer else ():
        parts += redirect.children_by_field_name("destination")[1:]
    return parts


def _unwrapped(words: list[str], text: str, stdin: str, known: Mapping[str, str], depth: int) -> Iterator[Command]:
    while words:
        program, *rest = words
        program = re.sub(r"(?<=\w)@.*", "", PurePosixPath(program).name)
        yield Command(program, tuple(rest), text)
        if program in SHELLS or program == "eval":
            yield from commands_in(_script(program, rest, stdin).replace(UNKNOWN, "$_unknown"), known, depth + 1)
        if program == "find":
            starts = (at + 1 for at, word in enumerate(rest) if word in ("-exec", "-execdir"))
            words = rest[next(starts, len(rest)) :]
        elif (runner := f"{program} {rest[0] if rest else ''}") in RUNNERS:
            words = _after_options(rest[1:], RUNNERS[runner].split())
        elif program in RUNNERS and not (program == "command" and {"-v", "-V"} & set(rest[:1])):
            words = _after_options(rest, RUNNERS[program].split())
        else:
            return
        if (depth := depth + 1) > MAX_DEPTH:
            raise Unreadable


def _script(program: str, arguments: list[str], stdin: str) -> str:
    if program == "eval":
        return " ".join(arguments)
    given = (arguments[at + 1] for at, word in enumerate(arguments[:-1]) if re.fullmatch(r"-[a-z]*c[a-z]*", word))
    return next(given, "" if any(word[:1] != "-" for word in arguments) and "-s" not in arguments else stdin)


def _after_options(words: list[str], with_value: list[str]) -> list[str]:
    at = 0
    while at < len(words) and BEFORE_THE_PROGRAM.fullmatch(words[at]):
        at += 2 if words[at] in with_value else 1
    return words[at:]


def _input(command: Node, known: Mapping[str, str]) -> str:
    outer = command.parent if command.parent and command.parent.type == "redirected_statement" else command
    for redirect in (*outer.named_children, *command.named_children):
        if redirect.type == "herestring_redirect":
            return _word(redirect.named_children[-1], known)
        if redirect.type == "heredoc_redirect":
            return "".join(_text(child) for child in redirect.named_children if child.type == "heredoc_body")
    return ""


def _word(node: Node, known: Mapping[str, str]) -> str:
    text = _text(node)
    match node.type:
        case "command_name" | "concatenation" | "string":
            return "".join(_word(child, known) for child in node.named_children)
        case "word" | "number":
            text = re.sub(r"\\(.)", r"\1", text)
            return known.get("HOME", UNKNOWN) + text[1:] if text == "~" or text.startswith("~/") else text
        case "string_content":
            return re.sub(r'\\([\\"$`])', r"\1", text)
        case "raw_string" | "ansi_c_string":
            return text.removeprefix("$")[1:-1]
        case "simple_expansion" | "expansion":
            space, _, name = text.partition("$")
            return space + known.get(name.strip("{}"), UNKNOWN)
    return UNKNOWN


def _text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""

"""Parses bash with tree-sitter, whose grammar fails on some valid scripts.

Such a script is simplified, one kind of construct at a time, until it parses. A simpler script need not compute the
same values. It only has to run the same programs on the same files.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

BASH = Language(tree_sitter_bash.language())
UNKNOWN_VARIABLE = "${_unknown}"  # written into a script in place of a value that cannot be known
# A simplified script gives here-documents and here-strings as `99< TEXT`, which parses wherever a redirection can be.
INLINED_TEXT_DESCRIPTOR = "99"
HEREDOC = re.compile(
    r"(?<!<)<<(?P<strip_tabs>-?)[ \t]*"
    r"""(?P<delimiter>'[^'\n]+'|"[^"\n]+"|\\?[\w.!@%+-]+)"""
)
# The start of `$(…)` but not of `$((…))`, or a whole pair of backquotes.
SUBSTITUTION_START = re.compile(r"(?<!\\)\$\((?!\()|(?<!\\)`[^`]*`")
# One group that matches what can come before a command: the start of a line, an operator or a keyword.
COMMAND_START = r"((?:^|[;&|({!]|\b(?:if|elif|then|else|while|until|do)\s)[ \t]*)"
BRACKETS = {"(": ")", "{": "}", "[": "]"}
BRACKET_OR_QUOTED = re.compile(r"""[][(){}]|\\.|"[^"\n]*"|'[^'\n]*'""")
# Syntax that the grammar fails on, each with its replacement. They are applied in this order.
SYNTAX_REWRITES = (
    (r"<<<", f" {INLINED_TEXT_DESCRIPTOR}< "),  # a here-string
    (r"<>", ">"),  # opening a file to read and write
    (r"\{\w+\}(?=[<>])", ""),  # a descriptor in a variable
    (r"``|\$\(\s*\)", ""),  # an empty substitution
    (r"(?<!\\)`([^`]*)`", r"$( \1 )"),  # backquotes
    (r"(?<![\\$])\$(?=[\s|/;)\\]|$)", r"\\$"),  # a dollar sign that starts nothing
    (r"(?<!\\)\\\n", ""),  # a continued line
    (r"\\\Z", ""),  # a backslash that ends the script
    (r";;?&", ";;"),  # falling through in a `case`
    (r"(\bfor\s+\w+)\s+(?:in\s*;\s*)?do\b", r"\1; do"),  # a `for` without values
    # A `for` with its body in braces: `for f in a b; { ls; }` becomes `for f in a b; do { ls; }; done`.
    (r"(\bfor\s+\w+\s+in\b[^;\n]*[;\n]\s*)(\{\s[^{}]*\})", r"\1 do \2; done"),
    (r"\b(fi|done|esac)[ \t]+(?=(?:fi|done|esac|then|do)\b|\})", r"\1; "),  # two keywords without a `;`
    # Assignments and a redirection, with no program: `a=1 b=2 >out` becomes `a=1 b=2 : >out`.
    (COMMAND_START + r"((?:\w+=[^\s;&|()]*[ \t]+)+)(?=\d*[<>])", r"\1\2: "),
    (r"(?<=\s)(==|=~)(?=\s|$)", r"'\1'"),  # a test's operator as an argument
)


class UnreadableScriptError(Exception):
    """The script is not valid bash, or is too deeply nested or branched to follow."""


def parse(script: str) -> Node:
    """Returns the syntax tree of the script, or of a simpler one that runs the same commands.

    Raises `UnreadableScriptError` if there is none.
    """
    for candidate in _ever_simpler(script):
        root = _try_to_parse(candidate)
        if root is not None:
            return root
    raise UnreadableScriptError


def _ever_simpler(script: str) -> Iterator[str]:
    """Yields the script as it is, and then again after each further simplification."""
    yield script
    for simplify in (
        _inline_heredocs,
        _drop_arithmetic,
        _drop_parameter_operators,
        _drop_tests,
        _drop_extended_globs,
        _rewrite_rare_syntax,
    ):
        script = simplify(script)
        yield script


def _try_to_parse(script: str) -> Node | None:
    """The syntax tree, or None if the grammar fails or makes one of its known silent mistakes."""
    source = script.encode(errors="replace")
    root = Parser(BASH).parse(source).root_node
    missed_ends = _missed_line_ends(root, source)
    if missed_ends:
        for end in sorted(missed_ends, reverse=True):
            source = source[:end] + b" ;" + source[end:]
        root = Parser(BASH).parse(source).root_node
    if root.has_error or _missed_line_ends(root, source) or _misreads_a_heredoc(root, source):
        return None
    return root


def text_of(node: Node | None) -> str:
    """The source text of a node, or an empty string for none."""
    if node is None or node.text is None:
        return ""
    return node.text.decode(errors="replace")


def substitutions_in(text: str) -> Iterator[str]:
    """Yields each outermost command substitution in text where quotes mean nothing, such as a here-document."""
    position = 0
    while True:
        found = SUBSTITUTION_START.search(text, position)
        if found is None:
            return
        position = found.end()
        if found[0].startswith("`"):
            yield f"$({found[0][1:-1]} )"
            continue
        end = _after_closing_bracket(text, found.end() - 1)
        if end is not None:
            position = end
            yield text[found.start() : end]


def _descendants(root: Node) -> Iterator[Node]:
    nodes = [root]
    while nodes:
        node = nodes.pop()
        nodes += node.named_children
        yield node


def _missed_line_ends(root: Node, source: bytes) -> set[int]:
    """Where the grammar has taken the next line for more arguments, as it does after some long pipelines."""
    ends = set()
    for node in _descendants(root):
        if node.type not in ("command", "concatenation", "file_redirect", "redirected_statement"):
            continue
        for before, after in pairwise(child for child in node.children if child.type != "comment"):
            between = source[before.end_byte : after.start_byte + 1]  # a word can begin with the line break
            if re.search(rb"(?<!\\)\n", between):
                ends.add(before.end_byte)
    return ends


def _misreads_a_heredoc(root: Node, source: bytes) -> bool:
    """Whether the grammar ended a here-document at a line that only begins like its delimiter, as `EOFError` does."""
    for node in _descendants(root):
        if node.type == "heredoc_end":
            before = source[: node.start_byte].rpartition(b"\n")[2]
            after = source[node.end_byte : node.end_byte + 1]
            if before.strip(b"\t") or after not in (b"", b"\n", b")"):
                return True
    return False


def _inline_heredocs(script: str) -> str:
    """Puts the text of each here-document in the place of its operator."""
    lines = script.split("\n")

    def inline(operator: re.Match[str]) -> str:
        """Returns the operator's replacement, and consumes the body and its delimiter from `lines`."""
        delimiter = operator["delimiter"].strip("'\"\\")
        end = _delimiter_line(lines, delimiter, strip_tabs=bool(operator["strip_tabs"]))
        if end is None:  # the `<<` is a shift, or in quoted text
            return operator[0]
        body = "\n".join(lines[:end])
        del lines[: end + 1]
        word = shlex.quote(body)
        if delimiter == operator["delimiter"]:  # it is not quoted, so bash runs the substitutions in the body
            word += _only_substitutions(body)
        return f" {INLINED_TEXT_DESCRIPTOR}< {word} "

    kept = []
    while lines:
        line = lines.pop(0)
        while line.endswith("\\") and lines:
            line += "\n" + lines.pop(0)
        kept.append(HEREDOC.sub(inline, line))
    return "\n".join(kept)


def _delimiter_line(lines: list[str], delimiter: str, *, strip_tabs: bool) -> int | None:
    """The index of the line that ends a here-document."""
    for index, line in enumerate(lines):
        if line == delimiter or (strip_tabs and line.lstrip("\t") == delimiter):
            return index
    return None


def _drop_arithmetic(script: str) -> str:
    """Keeps only the substitutions of `$((…))`, `((…))` and `for ((…))`."""

    def simplify(text: str) -> str:
        inner = text.index("((") + 1
        if _after_closing_bracket(text, inner) != len(text) - 1:  # `((cd a; ls) | wc)` is two subshells
            return f"{text[:inner]} {text[inner:]}"
        value = UNKNOWN_VARIABLE + _only_substitutions(text)
        if text.startswith("for"):
            return f"for _ in {value}"
        if text.startswith("$"):
            return value
        return f": {value}"

    # The pattern matches the first `(` of `((`, with any `$` or `for` before it:
    # `echo $((1 + 2))` becomes `echo ${_unknown}`, and `for ((;;))` becomes `for _ in ${_unknown}`.
    return _replace_bracketed(script, r"(?:\$|\bfor\s*)?\((?=\()", simplify)


def _drop_parameter_operators(script: str) -> str:
    """Keeps only the substitutions of each `${…}` that is more than a name with a plain default."""

    def simplify(text: str) -> str:
        # `${name}` and `${name:-a/b.txt}` stay as they are, but `${name%.txt}` becomes `${_unknown}`.
        if re.fullmatch(r"\$\{\w+(:?-[\w/.]*)?\}", text):
            return text
        return UNKNOWN_VARIABLE + _only_substitutions(text)

    return _replace_bracketed(script, r"(?<!\\)\$\{", simplify)


def _drop_tests(script: str) -> str:
    """Makes `[ … ]` an ordinary command, which it is, and keeps only the substitutions of `[[ … ]]`."""
    double_brackets = COMMAND_START + r"\[\[\s((?s:.*?))\s\]\]"
    script = re.sub(double_brackets, lambda test: f"{test[1]}: {_only_substitutions(test[2])}", script, flags=re.M)
    return re.sub(COMMAND_START + r"\[(?=\s)", r"\1test", script, flags=re.M)


def _drop_extended_globs(script: str) -> str:
    """Replaces a pattern such as `!(a|b)` with `*`."""
    return _replace_bracketed(script, r"(?<![$\\])[?*+@!]\((?!\))", lambda _: "*")


def _rewrite_rare_syntax(script: str) -> str:
    for pattern, replacement in SYNTAX_REWRITES:
        script = re.sub(pattern, replacement, script, flags=re.M)
    return script


def _only_substitutions(text: str) -> str:
    return "".join(substitutions_in(text))


def _replace_bracketed(script: str, opening: str, replace: Callable[[str], str]) -> str:
    """Replaces all from each match of `opening`, which ends with a bracket, to the bracket that closes it."""
    parts = []
    position = 0
    for found in re.finditer(opening, script):
        if found.start() < position:
            continue
        end = _after_closing_bracket(script, found.end() - 1)
        if end is not None:
            parts += [script[position : found.start()], replace(script[found.start() : end])]
            position = end
    return "".join(parts) + script[position:]


def _after_closing_bracket(text: str, start: int) -> int | None:
    """The offset after the bracket that closes the one at `start`, or None if none does."""
    opening = text[start]
    depth = 0
    for token in BRACKET_OR_QUOTED.finditer(text, start):
        if token[0] == opening:
            depth += 1
        elif token[0] == BRACKETS[opening]:
            depth -= 1
            if depth == 0:
                return token.end()
    return None

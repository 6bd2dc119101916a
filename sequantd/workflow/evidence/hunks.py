"""Splits the change to a file into hunks that can be reverted one by one, and tells whether a check noticed one."""

import re
import tokenize
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sequantd.model.evidence import Item
from sequantd.model.reported_tests import DETAIL_LINES, CheckRun

# `@@ -12,3 +12,4 @@`, in which a count of 1 is left out.
HEADER = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.M)
LINE = re.compile(rb"[^\n]*\n|[^\n]+")  # git ends a line only at a line feed
HASH_COMMENT = re.compile(rb"\s*#(?!!)")
SLASH_COMMENT = re.compile(rb"\s*//(?!go:)")
# Only one that starts a line: elsewhere, `/*` may be part of a string or a regular expression.
BLOCK_COMMENT = re.compile(rb"^[ \t]*/\*.*?\*/", re.M | re.S)
COMMENTS = {
    **dict.fromkeys(("py", "rb", "sh", "bash", "pl", "r", "ex", "exs", "yml", "yaml", "toml"), HASH_COMMENT),
    **dict.fromkeys(("js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts", "go", "rs", "php"), SLASH_COMMENT),
    **dict.fromkeys(("java", "kt", "scala", "swift", "cs", "c", "h", "cc", "cpp", "hpp"), SLASH_COMMENT),
}
BEFORE_A_STATEMENT = (tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT)
MAX_LINE_BYTES = 300


@dataclass(frozen=True)
class Hunk:
    """Lines of a file that the change has replaced. The ranges count from 0, and either may be empty."""

    path: str
    old_lines: Sequence[bytes]  # of the whole file
    new_lines: Sequence[bytes]
    old: slice
    new: slice

    @property
    def adds_the_file(self) -> bool:
        return not self.old_lines

    @property
    def name(self) -> str:
        """Where it is in the new file, as in `app.py:12-14`."""
        first = self.new.start + 1
        if self.new.stop <= first:
            return f"{self.path}:{first}"
        return f"{self.path}:{first}-{self.new.stop}"

    def reverted(self) -> bytes:
        """Return the new file without this hunk."""
        before = self.new_lines[: self.new.start]
        after = self.new_lines[self.new.stop :]
        return b"".join([*before, *self.old_lines[self.old], *after])

    def as_item(self) -> Item:
        lines = [b"-" + line for line in self.old_lines[self.old]]
        lines += [b"+" + line for line in self.new_lines[self.new]]
        shown = [line.decode(errors="replace").rstrip() for line in lines[:DETAIL_LINES] if len(line) <= MAX_LINE_BYTES]
        if len(shown) < len(lines):
            shown.append("[…]")
        return Item(self.name, "\n".join(shown))


def hunks_of(path: str, old: bytes, new: bytes, patch: bytes) -> list[Hunk]:
    """Return the hunks of a file's patch, which has no context. Those that change only comments are left out."""
    old_lines = LINE.findall(old)
    new_lines = LINE.findall(new)
    old_code = _code_lines(path, old)
    new_code = _code_lines(path, new)
    hunks = []
    for old_start, old_count, new_start, new_count in HEADER.findall(patch):
        hunk = Hunk(path, old_lines, new_lines, _range(old_start, old_count), _range(new_start, new_count))
        if b"".join(old_code[hunk.old]) != b"".join(new_code[hunk.new]):
            hunks.append(hunk)
    return hunks


def is_useful(run: CheckRun) -> bool:
    """Return whether a check could notice anything, to judge by its run with every hunk in place."""
    if run.has_report:
        return any(test.passed for test in run.tests)
    return run.result.passed


def notices(run: CheckRun, control: CheckRun, flaky: Container[str]) -> bool:
    """Return whether a check did worse without a hunk than in the `control` run, which had them all."""
    if run.result.passed:
        return False
    if not run.failures:
        return control.result.passed or not run.has_report
    failing_anyway = {test.name for test in control.failures}
    return any(test.name not in failing_anyway and test.name not in flaky for test in run.failures)


def _range(start: bytes, count: bytes) -> slice:
    """Return a range of a hunk's header as a slice. An empty one names the line before it."""
    length = int(count or 1)
    if length == 0:
        return slice(int(start), int(start))
    return slice(int(start) - 1, int(start) - 1 + length)


def _code_lines(path: str, content: bytes) -> list[bytes]:
    """Return a file's lines, with an empty one in place of each that is blank, a comment or part of a docstring."""
    extension = path.rpartition(".")[2].lower()
    if extension == "py":
        with suppress(tokenize.TokenError, SyntaxError):
            return _python_code_lines(content)
    comment = COMMENTS.get(extension)
    if comment is SLASH_COMMENT:
        content = BLOCK_COMMENT.sub(lambda match: b"\n" * match[0].count(b"\n"), content)
    lines = []
    for line in LINE.findall(content):
        is_comment = comment is not None and comment.match(line)
        if is_comment or not line.strip():
            line = b""
        lines.append(line)
    return lines


def _python_code_lines(content: bytes) -> list[bytes]:
    """Do the same by Python's tokens, since only those tell a docstring or a comment from a part of a string."""
    lines = [line.decode("utf-8-sig", errors="backslashreplace") for line in LINE.findall(content)]
    code = [line.rstrip() for line in lines]
    tokens = []
    for token in tokenize.generate_tokens(iter(lines).__next__):
        row, column = token.start
        if token.type == tokenize.COMMENT and not token.string.startswith("#!"):
            code[row - 1] = code[row - 1][:column].rstrip()
        elif token.type not in (tokenize.COMMENT, tokenize.NL):
            tokens.append(token)

    for index, token in enumerate(tokens):
        if token.type != tokenize.STRING:
            continue
        first, last = token.start[0] - 1, token.end[0] - 1
        starts_statement = index == 0 or tokens[index - 1].type in BEFORE_A_STATEMENT
        if starts_statement and tokens[index + 1].type == tokenize.NEWLINE:
            code[first : last + 1] = [""] * (last + 1 - first)
        else:
            code[first:last] = lines[first:last]  # in a string, even a blank line counts
    return [f"{line}\n".encode() if line else b"" for line in code]

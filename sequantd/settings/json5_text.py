"""Parsing JSON5 with pyjson5, which is compiled, and adding the checks and the messages that it lacks."""

import re
from typing import Any

import pyjson5

MAX_DEPTH = 200
TOKEN = re.compile(
    r"(?P<comment>//[^\n\u2028\u2029]*|/\*.*?(?:\*/|\Z))"
    r"""|(?P<string>"(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?)"""
    r"|[{}:]"
    r"""|(?P<word>[^\s\ufeff{}\[\]:,"'/]+)""",  # a number, a constant, or a key without quotes
    re.S,
)
ESCAPE = re.compile(
    r"\\(?:(?i:ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})"  # a pair of surrogates
    r"|u(?P<surrogate>(?i:d[89a-f][0-9a-f]{2}))"
    r"""|["'\\/bfnrtu\n]"""
    r"|(?P<unknown>.))"
)
DECIMAL = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
POSITION = re.compile(r"near (\d+)")  # in pyjson5's messages. It counts from 1


class InvalidJsonError(ValueError):
    """The text is not JSON5, or has a key twice."""


class UnknownEscapeError(ValueError):
    r"""A string has an escape such as `\d`, which JSON5 would silently read as `d`."""


def parse_values(text: str) -> list[Any]:
    """Return the values in the text. There are none if it is empty, or all comments."""
    scanner = _Scanner()
    prepared = TOKEN.sub(scanner.read, text)
    try:
        values: list[Any] = pyjson5.decode(f"[\n{prepared}\n]", MAX_DEPTH)
    except pyjson5.Json5DecoderException as error:
        raise InvalidJsonError(_syntax_error(text)) from error
    if scanner.error:
        raise InvalidJsonError(scanner.error)
    return values


class _Scanner:
    """Checks each token, and rewrites the few that are valid JSON5 and that pyjson5 refuses."""

    def __init__(self) -> None:
        self.error: str | None = None  # about the first duplicate key or malformed number
        self._keys: list[set[str]] = []  # of each object that is open
        self._previous = ""

    def read(self, token: re.Match[str]) -> str:
        text = token[0]
        if token.lastgroup == "comment":
            return text
        if token.lastgroup == "word":
            text = self._read_word(token)
        elif token.lastgroup == "string" and "\\" in text:
            text = ESCAPE.sub(lambda escape: _checked_escape(escape, token), text)
        elif text == "{":
            self._keys.append(set())
        elif text == "}" and self._keys:
            self._keys.pop()
        elif text == ":" and self._keys:
            self._add_key(_key_of(self._previous), token)
        self._previous = text
        return text

    def _read_word(self, word: re.Match[str]) -> str:
        """Return a number in its plainest form, so that `3.0` is valid where a whole number is needed."""
        text = word[0]
        decimal = DECIMAL.match(text)
        if decimal is None or text.lstrip("+-").isdigit() or "x" in text.lower():
            return text
        if decimal[0] != text:  # pyjson5 takes `1_0` and `1e2e`
            self.error = self.error or _unexpected(word.string, word.start() + decimal.end())
            return text
        number = float(text)
        if number.is_integer():
            return str(int(number))
        return repr(number).replace("inf", "Infinity")

    def _add_key(self, key: str, colon: re.Match[str]) -> None:
        if key in self._keys[-1] and not self.error:
            self.error = f'Duplicate key "{key}" found in object, on line {_line(colon.string, colon.start())}'
        self._keys[-1].add(key)


def _key_of(token: str) -> str:
    if "\\" in token:
        try:
            return str(next(iter(pyjson5.decode(f"{{{token}:0}}"))))
        except pyjson5.Json5DecoderException:
            return token  # parsing the whole text reports it
    if token.startswith(("'", '"')):
        return token[1:-1]
    return token


def _checked_escape(escape: re.Match[str], string: re.Match[str]) -> str:
    if escape["unknown"]:
        line = _line(string.string, string.start())
        raise UnknownEscapeError(f"line {line}: {escape[0]} is no escape of JSON's")
    if escape["surrogate"]:  # JavaScript writes one when it has cut a text in the middle of an emoji
        return chr(int(escape["surrogate"], 16))
    return escape[0]


def _syntax_error(text: str) -> str:
    """Return what is wrong with the text as it was written, so that its line and column are right."""
    try:
        pyjson5.decode(text, MAX_DEPTH - 1)
    except pyjson5.Json5NestingTooDeep:
        return "it is nested too deeply"
    except pyjson5.Json5DecoderException as error:
        return _unexpected(text, _offset_of(error, text))
    return _unexpected(text, len(text))


def _unexpected(text: str, offset: int) -> str:
    found = text[offset : offset + 1]
    unexpected = {"": "end of input", "\n": "end of line"}.get(found, f'"{found}"')
    column = offset - text.rfind("\n", 0, offset)
    return f"line {_line(text, offset)} Unexpected {unexpected} at column {column}"


def _offset_of(error: pyjson5.Json5DecoderException, text: str) -> int:
    """Return the offset of the first character that is wrong. pyjson5 often gives only the start of its token."""
    message = error.message or ""
    position = POSITION.search(message)
    if position is None:
        return len(text)
    start = max(int(position[1]) - 1, 0)
    if "NumericLiteral" in message:
        number = DECIMAL.match(text, start)
        return number.end() if number else start
    if isinstance(error, pyjson5.Json5IllegalCharacter | pyjson5.Json5ExtraData):
        if not isinstance(error.character, str):
            return start
        return max(text.find(error.character, start), start)
    string = TOKEN.match(text, start)
    if string and string.lastgroup == "string":
        return string.end()
    return len(text)


def _line(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1

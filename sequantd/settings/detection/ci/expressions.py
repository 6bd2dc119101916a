"""Evaluates the `${{ }}` expressions of GitHub's workflows, as far as that can be done without a run.

What only a run can know is `UNKNOWN`, and so is all that depends on it.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

# These stand in text for values, and are shown to the user. To a shell, each is part of a word.
UNKNOWN = "«unknown»"
SECRET = "«secret»"
BRANCH = "«branch»"  # a name that is known to equal no other
EXPRESSION = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
TOKEN = re.compile(r"'(?:[^']|'')*'|-?\d[\w.]*|[\w-]+|[=!<>]=|&&|\|\||\S")
LITERALS = {"true": True, "false": False, "null": None}
# For a run in which nothing has failed.
STATUS_FUNCTIONS = {"success": True, "always": True, "failure": False, "cancelled": False}
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": lambda a, b: a == b,
    "!=": lambda a, b: a != b,
    "<": lambda a, b: a < b,
    "<=": lambda a, b: a <= b,
    ">": lambda a, b: a > b,
    ">=": lambda a, b: a >= b,
}

Contexts = Mapping[str, Any]


class Partial(dict[str, Any]):
    """A context of which only some keys are known. In a plain `dict`, a missing key is null."""


def substitute(text: str, contexts: Contexts) -> str:
    """Returns the text with the value of each expression in its place."""
    return EXPRESSION.sub(lambda match: as_text(evaluate(match[1], contexts)), text)


def value_of(text: str, contexts: Contexts) -> Any:
    """Returns the value of a setting. One that is a single expression may be a list or an object."""
    whole = EXPRESSION.match(text.strip())
    if whole and whole.end() == len(text.strip()):
        return evaluate(whole[1], contexts)
    return LITERALS.get(text, substitute(text, contexts))


def may_hold(condition: str, contexts: Contexts) -> bool:
    """Whether an `if` can be true. One that cannot be told counts as true."""
    if not condition.strip():
        return True
    if "${{" in condition:
        return bool(value_of(condition, contexts))
    return bool(evaluate(condition, contexts))


def evaluate(expression: str, contexts: Contexts) -> Any:
    try:
        return _Parser(expression, contexts).whole()
    except (IndexError, ValueError, RecursionError):  # syntax that GitHub would refuse, or that is not known here
        return UNKNOWN


def as_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, list | dict):
        return UNKNOWN
    return str(value)


def is_known(value: Any) -> bool:
    return not isinstance(value, str) or (UNKNOWN not in value and SECRET not in value)


class _Parser:
    """Evaluates by recursive descent, with one method for each level of precedence."""

    def __init__(self, expression: str, contexts: Contexts) -> None:
        self._tokens = TOKEN.findall(expression)[::-1]
        self._contexts = Partial(contexts)

    def whole(self) -> Any:
        value = self._or()
        return UNKNOWN if self._tokens else value

    def _take(self, *wanted: str) -> str | None:
        if self._tokens and self._tokens[-1] in wanted:
            return str(self._tokens.pop())
        return None

    def _expect(self, wanted: str) -> None:
        if not self._take(wanted):
            raise ValueError(wanted)

    def _or(self) -> Any:
        value = self._and()
        while self._take("||"):
            right = self._and()
            value = value or right
        return value

    def _and(self) -> Any:
        value = self._comparison()
        while self._take("&&"):
            right = self._comparison()
            if not is_known(value) and right:
                continue  # it stays unknown
            value = value and right
        return value

    def _comparison(self) -> Any:
        value = self._negation()
        while operator := self._take(*COMPARISONS):
            value = _compare(operator, value, self._negation())
        return value

    def _negation(self) -> Any:
        if not self._take("!"):
            return self._member()
        value = self._negation()
        return not value if is_known(value) else UNKNOWN

    def _member(self) -> Any:
        value = self._primary()
        while opening := self._take(".", "["):
            if opening == ".":
                value = _member(value, self._tokens.pop())
            else:
                value = _member(value, as_text(self._or()))
                self._expect("]")
        return value

    def _primary(self) -> Any:
        if self._take("("):
            value = self._or()
            self._expect(")")
            return value
        token = self._tokens.pop()
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if re.match(r"-?\d", token):
            return float(token)
        if token in LITERALS:
            return LITERALS[token]
        if not self._take("("):
            return _member(self._contexts, token)
        arguments = []
        while not self._take(")"):
            arguments.append(self._or())
            self._take(",")
        return _call(token.lower(), arguments)


def _member(value: Any, key: str) -> Any:
    if not is_known(value):
        return value
    if isinstance(value, list) and key.isdigit():
        return value[int(key)]
    if isinstance(value, list):  # `labels.*.name`
        return value if key == "*" else [_member(item, key) for item in value]
    if not isinstance(value, dict):
        return None
    for name, member in value.items():
        if name.lower() == key.lower():
            return member
    return UNKNOWN if isinstance(value, Partial) else None


def _compare(operator: str, left: Any, right: Any) -> Any:
    if not is_known(left) or not is_known(right):
        return UNKNOWN
    if isinstance(left, str) and isinstance(right, str):
        return COMPARISONS[operator](left.lower(), right.lower())
    return COMPARISONS[operator](_as_number(left), _as_number(right))


def _as_number(value: Any) -> float:
    try:
        return float(value or 0)
    except (TypeError, ValueError):
        return float("nan")


def _call(function: str, arguments: list[Any]) -> Any:
    if function in STATUS_FUNCTIONS:
        return STATUS_FUNCTIONS[function]
    if SECRET in arguments:
        return SECRET
    if not all(map(is_known, arguments)):
        return UNKNOWN
    texts = [as_text(argument) for argument in arguments]
    match function, arguments:
        case "contains", [list(items), wanted]:
            return any(_compare("==", item, wanted) is True for item in items)
        case "contains", [_, _]:
            return texts[1].lower() in texts[0].lower()
        case "startswith", [_, _]:
            return texts[0].lower().startswith(texts[1].lower())
        case "endswith", [_, _]:
            return texts[0].lower().endswith(texts[1].lower())
        case "format", [_, *_]:
            return re.sub(r"\{(\d+)\}", lambda place: texts[int(place[1]) + 1], texts[0])
        case "join", [list(items), *_]:
            separator = texts[1] if len(texts) > 1 else ","
            return separator.join(map(as_text, items))
        case "fromjson", [_]:
            return json.loads(texts[0], parse_float=str, parse_int=str)
    return UNKNOWN

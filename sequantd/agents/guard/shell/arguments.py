"""Splits a command line into options, their values, and operands.

Throughout the guard, a set of options is written as one string with spaces between them, such as `"-f --force"`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Arguments:
    """A parsed command line."""

    options: dict[str, list[str]] = field(default_factory=dict)  # each with the values that it was given
    operands: list[str] = field(default_factory=list)
    separator: int | None = None  # how many operands came before `--`, if that was given

    def has(self, names: str) -> bool:
        """Whether any of these options, separated by spaces, was given."""
        return any(name in self.options for name in names.split())

    def values(self, names: str) -> list[str]:
        """The values of these options, separated by spaces."""
        return [value for name in names.split() for value in self.options.get(name, [])]

    def operand(self, index: int) -> str:
        """The operand at this index, or an empty string if there are too few."""
        if index >= len(self.operands):
            return ""
        return self.operands[index]


def parse_arguments(
    words: Sequence[str],
    with_value: str = "",
    *,
    with_attached_value: str = "",
    stop_at_operand: bool = False,
    clusters: bool = True,
) -> Arguments:
    """Splits a command's words as getopt does.

    Options `with_value` take the next word unless a value is attached. Those `with_attached_value` never take the next
    word, like sed's `-i`. With `stop_at_operand`, the first operand ends the options, as for a program that runs
    another. Without `clusters`, `-pl` is one option and not two.
    """
    parsed = Arguments()
    takes_next = with_value.split()
    takes_rest = takes_next + with_attached_value.split()
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            parsed.separator = len(parsed.operands)
            parsed.operands.extend(remaining)
        elif word == "-" or not word.startswith("-"):
            parsed.operands.append(word)
            if stop_at_operand:
                parsed.operands.extend(remaining)
        else:
            for name, value in _options_in(word, takes_rest, clusters):
                if value is None and name in takes_next:
                    value = next(remaining, None)
                values = parsed.options.setdefault(name, [])
                if value is not None:
                    values.append(value)
    return parsed


def _options_in(word: str, takes_rest: list[str], clusters: bool) -> list[tuple[str, str | None]]:
    """The options in one word, each with its attached value if it has one."""
    if word.startswith("--") or not clusters:
        name, equals, value = word.partition("=")
        if not equals:
            return [(name, None)]
        return [(name, value)]
    options: list[tuple[str, str | None]] = []
    for index in range(1, len(word)):
        name = f"-{word[index]}"
        if name in takes_rest:
            return [*options, (name, word[index + 1 :] or None)]
        options.append((name, None))
    return options

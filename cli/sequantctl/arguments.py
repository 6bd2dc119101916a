"""Arguments that several commands take."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from sequantctl import completion
from sequantd.errors import UserError
from sequantd.model.options import EVERY_PHASE

T = TypeVar("T", bound=str)


def whole_number(name: str, what: str, least: int = 1, most: int = 10**9) -> Callable[[str | int], int]:
    """Digits only: a lenient parser would take `30m` for 30 seconds."""

    at_least = f", {least} or more" if least >= 0 else ""

    def parse(text: str | int) -> int:
        if not re.fullmatch(r"-?[0-9]{1,18}", str(text)) or not least <= int(text) <= most:
            raise UserError(f"{name} cannot be {text!r}", f"Give {what} as a whole number{at_least}.")
        return int(text)

    return parse


def dollars(text: str) -> float:
    if not re.fullmatch(r"\$?[0-9]{0,9}\.?[0-9]{1,9}", text) or not 0 < float(text.removeprefix("$")) <= 10**9:
        raise UserError(f"--max-cost cannot be {text!r}", "Give US dollars above 0, such as 5 or 2.50.")
    return float(text.removeprefix("$"))


def one_of(name: str, text: str, choices: tuple[T, ...]) -> T:
    for choice in choices:
        if choice == text.strip().lower():
            return choice
    raise UserError(f"{name} cannot be {text!r}", f"Choose from {', '.join(choices)}.")


def by_phase(name: str, text: str) -> dict[str, str]:
    """One value for every phase, or a list of `phase=value`."""
    if text.strip() and not re.search("[,=]", text):
        return {EVERY_PHASE: text.strip()}
    pairs = [(phase.strip().lower(), value.strip()) for phase, _, value in (p.partition("=") for p in text.split(","))]
    if not all(map(all, pairs)) or len(dict(pairs)) < len(pairs):
        remedy = "Give one value for all phases, or phase=value for each of some, with commas between."
        raise UserError(f"{name} cannot be {text!r}", remedy)
    return dict(pairs)


def _change_directory(directory: str | None) -> None:
    if directory is not None:
        try:
            os.chdir(directory)
        except OSError as error:
            raise UserError(f"cannot use {directory}: {error.strerror}", "Give -C a directory.") from error


def here() -> str:
    try:
        return str(Path.cwd())
    except FileNotFoundError as error:
        raise UserError("the current directory no longer exists", "Change to one that does.") from error


def _known(help: str) -> object:
    return typer.Argument(metavar="ISSUE", help=help, show_default=False, autocompletion=completion.issues)


ISSUE_HELP = "123, #123, owner/repo#123, an issue's URL, a comma list, or a Markdown task file."
Issues = Annotated[list[str], _known(ISSUE_HELP)]
Issue = Annotated[str, _known("One issue.")]
AnyIssues = Annotated[list[str] | None, _known("Only these issues.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Directory = Annotated[
    str | None, typer.Option("-C", metavar="DIR", help="Act as if run in DIR.", callback=_change_directory)
]

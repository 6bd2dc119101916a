"""Arguments and options that several commands take."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sequantctl import completion
from sequantd.errors import UserError

MAX_NUMBER = 10**9  # for options that take a whole number, as in the daemon


def cwd() -> str:
    """Return the current directory, against which the daemon resolves issue numbers and paths."""
    try:
        return str(Path.cwd())
    except FileNotFoundError as error:
        raise UserError("the current directory no longer exists", "Change to one that does.") from error


def split_list(text: str) -> tuple[str, ...]:
    """Split a list that has commas or spaces between its items."""
    return tuple(text.replace(",", " ").split())


def _change_directory(directory: str | None) -> None:
    if directory is not None:
        try:
            os.chdir(directory)
        except OSError as error:
            raise UserError(f"cannot use {directory}: {error.strerror}", "Give -C a directory.") from error


def _logged_issue(help: str) -> object:
    """Return an argument that the shell completes from the issues in the log."""
    return Argument(metavar="ISSUE", help=help, show_default=False, autocompletion=completion.issues)


ISSUE_HELP = "123, #123, owner/repo#123, an issue's URL, a comma list, or a Markdown task file."
Issues = Annotated[list[str], _logged_issue(ISSUE_HELP)]
Issue = Annotated[str, _logged_issue("One issue.")]
AnyIssues = Annotated[list[str] | None, _logged_issue("Only these issues.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Directory = Annotated[str | None, Option("-C", metavar="DIR", help="Act as if run in DIR.", callback=_change_directory)]
Verbose = Annotated[bool, Option("--verbose", "-v", help="While waiting, show every event.")]
Quiet = Annotated[bool, Option("--quiet", "-s", help="While waiting, show no events.")]
Wait = Annotated[
    bool, Option("--wait", help="Wait until each has finished or stopped, and exit 1 unless all succeeded.")
]

"""Arguments and options that several commands take."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sequantctl import completion
from sequantctl.help_format import OUTPUT
from sequantd.errors import UserError
from sequantd.model.approvals import Approval

MAX_NUMBER = 10**9  # for options that take a whole number, as in the daemon


def cwd() -> str:
    """Return the current directory, against which the daemon resolves issue numbers and paths."""
    try:
        return str(Path.cwd())
    except FileNotFoundError as error:
        raise UserError("the current directory no longer exists", "Change to another directory.") from error


def split_list(text: str) -> tuple[str, ...]:
    """Split a list that has commas or spaces between its items."""
    return tuple(text.replace(",", " ").split())


def _change_directory(directory: str | None) -> None:
    if directory is not None:
        try:
            os.chdir(directory)
        except OSError as error:
            raise UserError(f"cannot use {directory}: {error.strerror}", "Pass -C a directory that exists.") from error


def _logged_issue(help: str) -> object:
    """Return an argument that the shell completes from the issues in the log."""
    return Argument(metavar="ISSUE", help=help, show_default=False, autocompletion=completion.issues)


ONE_ISSUE_HELP = "An issue's number or URL, owner/repo#123, or the path of a Markdown task file."
ISSUE_HELP = f"{ONE_ISSUE_HELP} Separate several with spaces or commas."
Issues = Annotated[list[str], _logged_issue(ISSUE_HELP)]
Issue = Annotated[str, _logged_issue(ONE_ISSUE_HELP)]
AnyIssues = Annotated[list[str] | None, _logged_issue("Only these issues. Default: all.")]
Json = Annotated[bool, Option("--json", help="Print JSON.", rich_help_panel=OUTPUT)]
Directory = Annotated[
    str | None,
    Option("-C", metavar="DIR", help="Run as if started in DIR.", callback=_change_directory, rich_help_panel=OUTPUT),
]
# For a command that works the same in any directory. Scripts may pass it all the same.
UnusedDirectory = Annotated[str | None, Option("-C", hidden=True, callback=_change_directory)]
Verbose = Annotated[bool, Option("--verbose", "-v", help="While waiting, show every event.", rich_help_panel=OUTPUT)]
Quiet = Annotated[bool, Option("--quiet", "-s", help="While waiting, show no events.", rich_help_panel=OUTPUT)]
Wait = Annotated[bool, Option("--wait", help="Wait for the result. Exit 1 unless every issue succeeded.")]
Message = Annotated[str | None, Option("--message", "-m", metavar="TEXT", help="Also send the agent this message.")]
ShownPlan = Annotated[
    str | None,
    Option("--plan", metavar="ID", help="Refuse unless this is the plan that waits. `status ISSUE` shows its id."),
]
ShownCommit = Annotated[
    str | None, Option("--commit", metavar="SHA", help="Refuse unless this is the commit that waits.")
]


def shown(plan: str | None, commit: str | None) -> Approval | None:
    """Return what `--plan` or `--commit` names."""
    if plan is not None and commit is not None:
        raise UserError("--plan and --commit cannot be combined", "Pass the one that `sequantctl status` shows.")
    if plan is not None:
        return Approval("plan", plan.strip().lower())
    if commit is not None:
        return Approval("publish", commit.strip().lower())
    return None

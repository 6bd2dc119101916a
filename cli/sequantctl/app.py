"""The command line, and the one place where errors become exit codes."""

import io
import os
import signal
import sys
from typing import Annotated

import typer

from sequantctl import arguments
from sequantctl.registry import RootGroup
from sequantctl.render.console import print_stderr
from sequantd import __version__
from sequantd.errors import Code, UserError

EXIT_CODES: dict[Code, int] = {"failed": 1, "invalid": 2, "no_daemon": 3, "not_found": 4, "timeout": 124}


app = typer.Typer(
    name="sequantctl",
    cls=RootGroup,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "token_normalize_func": str.strip,  # so that spaces around a choice do not matter
    },
)


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    directory: arguments.Directory = None,
    as_json: arguments.Json = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    no_color: Annotated[bool, typer.Option("--no-color", hidden=True)] = False,
) -> None:
    """Turn issues into reviewed pull requests with a coding agent.

    With no command, shows the status of all issues. New here? Run `sequantctl init` in your repository, then
    `sequantctl run 123`. Each command has its own --help.
    """
    if no_color:
        os.environ["NO_COLOR"] = "1"
    if version:
        print(f"sequantctl {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        from sequantctl.commands.status import status

        status(as_json=as_json)
    elif as_json:
        context.default_map = {context.invoked_subcommand: {"as_json": True}}


def main() -> None:
    """Run the command line. A `UserError` is printed with its remedy, and decides the exit code."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # so that `sequantctl tail | head` ends quietly
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has ✓
    try:
        app(prog_name="sequantctl")
    except UserError as error:
        print_stderr(f"error: {error.message}\n{error.remedy}".strip())
        sys.exit(EXIT_CODES[error.code])

"""`sequantctl diff`: show an issue's change."""

import sys
from typing import Annotated

from typer import Option

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import print_json, styled
from sequantd import protocol as p
from sequantd.text import printable

COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def diff(
    issue: arguments.Issue,
    stat: Annotated[bool, Option("--stat", help="List only the changed files.")] = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Show an issue's changes.

    The diff is against the base branch, and includes what is not committed yet.
    """
    patch = Client().ask(p.DiffRequest(issue, arguments.cwd(), stat, protocol=p.PROTOCOL), p.DiffReply).patch
    text = patch.decode(errors="replace")
    if as_json:
        print_json({"diff": text})
    elif sys.stdout.isatty():
        for line in printable(text).splitlines():
            print(styled(line, COLOURS.get(line[:1]), sys.stdout))
    else:
        sys.stdout.buffer.write(patch)  # byte for byte, for `git apply`

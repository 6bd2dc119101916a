import textwrap
from typing import Annotated

import typer
from typer import Option

from sequantctl import arguments, lifecycle
from sequantctl.connection import Client
from sequantctl.render.console import duration, say, shorten, show, show_json
from sequantctl.render.status import OUTPUT_LINES
from sequantd import protocol as p
from sequantd.text import one_line


def check(
    base: Annotated[str | None, Option(metavar="BRANCH", help="Try this branch. Default: the run's base.")] = None,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Try the services, setup and checks on the base. It uses no agent, and exits 1 if one fails."""
    client = Client()
    lifecycle.ensure_running(client)
    for reply in client.replies(p.CheckRequest(arguments.here(), base, protocol=p.PROTOCOL), p.CheckReply):
        if not reply.more:
            break
        say(one_line(reply.doing))
    passed = all(result.passed for result in reply.results)
    if as_json:
        show_json({"passed": passed, "base": reply.base, "commit": reply.commit, "results": reply.results})
    else:
        for result in reply.results:
            print_result(result)
        if not reply.results:
            show("There is nothing to run.")
    raise typer.Exit(0 if passed else 1)


def print_result(result: p.CheckedView) -> None:
    sign = "✓" if result.passed else "✗"
    show(f"{sign} {result.kind:8}{one_line(result.command)}: {result.outcome} in {duration(result.duration)}")
    if not result.passed:
        lines = [*result.output.splitlines()[-OUTPUT_LINES:], f"All of it: {shorten(result.output_file)}"]
        show(textwrap.indent("\n".join(lines), " " * 10))

"""`sequantctl check`: try the repository's commands on the base branch."""

from typing import Annotated

import typer
from typer import Option

from sequantctl import arguments, lifecycle
from sequantctl.render.console import print_json, print_stderr, print_stdout
from sequantctl.render.results import print_result
from sequantd import protocol as p
from sequantd.text import one_line


def check(
    base: Annotated[
        str | None, Option(metavar="BRANCH", help="Branch to try. Default: the one that runs start from.")
    ] = None,
    cached: Annotated[
        bool, Option("--cached", help="Show the saved results for that branch, if there are any.")
    ] = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Try the setup and checks, without an agent.

    Runs the services, setup and checks on the base branch, as a real run would. Exits 1 if one fails.
    """
    client = lifecycle.started_client()
    request = p.CheckRequest(arguments.cwd(), base, cached, protocol=p.PROTOCOL)
    for reply in client.replies(request, p.CheckReply):
        if not reply.more:
            break
        print_stderr(one_line(reply.doing))
    passed = all(result.passed for result in reply.results)
    if as_json:
        print_json({"passed": passed, "base": reply.base, "commit": reply.commit, "results": reply.results})
    else:
        for result in reply.results:
            print_result(result)
        if not reply.results:
            print_stdout("There is nothing to run.")
    if not passed:
        print_stderr("What fails here would fail for every issue. Fix it, or remove it from the settings.")
        raise typer.Exit(1)

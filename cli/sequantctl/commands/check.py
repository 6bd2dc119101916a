"""`sequantctl check`: try the repository's commands on the base branch."""

from typing import Annotated

import typer
from typer import Option

from sequantctl import arguments, lifecycle
from sequantctl.render.console import print_json, print_stderr, print_stdout
from sequantctl.render.hosts import host_text
from sequantctl.render.results import print_result
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.model.hosts import how_to_allow
from sequantd.text import one_line


def check(
    base: Annotated[
        str | None, Option(metavar="BRANCH", help="Branch to try. Default: the one that runs start from.")
    ] = None,
    cached: Annotated[
        bool, Option("--cached", help="Show the saved results for that branch, if there are any.")
    ] = False,
    find_hosts: Annotated[
        bool, Option("--find-hosts", help="Let every public host through, and list them for sandbox.allowHosts.")
    ] = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Try the setup and checks, without an agent.

    Runs the services, setup and checks on the base branch, as a real run would. Exits 1 if one fails.
    """
    if cached and find_hosts:
        raise UserError("--cached runs nothing, so --find-hosts would find none", "Pass only one of them.")
    client = lifecycle.started_client()
    request = p.CheckRequest(arguments.cwd(), base, cached, find_hosts, protocol=p.PROTOCOL)
    for reply in client.replies(request, p.CheckReply):
        if not reply.more:
            break
        print_stderr(one_line(reply.doing))
    passed = all(result.passed for result in reply.results)
    if as_json:
        found = {"base": reply.base, "commit": reply.commit, "results": reply.results, "hosts": reply.hosts}
        print_json({"passed": passed, **found})
    else:
        for result in reply.results:
            print_result(result)
        if not reply.results:
            print_stdout("There is nothing to run.")
        _print_hosts(reply.hosts, find_hosts=find_hosts)
    if not passed:
        print_stderr("What fails here would fail for every issue. Fix it, or remove it from the settings.")
        raise typer.Exit(1)


def _print_hosts(hosts: tuple[p.HostView, ...], *, find_hosts: bool) -> None:
    for host in hosts:
        if host.allowed_by:
            print_stdout(f"✓ host    {host_text(host)}: allowed by {host.allowed_by}")
        else:
            print_stdout(f"✗ host    {host_text(host)}: not on the allow-list")
    missing = [host for host in hosts if not host.allowed_by]
    if missing:
        print_stdout(how_to_allow(host.entry for host in missing))
    if missing and not find_hosts:
        print_stdout("A refusal may have hidden further hosts. `sequantctl check --find-hosts` lists them all.")
    if find_hosts and not hosts:
        print_stdout("No host was asked for.")

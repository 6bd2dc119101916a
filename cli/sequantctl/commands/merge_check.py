"""`sequantctl merge-check`: try finished branches together."""

from typing import Annotated

import typer
from typer import Option

from sequantctl import arguments, lifecycle
from sequantctl.connection import Client
from sequantctl.render.console import print_json, print_stderr, print_stdout
from sequantctl.render.results import print_result
from sequantd import protocol as p
from sequantd.text import one_line


def merge_check(
    issues: arguments.AnyIssues = None,
    watch: Annotated[bool, Option("--watch", help="Wait for each pull request's CI, and include its result.")] = False,
    interval: Annotated[
        int,
        Option(
            metavar="SECONDS",
            min=1,
            max=arguments.MAX_NUMBER,
            help="How often --watch asks for CI results. Default: 30.",
        ),
    ] = 30,
    timeout: Annotated[
        int,
        Option(
            metavar="SECONDS",
            min=1,
            max=arguments.MAX_NUMBER,
            help="Stop waiting for CI after this long, and exit 124. Default: 1800.",
        ),
    ] = 1800,
    post: Annotated[bool, Option("--post", help="Post the result as a comment on each pull request.")] = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Test whether branches can be merged together.

    Merges them in a scratch worktree, and runs the checks there. Exits 1 unless the verdict is READY.
    """
    client = lifecycle.started_client()
    request = p.MergeCheckRequest(
        arguments.cwd(),
        tuple(issues or ()),
        watch=watch,
        interval=interval,
        timeout=timeout,
        post=post,
        protocol=p.PROTOCOL,
    )
    report = _wait_for_report(client, request)
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    if report.verdict != "READY":
        raise typer.Exit(1)


def _wait_for_report(client: Client, request: p.MergeCheckRequest) -> p.MergeReport:
    """Print the daemon's progress until the report comes."""
    replies = client.replies(request, p.MergeCheckReply)
    reply = next(replies)
    while reply.report is None:
        print_stderr(one_line(reply.doing))
        reply = next(replies)
    return reply.report


def _print_report(report: p.MergeReport) -> None:
    for result in report.results:
        print_result(result)
    for branch in report.issues:
        line = f"{branch.verdict} {branch.ref.short_name} {branch.branch}"
        if branch.pr:
            line += f", {branch.forge.pull_name(branch.pr.number)}"
        if branch.ci:
            line += f", CI {branch.ci}"
        print_stdout(line)
        for reason in branch.reasons:
            print_stdout(f"     {one_line(reason)}")
    summary = f"{report.verdict}, on {report.base} at {report.commit[:7]}"
    if not any(result.kind == "checks" for result in report.results):
        summary += "; no checks ran"
    print_stdout(summary)

from typing import Annotated

import typer
from typer import Option

from sequantctl import arguments, lifecycle
from sequantctl.render.console import say, show, show_json
from sequantctl.render.results import print_result
from sequantd import protocol as p
from sequantd.text import one_line


def merge_check(
    issues: arguments.AnyIssues = None,
    watch: Annotated[bool, Option("--watch", help="First wait for each pull request's CI, and count it.")] = False,
    interval: Annotated[
        int,
        Option(metavar="SECONDS", parser=arguments.whole_number("--interval", "seconds"), help="Between looks at CI."),
    ] = 30,
    timeout: Annotated[
        int,
        Option(
            metavar="SECONDS",
            parser=arguments.whole_number("--timeout", "seconds"),
            help="Give up waiting for CI, with exit code 124.",
        ),
    ] = 1800,
    post: Annotated[bool, Option("--post", help="Put the result on each pull request.")] = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Try branches together in a scratch worktree. The default is all that are finished. Exits 1 unless READY."""
    client = lifecycle.running()
    request = p.MergeCheckRequest(
        arguments.here(), tuple(issues or ()), watch, interval, timeout, post, protocol=p.PROTOCOL
    )
    for reply in client.replies(request, p.MergeCheckReply):
        if report := reply.report:
            show_json(report) if as_json else _print(report)
            raise typer.Exit(0 if report.verdict == "READY" else 1)
        say(one_line(reply.doing))


def _print(report: p.MergeReport) -> None:
    for result in report.results:
        print_result(result)
    for each in report.issues:
        pr = f", PR #{each.pr.number}" if each.pr else ""
        show(f"{each.verdict} {each.ref.short_name} {each.branch}{pr}{f', CI {each.ci}' if each.ci else ''}")
        for reason in each.reasons:
            show(f"     {one_line(reason)}")
    untested = "" if any(result.kind == "checks" for result in report.results) else "; no checks ran"
    show(f"{report.verdict}, on {report.base} at {report.commit[:7]}{untested}")

"""`sequantctl backtest`: replay the repository's past issues, and score the results."""

import shlex
import uuid
from functools import partial
from typing import Annotated

import typer
from typer import Option
from typer._click.exceptions import UsageError

from sequantctl import arguments, lifecycle
from sequantctl.render import backtest as render
from sequantctl.render.console import counted, print_json, print_stderr
from sequantctl.run_flags import build_flags, parse_dollars, takes_run_flags
from sequantctl.wait import RESTART_SECONDS
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.model.backtest import DEFAULT_LABEL, SCORED, BacktestReport, Selection, Variant
from sequantd.model.options import Flags
from sequantd.text import one_line

INTERRUPTED = 130
OWN_HELP: dict[str, str | None] = {
    **dict.fromkeys(("approve", "base", "draft", "pr", "rebase", "reactions", "ignore_dependencies", "mcp")),
    "max_cost": "Stop each run at this many US dollars. Runs can then work side by side. Default: run.maxCostUsd.",
}


@partial(takes_run_flags, own_help=OWN_HELP)
def backtest(
    last: Annotated[
        int, Option(metavar="N", min=1, max=p.MAX_CASES, help="How many past issues to replay. Default: 10.")
    ] = 10,
    compare: Annotated[
        list[str] | None,
        Option(metavar='"FLAGS"', help="Run flags to try on every case, or `default` for none. Repeat it to compare."),
    ] = None,
    max_total_cost: Annotated[
        float | None,
        Option(
            metavar="USD",
            parser=partial(parse_dollars, name="--max-total-cost"),
            help="The most that the whole backtest may cost, in US dollars. Nothing runs without it.",
        ),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", "-d", help="Only show the cases.")] = False,
    fresh: Annotated[bool, Option("--fresh", help="Start anew, and reuse no earlier run.")] = False,
    *,
    flags: Flags,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Replay past issues, and score the results.

    Runs each issue from the commit before its real fix, publishes nothing, and judges the change with the real pull
    request's tests. The same command resumes, without --fresh. Exits 1 unless every run was scored.
    """
    if len(compare or ()) > p.MAX_VARIANTS:
        raise UserError(f"--compare can be given at most {p.MAX_VARIANTS} times", "Compare fewer sets of flags.")
    request = p.BacktestRequest(
        cwd=arguments.cwd(),
        last=last,
        flags=flags,
        compare=tuple(Variant(one_line(text), parse_run_flags(text)) for text in compare or ()),
        max_total_cost=None if dry_run else max_total_cost,
        fresh=uuid.uuid4().hex[:8] if fresh else None,
        protocol=p.PROTOCOL,
    )
    try:
        selection, report = _follow(request, as_json=as_json)
    except KeyboardInterrupt:
        print_stderr("\nInterrupted. The same command, without --fresh, resumes the backtest.")
        raise typer.Exit(INTERRUPTED) from None

    if as_json:
        print_json({"cases": selection.cases, "passed_over": selection.passed_over, "report": report})
    elif report:
        render.print_report(report)
    if not selection.cases:
        remedy = "It takes one that closed an issue, and has a test that fails before it and passes after."
        raise UserError("no recent pull request can be replayed", remedy, "failed")
    if report:
        _require_all_scored(report, fresh=fresh)
    elif not dry_run:
        runs = len(selection.cases) * max(len(request.compare), 1)
        message = f"nothing was run, since a backtest needs a cost limit; this one has {counted(runs, 'run')}"
        raise UserError(message, "Add --max-total-cost USD.")


def parse_run_flags(text: str) -> Flags:
    """Parse the value of `--compare`."""
    if text.strip() == DEFAULT_LABEL:
        return Flags()
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(add_help_option=False)(build_flags)
    remedy = 'Pass run flags as one argument, as in --compare "--phases exec".'
    try:
        context = typer.main.get_command(app).make_context("--compare", shlex.split(text))
    except UsageError as error:
        raise UserError(f"--compare {text!r}: {error.format_message()}", remedy) from error
    except ValueError as error:
        raise UserError(f"--compare {text!r}: {error}", remedy) from error
    # A variable such as SEQUANT_MAX_ITERATIONS must not override the flags that all sets share.
    typed = {}
    for name, value in context.params.items():
        source = context.get_parameter_source(name)
        if source and source.name == "COMMANDLINE":
            typed[name] = value
    return build_flags(**typed)


def _follow(request: p.BacktestRequest, *, as_json: bool) -> tuple[Selection, BacktestReport | None]:
    """Show the cases and the progress, until the last reply."""
    selection = None
    for reply in lifecycle.started_client().replies_across_restarts(request, p.BacktestReply, RESTART_SECONDS):
        if reply.doing:
            print_stderr(one_line(reply.doing, 500))
        if reply.result:
            print_stderr(render.result_line(reply.label, reply.result))
        if reply.selection and reply.selection != selection:
            selection = reply.selection
            render.print_cases(selection, reply.forge, to_stderr=as_json)
        if not reply.more:
            break
    assert selection
    return selection, reply.report


def _require_all_scored(report: BacktestReport, *, fresh: bool) -> None:
    scores = [result.score for variant in report.variants for result in variant.results]
    missing = [score for score in scores if score not in SCORED]
    if not missing:
        return
    again = "run the same command"
    if fresh:
        again += ", without --fresh,"
    remedy = f"Fix what failed, and {again} again."
    if "error" not in missing:
        remedy = f"To go on, {again} with a higher --max-total-cost."
    raise UserError(f"{len(missing)} of {counted(len(scores), 'run')} could not be scored", remedy, "failed")

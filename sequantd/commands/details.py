"""`details`: an issue's plan, its checks' output and its CI, for a person to review."""

from collections.abc import Callable
from pathlib import Path

import trio

from sequantd import protocol as p
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send
from sequantd.failure_lines import first_failure
from sequantd.model.results import CommandResult
from sequantd.projections.view import check_outcome, shown_checks
from sequantd.text import clip, printable
from sequantd.workflow.remedies import needs_higher_cost_limit
from sequantd.workflow.state import State

# How much of a failed command's output is sent.
LINES_BEFORE_FAILURE = 100
LINES_FROM_FAILURE = 600
LAST_LINES = 200
LINE_CHARACTERS = 1000


async def details(request: p.DetailsRequest, daemon: Daemon, send: Send) -> None:
    ref = await daemon.projects.one(request.issue, request.cwd)
    # These two are read with no pause between them, so the view's `approval` names the plan and the commit below.
    state = daemon.log.known(ref)
    (view,) = daemon.log.views([ref])

    mask = daemon.log.secrets.masker(ref)
    checks = []
    for result in _results(state):
        output = await trio.to_thread.run_sync(_output, result, mask)
        checks.append(p.CommandOutput(result.command, check_outcome(state, result), output, result.output_file))

    implementation = state.implementation
    review = state.evidence.review
    reply = p.DetailsReply(
        issue=view,
        plan=implementation.spec.plan if implementation.spec else "",
        commit=state.tip.head or None,
        title=implementation.pr_title,
        description="\n\n".join(implementation.summaries),
        review=review.summary if review else "",
        checks=tuple(checks),
        ci_jobs=state.current_ci.jobs if state.current_ci else (),
        needs_higher_cost_limit=needs_higher_cost_limit(state, state.error),
    )
    await send(reply)


def _results(state: State) -> list[CommandResult]:
    """Return what has run on the head: a setup that failed, the checks, and the criteria's commands."""
    results = list(shown_checks(state) or ())
    if state.current_setup_failure:
        results.insert(0, state.current_setup_failure)
    if state.current_commands:
        results += [run.result for run in state.current_commands.runs if run.result]
    return results


def _output(result: CommandResult, mask: Callable[[str], str]) -> str:
    """Return a command's output. A failed one's is read from its file, since the log's excerpt may lack the failure."""
    if result.passed:
        return result.output
    try:
        text = Path(result.output_file).read_text(errors="replace")
    except OSError:
        return result.output  # `clean` has removed the file
    lines = mask(printable(text)).strip().split("\n")
    return "\n".join(clip(line, LINE_CHARACTERS) for line in _around_the_failure(lines))


def _around_the_failure(lines: list[str]) -> list[str]:
    """Return the lines near the first failure and the last ones, with a note wherever others are left out."""
    failure = first_failure(lines) or 0
    start = max(failure - LINES_BEFORE_FAILURE, 0)
    end = failure + LINES_FROM_FAILURE
    start_of_last = max(len(lines) - LAST_LINES, end)
    return [*_gap(start), *lines[start:end], *_gap(start_of_last - end), *lines[start_of_last:]]


def _gap(count: int) -> list[str]:
    if count == 0:
        return []
    return [f"[… lines left out: {count:,}]"]

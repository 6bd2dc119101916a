"""The output of `logs`: an issue's runs step by step, and then why it has its status."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sequantctl.render.console import format_duration, short_path, styled
from sequantctl.render.cost import UNKNOWN, dollars
from sequantctl.render.issue_status import WAIT_SIGN, cost_text, status_text
from sequantctl.render.layout import GAP, cells, columns, hanging, width_of, wrap
from sequantctl.render.sentences import cause_text
from sequantctl.render.status import field, headline, next_field, output_field, pr_field, problem_fields
from sequantd.protocol import IssueView, RunView, StepView
from sequantd.text import one_line

SIGNS = {"running": ("●", "cyan"), "passed": ("✓", "green"), "failed": ("✗", "red"), "interrupted": ("!", "yellow")}
SUMMARY_LINES = 3
EXPLANATIONS = {
    "merged": "Its {pull} was merged.",
    "abandoned": "Its {pull} was closed without a merge.",
    "cancelled": "It was cancelled, and its work is kept.",
    "planned": "The chosen phases passed, and none of them changes code.",
}


def timeline(view: IssueView, runs: Sequence[RunView], *, only_failed: bool) -> list[str]:
    """Return the lines for an issue's runs. With `only_failed`, each step that is shown has its output."""
    lines = []
    for run in runs:
        steps = [step for step in run.steps if step.outcome == "failed" or not only_failed]
        if steps:
            lines += [styled(line, "bold") for line in wrap(_title(run), width_of())]
            lines += _step_lines(steps, with_output=only_failed)
            lines.append("")
    if only_failed and not lines:
        lines = ["No step has failed.", ""]
    return lines + _current_status(view, runs)


def step_name(step: StepView) -> str:
    name = step.name
    if step.kind == "wait" and step.name != "queued":
        name = f"wait: {step.name.replace('_', ' ')}"
    if step.iteration and step.iteration > 1:
        name += f" {step.iteration}"
    return name


def elapsed_seconds(start: datetime, end: datetime | None) -> float:
    """Return the seconds until `end`, or until now if that is None."""
    return max(((end or datetime.now(UTC)) - start).total_seconds(), 0)


def _title(run: RunView) -> str:
    title = f"Run {run.run}, {cause_text(run.cause, run.reactions)} on {run.opened.astimezone():%a %d %b}"
    if run.started is None:
        return f"{title}: {status_text(run.status or 'waiting')}, and not started"
    # As in `status`, the time in the queue does not count.
    cost = dollars(run.cost_usd, run.unknown_cost_attempts)
    if cost == UNKNOWN:
        cost = "cost unknown"
    time_and_cost = f"{format_duration(elapsed_seconds(run.started, run.ended))}, {cost}"
    if run.status:
        return f"{title}: {status_text(run.status)} after {time_and_cost}"
    return f"{title}: under way for {time_and_cost}"


def _step_lines(steps: list[StepView], *, with_output: bool) -> list[str]:
    prefixes = columns([_step_row(step) for step in steps], align_right=(2, 3))
    lines = []
    for prefix, step in zip(prefixes, steps, strict=True):
        room = max(width_of() - cells(prefix) - len(GAP), 10)
        description = wrap(one_line(step.summary or _without_summary(step), 2000), room, max_lines=SUMMARY_LINES)
        for detail in step.details:
            description += wrap(f"- {one_line(detail, 1000)}", room)
        lines += hanging(prefix + GAP, description)
        if with_output:
            lines += _output_lines(step)
    return lines


def _without_summary(step: StepView) -> str:
    return "interrupted" if step.outcome == "interrupted" else ""


def _output_lines(step: StepView) -> list[str]:
    margin = f"       {styled('│', 'dim')} "
    width = width_of() - cells(margin)
    lines = []
    if len(step.failures) > 1:
        for failure in step.failures:
            lines += wrap(f"$ {one_line(failure.command)}", width)
            lines += _output_and_file(failure.output, failure.file, width)
    elif step.kind == "phase":  # its file is its transcript
        lines = _output_and_file(step.output, None, width)
    else:
        lines = _output_and_file(step.output, step.file, width)
    return [margin + line for line in lines]


def _output_and_file(output: str, file: str | None, width: int) -> list[str]:
    lines = []
    if output:
        lines += wrap(output, width)
    if file:
        lines.append(f"Full output: {one_line(short_path(file), 4000)}")
    return lines


def _step_row(step: StepView) -> list[str]:
    duration = ""
    if step.kind != "note":
        duration = format_duration(elapsed_seconds(step.started, step.ended))
    return [
        styled(f"{step.started.astimezone():%H:%M}", "dim"),
        f"{_sign(step)} {one_line(step_name(step), 20)}",
        duration,
        _step_cost(step),
    ]


def _sign(step: StepView) -> str:
    if step.kind == "wait":
        return styled(WAIT_SIGN, "yellow")
    if step.kind == "note" and step.outcome == "passed":
        return styled("»", "magenta")
    sign, colour = SIGNS[step.outcome]
    return styled(sign, colour)


def _step_cost(step: StepView) -> str:
    if step.cost_usd is not None:
        return f"${step.cost_usd:.2f}"
    if step.kind == "phase" and step.ended:
        return "$?"
    return ""


def _current_status(view: IssueView, runs: Sequence[RunView]) -> list[str]:
    lines = headline(view)
    if view.error is None:
        lines += field("why", _explanation(view))
    lines += problem_fields(view)
    if view.error and not view.error.output:
        failure = last_unfixed_failure([step for run in runs if run.run == view.run for step in run.steps])
        if failure:
            lines += output_field(failure.output)
    return lines + pr_field(view) + field("cost", cost_text(view)) + next_field(view)


def last_unfixed_failure(steps: Sequence[StepView]) -> StepView | None:
    """Return the last phase or command that failed with output, and that has not run again since."""
    ran_later = set()
    for step in reversed(steps):
        if step.kind not in ("phase", "command") or step.name in ("base checks", "base evidence"):
            continue
        if step.output and step.name not in ran_later:
            return step
        ran_later.add(step.name)
    return None


def _explanation(view: IssueView) -> str:
    """Return why an issue that has no error has its status."""
    if view.status in EXPLANATIONS:
        return EXPLANATIONS[view.status].format(pull=view.forge.pull)
    if view.duration is None or view.wait or view.imported:
        return ""  # `next` says what a live issue is doing, or waits for
    checks = "No checks are set"
    if view.checks:
        passed = sum(check.outcome == "passed" for check in view.checks)
        checks = f"Checks: {passed} of {len(view.checks)} passed"
    review = "No qa has run"
    if view.verdict:
        met = sum(criterion.status == "met" for criterion in view.criteria)
        review = f"qa: {view.verdict}, {met} of {len(view.criteria)} criteria met"
    return f"{checks}.\n{review}."

"""An issue's runs as a story."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sequantctl.render.console import duration, paint, shorten
from sequantctl.render.issue_status import cost, next_action, status_words
from sequantctl.render.layout import GAP, cells, columns, hanging, width_of, wrap
from sequantctl.render.sentences import opening
from sequantctl.render.status import OUTPUT_LINES, headline, rows, trouble
from sequantd.protocol import IssueView, RunView, StepView
from sequantd.text import one_line

SIGNS = {"running": ("●", "cyan"), "passed": ("✓", "green"), "failed": ("✗", "red"), "interrupted": ("!", "yellow")}
SUMMARY_LINES = 3


def story(view: IssueView, runs: Sequence[RunView], *, failed: bool) -> list[str]:
    """With `failed`, only those steps, each with its output."""
    lines = []
    for run in runs:
        if steps := [step for step in run.steps if step.outcome == "failed" or not failed]:
            lines += [*(paint(line, "bold") for line in wrap(_title(run), width_of())), *_steps(steps, failed), ""]
    if failed and not lines:
        lines = ["No step has failed.", ""]
    return [*lines, *headline(view), *rows(*_standing(view, runs))]


def step_name(step: StepView) -> str:
    name = f"wait: {step.name.replace('_', ' ')}" if step.kind == "wait" and step.name != "queued" else step.name
    return f"{name} {step.iteration}" if (step.iteration or 1) > 1 else name


def seconds(step: StepView | RunView) -> float:
    started = step.started if isinstance(step, StepView) else step.opened
    return max(((step.ended or datetime.now(UTC)) - started).total_seconds(), 0)


def _title(run: RunView) -> str:
    """Its time is reckoned as in `status`, from when it first had a slot."""
    end = f"{status_words(run.status)} after" if run.status else "under way for"
    took = (
        f"{end} {duration(seconds(run) - (run.started - run.opened).total_seconds())}, ${run.cost_usd:.2f}"
        if run.started
        else f"{status_words(run.status or 'waiting')}, and not started"
    )
    when = f"{opening(run.cause, run.reactions)} on {run.opened.astimezone():%a %d %b}"
    return f"Run {run.run}, {when}: {took}"


def _steps(steps: list[StepView], with_output: bool) -> list[str]:
    starts, lines = columns([_cells(step) for step in steps], right=(2, 3)), []
    for start, step in zip(starts, steps, strict=True):
        room = max(width_of() - cells(start) - len(GAP), 10)
        told = wrap(one_line(step.summary, 2000), room, most=SUMMARY_LINES)
        told += [line for text in step.details for line in wrap(f"- {one_line(text, 1000)}", room)]
        lines += hanging(start + GAP, told)
        if with_output:
            shown = wrap(step.output, width_of() - 9) if step.output else []
            shown += [f"All of it: {one_line(shorten(step.file), 4000)}"] if step.file and step.kind != "phase" else []
            lines += [f"       {paint('│', 'dim')} {line}" for line in shown]
    return lines


def _cells(step: StepView) -> list[str]:
    sign, colour = ("‖", "yellow") if step.kind == "wait" else SIGNS[step.outcome]
    sign, colour = ("»", "magenta") if step.kind == "note" and step.outcome == "passed" else (sign, colour)
    unknown = "$?" if step.kind == "phase" and step.ended else ""
    return [
        paint(f"{step.started.astimezone():%H:%M}", "dim"),
        f"{paint(sign, colour)} {one_line(step_name(step), 20)}",
        "" if step.kind == "note" else duration(seconds(step)),
        unknown if step.cost_usd is None else f"${step.cost_usd:.2f}",
    ]


def _standing(view: IssueView, runs: Sequence[RunView]) -> list[tuple[str, str]]:
    found = trouble(view) if view.error else [("why", _grounds(view)), *trouble(view)]
    done = [step for run in runs if run.run == view.run for step in run.steps if step.kind in ("phase", "command")]
    if view.error and not view.error.output and (last := _unmended(done)):
        found.append(("output", "\n".join(last.output.splitlines()[-OUTPUT_LINES:])))
    return [*found, ("PR", view.pr.url if view.pr else ""), ("cost", cost(view)), ("next", next_action(view))]


def _unmended(steps: list[StepView]) -> StepView | None:
    latest = {step.name: step for step in steps if step.name != "base checks"}
    return next((step for step in reversed(steps) if step.output and latest.get(step.name) is step), None)


def _grounds(view: IssueView) -> str:
    """For an issue without an error. What one that is live is doing, or waits for, is what comes next."""
    if view.status in ("merged", "abandoned", "cancelled", "planned"):
        return {
            "merged": "Its pull request was merged.",
            "abandoned": "Its pull request was closed without a merge.",
            "cancelled": "It was cancelled, and its work is kept.",
            "planned": "The chosen phases passed, and none of them changes code.",
        }[view.status]
    if view.duration is None or view.wait or view.imported:
        return ""
    met, passed = sum(each.status == "met" for each in view.criteria), [c for c in view.checks if c.outcome == "passed"]
    checks = f"Checks: {len(passed)} of {len(view.checks)} passed" if view.checks else "No checks are set"
    review = f"qa: {view.verdict}, {met} of {len(view.criteria)} criteria met" if view.verdict else "No qa has run"
    return f"{checks}.\n{review}."

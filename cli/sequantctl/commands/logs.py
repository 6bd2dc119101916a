from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Option

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import draw, say, shorten, show, show_json
from sequantctl.render.timeline import step_name, story
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.text import printable

RUN = arguments.whole_number("--run", "a run's number")


def logs(
    issue: arguments.Issue,
    failed: Annotated[bool, Option("--failed", help="Only the steps that failed, with their output.")] = False,
    transcript: Annotated[
        str | None, Option(metavar="PHASE", help="All that the agent was told, said and did in this phase.")
    ] = None,
    run: Annotated[int | None, Option(metavar="N", parser=RUN, help="Only this run.")] = None,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Tell an issue's story, and why it stands where it does."""
    reply = Client().ask(p.LogsRequest((issue,), arguments.here(), last=1000, protocol=p.PROTOCOL), p.LogsReply)
    view, *others = reply.issues
    if others:
        raise UserError(f"{issue} names several issues", "Give one.")
    if not (runs := [each for each in reply.runs if run in (None, each.run)]):
        raise UserError(f"there is no run {run}", f"The latest is {view.run}.")
    if transcript is not None:
        _print_transcripts(runs, transcript.strip().lower(), failed=failed, as_json=as_json)
    elif as_json:
        show_json({"issue": view, "runs": [_only_failed(each) for each in runs] if failed else runs})
    else:
        draw(story(view, runs, failed=failed))


def _only_failed(run: p.RunView) -> p.RunView:
    return replace(run, steps=tuple(step for step in run.steps if step.outcome == "failed"))


def _print_transcripts(runs: list[p.RunView], phase: str, *, failed: bool, as_json: bool) -> None:
    """Of every attempt, since a later one may go on in an earlier one's session."""
    runs = [_only_failed(run) for run in runs] if failed else runs
    attempts = [(run, step) for run in runs for step in run.steps if step.kind == "phase"]
    if not (chosen := [(run, step) for run, step in attempts if step.name == phase]):
        names = ", ".join(dict.fromkeys(step.name for _, step in attempts))
        remedy = f"Choose from {names}." if names else "See `sequantctl status`."
        raise UserError(f"no phase {phase!r} has {'failed' if failed else 'run'}", remedy)
    texts = [(run, step, _read(step.file)) for run, step in chosen]
    if not any(text for _, _, text in texts):
        raise UserError(f"no transcript of {phase} is kept", "`sequantctl clean` removes them after a week.", "failed")
    if as_json:
        return show_json({"transcripts": [{"run": run.run, "step": step, "text": text} for run, step, text in texts]})
    for run, step, text in texts:
        heading = f"run {run.run}, {step_name(step)}, attempt {step.attempt}"
        show(f"── {heading}: {shorten(step.file or '')}\n\n{text}") if text else say(f"note: {heading} is not kept")
    return None


def _read(file: str | None) -> str | None:
    return printable(Path(file).read_text(encoding="utf-8", errors="replace")) if file and Path(file).exists() else None

"""`sequantctl logs`: show an issue's timeline, or an agent's transcripts."""

from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Option

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import draw, print_json, print_stderr, print_stdout, short_path
from sequantctl.render.timeline import step_name, timeline
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.text import printable


def logs(
    issue: arguments.Issue,
    failed: Annotated[bool, Option("--failed", help="Show only the failed steps, with their output.")] = False,
    transcript: Annotated[
        str | None, Option(metavar="PHASE", help="Show the agent's whole conversation in this phase.")
    ] = None,
    run: Annotated[
        int | None, Option(metavar="N", min=1, max=arguments.MAX_NUMBER, help="Show only run number N.")
    ] = None,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Show an issue's runs and steps."""
    reply = Client().ask(p.LogsRequest((issue,), arguments.cwd(), last=1000, protocol=p.PROTOCOL), p.LogsReply)
    view, *others = reply.issues
    if others:
        raise UserError(f"{issue} names several issues", "Name one issue.")
    runs = [each for each in reply.runs if run is None or each.run == run]
    if not runs:
        raise UserError(f"there is no run {run}", f"The latest is {view.run}.")
    if transcript is None and not as_json:
        draw(timeline(view, runs, only_failed=failed))
        return
    if failed:
        runs = [_only_failed(each) for each in runs]
    if transcript is None:
        print_json({"issue": view, "runs": runs})
    else:
        _print_transcripts(runs, transcript.strip().lower(), only_failed=failed, as_json=as_json)


def _only_failed(run: p.RunView) -> p.RunView:
    return replace(run, steps=tuple(step for step in run.steps if step.outcome == "failed"))


def _print_transcripts(runs: list[p.RunView], phase: str, *, only_failed: bool, as_json: bool) -> None:
    """Print the transcript of every attempt at a phase, since a later one may go on in an earlier one's session."""
    attempts = [(run, step) for run in runs for step in run.steps if step.kind == "phase"]
    transcripts = [(run, step, _read(step.file)) for run, step in attempts if step.name == phase]
    if not transcripts:
        raise _no_such_phase(phase, [step.name for _, step in attempts], only_failed)
    if not any(text for _, _, text in transcripts):
        raise UserError(f"no transcript of {phase} is kept", "`sequantctl clean` removes them after a week.", "failed")
    if as_json:
        print_json({"transcripts": [{"run": run.run, "step": step, "text": text} for run, step, text in transcripts]})
        return
    for run, step, text in transcripts:
        heading = f"run {run.run}, {step_name(step)}, attempt {step.attempt}"
        if text:
            print_stdout(f"── {heading}: {short_path(step.file or '')}\n\n{text}")
        else:
            print_stderr(f"note: {heading} is not kept")


def _no_such_phase(phase: str, others: list[str], only_failed: bool) -> UserError:
    verb = "failed" if only_failed else "run"
    message = f"no phase {phase!r} has {verb}"
    if others:
        return UserError(message, f"Choose from {', '.join(dict.fromkeys(others))}.")
    return UserError(message, "See `sequantctl status`.")


def _read(file: str | None) -> str | None:
    if not file or not Path(file).exists():
        return None
    return printable(Path(file).read_text(encoding="utf-8", errors="replace"))

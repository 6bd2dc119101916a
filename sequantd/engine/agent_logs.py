"""Gives an agent the whole output of the commands whose results its prompt holds, in a directory that it may read."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import trio

from sequantd.engine.context import Context
from sequantd.model.results import CommandResult
from sequantd.workflow.state import State


async def share_logs(ctx: Context) -> dict[str, Path]:
    """Copy the outputs, with their secrets masked. Return the path of each copy, by what it is the output of."""
    directory = ctx.runtime.paths.logs_for_agents(ctx.state.ref)
    shutil.rmtree(directory, ignore_errors=True)
    mask = ctx.runtime.log.secrets.masker(ctx.state.ref)
    copies = {}
    for title, output_file in _outputs(ctx.state):
        original = Path(output_file)
        if original.is_file():
            copy = directory / original.name
            directory.mkdir(parents=True, exist_ok=True)
            await trio.to_thread.run_sync(_copy_masked, original, copy, mask)
            copies[title] = copy
    return copies


def _copy_masked(original: Path, copy: Path, mask: Callable[[str], str]) -> None:
    copy.write_text(mask(original.read_text(errors="replace")))


def _outputs(state: State) -> Iterator[tuple[str, str]]:
    for where, results in _results(state).items():
        for result in results:
            yield f"`{result.command}` {where}", result.output_file
    for flake in state.current_comparison.flaky if state.current_comparison else ():
        yield f"`{flake.command}` when it failed at first", flake.output_file


def _results(state: State) -> dict[str, tuple[CommandResult, ...]]:
    """Return the results that hold for the head, by what they ran on."""
    on_head = state.current_checks or ()
    if state.current_setup_failure:
        on_head += (state.current_setup_failure,)
    if state.current_commands:
        on_head += tuple(run.result for run in state.current_commands.runs if run.result)
    on_base: tuple[CommandResult, ...] = ()
    if state.current_base_checks:
        on_base += state.current_base_checks.results
    if state.current_base_commands:
        on_base += tuple(run.result for run in state.current_base_commands.runs if run.result)

    results = {"on this commit": on_head, "on the base": on_base}
    if state.current_base_tests:
        results["with the base's tests on the new source"] = state.current_base_tests.results
    if state.current_old_source_tests:
        results["with the new tests on the old source"] = state.current_old_source_tests.results
    return results

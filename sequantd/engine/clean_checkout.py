"""Runs an issue's commands on a version of the source, in the checkout that no agent has touched.

One checkout serves the whole run. It is made and set up when it is first needed, and again if the inputs of its setup
change. Whether that is so is read from the checkout itself, so a step that was interrupted can simply run again.
"""

import math
import os
import re
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import trio

from sequantd.engine.base_results import settings_digest
from sequantd.engine.context import Context
from sequantd.engine.issue_commands import branch_sequencer, clean_sequencer
from sequantd.engine.project_commands import Checked, Sequencer
from sequantd.engine.reports import ALL_TESTS, Selection
from sequantd.engine.steps import services
from sequantd.errors import Outage, StepError
from sequantd.git.clean_checkout import SetupRecord, Version
from sequantd.model.results import CommandResult
from sequantd.process.disk import require_room_for_worktree
from sequantd.workflow.evidence.command_kinds import setup_to_repeat

SHELL_SCRIPT = re.compile(r"([\w-]+/)*[\w-]+\.(ba)?sh|(bin|scripts?)/[\w-]+")


class SetupFailedError(Exception):
    """A service or a setup command failed in the clean checkout."""

    def __init__(self, result: CommandResult) -> None:
        self.result = result


async def run_checks(
    ctx: Context,
    version: Version,
    commands: Sequence[str],
    where: str,
    selection: Selection = ALL_TESTS,
    timeout: float | None = None,
) -> Checked:
    """Run checks on a version. There are no results if a service or the setup fails."""
    try:
        async with prepared(ctx, version, where) as sequencer:
            return await sequencer.run_checks(commands, selection, timeout)
    except SetupFailedError as failed:
        return Checked(setup_failure=failed.result)


@asynccontextmanager
async def on_head(ctx: Context) -> AsyncIterator[Sequencer]:
    """Provide a sequencer for the commands that count: in the clean checkout, unless the settings turn that off."""
    if not ctx.state.run.options.evidence.clean_checkout:
        yield branch_sequencer(ctx)
        return
    async with prepared(ctx, Version(ctx.state.tip.head), where="") as sequencer:
        yield sequencer


@asynccontextmanager
async def prepared(ctx: Context, version: Version, where: str, setup_of: str | None = None) -> AsyncIterator[Sequencer]:
    """Provide a sequencer once the version is in place and set up, and its services run. Raises `SetupFailedError`.

    `where` names the version in progress lines. The dependencies are those of the commit `setup_of`, if that is given.
    """
    checkout = ctx.branch.clean_checkout
    sequencer = clean_sequencer(ctx, where)
    setup_commit = setup_of or version.commit
    record = await _usable_setup(ctx, setup_commit)
    if record is None and version != Version(setup_commit):
        await set_up(ctx, setup_commit)
        record = checkout.recorded_setup()

    try:
        if record is None:
            await _create_and_set_up(ctx, sequencer, setup_commit)
        else:
            await checkout.switch(version, ctx.state.tip.base, keep=record.outputs)
            await _prepare(sequencer, await _commands_to_repeat(ctx, sequencer, record))
        yield sequencer
    finally:
        if ctx.running:
            with _time_to_stop():
                await services.stop_with(ctx, sequencer, len(ctx.running))


async def set_up(ctx: Context, commit: str) -> None:
    """See that the checkout has had a commit's setup. Raises `SetupFailedError`."""
    if await _usable_setup(ctx, commit) is None:
        async with prepared(ctx, Version(commit), where=""):
            pass


async def remove(ctx: Context) -> None:
    """Remove the checkout and the agents' copies of logs, as the run ends. What stays is left to `clean`."""
    shutil.rmtree(ctx.runtime.paths.logs_for_agents(ctx.state.ref), ignore_errors=True)
    with suppress(OSError, Outage, StepError):
        await ctx.bare_branch.clean_checkout.remove()


def selecting(files: Sequence[str], test_files: Sequence[str]) -> Selection:
    """Return the selection of some of the test files, or of all if none is given."""
    if not files:
        return ALL_TESTS
    return Selection(files, other_files=sorted(set(test_files) - set(files)))


async def _create_and_set_up(ctx: Context, sequencer: Sequencer, commit: str) -> None:
    checkout = ctx.branch.clean_checkout
    require_room_for_worktree(ctx.worktree, ctx.runtime.settings.min_free_disk_mb)
    await checkout.create(commit, ctx.state.tip.base)
    await _prepare(sequencer, sequencer.first_setup_commands())
    await checkout.record_setup(commit, _setup_settings(ctx))


async def _prepare(sequencer: Sequencer, setup: Sequence[str]) -> None:
    preparation = await sequencer.prepare(setup)
    if preparation.failure:
        raise SetupFailedError(preparation.failure)


async def _commands_to_repeat(ctx: Context, sequencer: Sequencer, record: SetupRecord) -> tuple[str, ...]:
    options = ctx.state.run.options
    outputs = [path for path in map(os.fsdecode, record.outputs) if path.rstrip("/") not in options.copy]
    return setup_to_repeat(
        sequencer.setup_commands(),
        options.evidence.rebuild,
        outputs,
        services_restarted=bool(options.setup) and any(not service.after_setup for service in options.services),
        scripts={command: await _scripts_of(ctx, record.commit, command) for command in options.setup or ()},
    )


async def _scripts_of(ctx: Context, commit: str, command: str) -> str:
    """Return the text of the project's shell scripts that a command names."""
    texts = []
    for path in sorted(_paths_named_by([command])):
        if SHELL_SCRIPT.fullmatch(path):
            file = await ctx.branch.history.file(commit, path)
            texts.append(file[1] if file else "")
    return "\n".join(texts)


async def _usable_setup(ctx: Context, commit: str) -> SetupRecord | None:
    """Return the setup that the checkout has had, if it is the one that a commit would get."""
    record = ctx.branch.clean_checkout.recorded_setup()
    if record is None or record.settings != _setup_settings(ctx):
        return None
    if record.commit == commit:
        return record
    if not await ctx.branch.history.has(record.commit):
        return None
    setup = ctx.state.run.options.setup
    if setup != () and await ctx.branch.changes_setup_inputs(record.commit, commit, _paths_named_by(setup or ())):
        return None
    return record


def _paths_named_by(commands: Sequence[str]) -> set[str]:
    """Return the words of the commands that may be paths, such as that of a script which they run."""
    words = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", " ".join(commands))}
    if "make" in words:
        words.add("Makefile")
    return words


def _setup_settings(ctx: Context) -> str:
    digest = settings_digest(ctx.runtime.paths, ctx.workplace)
    if ctx.state.run.options.setup:
        return f"{digest} in slot {ctx.state.scheduling.slot}"  # the user's commands may write the slot into a file
    return digest


def _time_to_stop() -> trio.CancelScope:
    """Return a scope in which `down` takes as long as it needs, unless the step is being cancelled."""
    is_cancelled = trio.current_effective_deadline() == -math.inf
    if is_cancelled:
        return trio.move_on_after(services.STOP_SERVICES_SECONDS, shield=True)
    return trio.CancelScope()

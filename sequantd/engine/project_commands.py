"""Runs a repository's services, setup and checks, in their order.

It knows no issue and writes no event. Three callers use it:

- the steps that work in an issue's worktree, which ask for one part at a time (`steps/services.py`, `steps/checks.py`)
- the steps that run everything in the clean checkout (`clean_checkout.py`)
- `sequantctl check` and `merge-check` (`trial.py`)

They differ in how the worktree is kept clean, which is a `CommandWorktree`, and in who is told, which is a `Reporter`.
"""

import math
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import trio
from msgspec.structs import replace

from sequantd.engine.environment import environment_for
from sequantd.engine.reports import ALL_TESTS, Reports, Selection
from sequantd.engine.runtime import Runtime
from sequantd.engine.service_ports import ServicePorts
from sequantd.engine.workplace import CHECKS, SERVICE, SETUP, Workplace
from sequantd.errors import LimitError, Outage, StepError
from sequantd.git.branch import Branch
from sequantd.git.worktree import Edits, Worktree
from sequantd.model.options import Service
from sequantd.model.results import MAX_EDITED_PATHS, CheckEdit, CommandResult
from sequantd.process.environment import Environment
from sequantd.process.mirrors.withheld import REFUSAL
from sequantd.process.runner import Background
from sequantd.settings.lockfiles import default_setup
from sequantd.text import excerpt

POLL_SECONDS = 0.2
# Once `ready` passes, `up` gets this long to finish, or to find that what answered on its port is someone else's.
CONFIRM_SECONDS = 1
LONG_CONFIRM_SECONDS = 20  # if `ready` passed even before `up` was started
CANNOT_RUN = 127  # a shell's exit code for a command that it cannot start
PROJECT_PROGRAMS = (".venv/bin", "node_modules/.bin")  # a person who writes `pytest` or `jest` means the project's own

RunCommand = Callable[[], Awaitable[CommandResult]]


class CommandWorktree(Protocol):
    """What the sequencer needs of the worktree that the commands run in."""

    async def run_and_undo(self, run: RunCommand) -> tuple[CommandResult, Edits | None]:
        """Call `run`, and undo what it changes in tracked files. Return its result, and what was undone."""

    def recording_service(self) -> AbstractAsyncContextManager[None]:
        """Note the files that the block makes as a service's."""

    async def with_git(self, env: Environment, name: str) -> Environment:
        """Return an environment in which git works. Commands that run at the same time need different names."""


class Reporter(Protocol):
    """Tells the log, or a client, what the sequencer is doing."""

    def output_file(self, name: str) -> Path:
        """Return the path for the output of the command that is about to start."""

    async def service_starting(self, service: Service) -> None: ...

    async def service_ready(self, service: Service, result: CommandResult) -> None: ...

    async def service_failed(self, service: Service) -> None: ...

    def service_stopping(self, service: Service) -> None: ...

    async def command_starting(self, purpose: str, command: str) -> None:
        """A setup command or a check is about to start."""

    async def check_edited(self, edit: CheckEdit) -> None: ...

    async def note(self, text: str) -> None: ...


@dataclass(frozen=True)
class ScratchWorktree:
    """A `CommandWorktree` from which nothing is committed, and which is thrown away."""

    worktree: Worktree
    bare_branch: Branch

    async def run_and_undo(self, run: RunCommand) -> tuple[CommandResult, Edits | None]:
        result = await run()
        return result, await self.worktree.discard_unstaged(None)

    def recording_service(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def with_git(self, env: Environment, name: str) -> Environment:
        return await self.bare_branch.with_private_git(env, name)


@dataclass(frozen=True)
class Checked:
    """The results of the checks, and what they changed in tracked files."""

    results: tuple[CommandResult, ...] = ()
    edits: tuple[CheckEdit, ...] = ()
    setup_failure: CommandResult | None = None  # the service or the setup command that kept them from running


@dataclass
class Preparation:
    """The results of the services and the setup commands, each with its purpose, in the order that they ran."""

    results: list[tuple[str, CommandResult]] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.failure is None

    @property
    def failure(self) -> CommandResult | None:
        return next((result for _, result in self.results if not result.passed), None)


@dataclass(frozen=True)
class Sequencer:
    """Runs the repository's commands in one workplace."""

    runtime: Runtime
    workplace: Workplace
    worktree: CommandWorktree
    reporter: Reporter
    running: list[Background]  # the services that are up, in the order of the options. They may outlast the sequencer

    async def prepare(self, setup: Sequence[str]) -> Preparation:
        """Start the services, run the setup, and start the services that need it. The first failure ends this."""
        services = self.workplace.options.services
        preparation = Preparation()
        await self._start_services([each for each in services if not each.after_setup], preparation)
        if preparation.passed:
            for result in await self.run_setup(setup):
                preparation.results.append((SETUP, result))
        if preparation.passed:
            await self._start_services([each for each in services if each.after_setup], preparation)
        return preparation

    # Setup and checks

    def setup_commands(self) -> tuple[str, ...]:
        """Return the setup commands from the settings, or else those that the worktree's lock files call for."""
        options = self.workplace.options
        commands = options.setup
        if commands is None:
            commands = default_setup(self.workplace.worktree)
        if options.wrapper and not commands:
            return ("true",)  # so that a broken wrapper is found here, and not taken for the agent's failure
        return commands

    def first_setup_commands(self) -> tuple[str, ...]:
        """Return what a new clean checkout needs: the setup, and then whatever else `evidence.rebuild` names."""
        setup = self.setup_commands()
        rebuild = self.workplace.options.evidence.rebuild or ()
        return (*setup, *(command for command in rebuild if command not in setup))

    async def run_setup(self, commands: Sequence[str]) -> list[CommandResult]:
        """Run setup commands, up to the first that fails."""
        env = self._environment(SETUP)
        results = []
        for command in commands:
            result, _ = await self._run_and_undo(SETUP, command, env)
            results.append(result)
            if not result.passed:
                break
        return results

    async def run_checks(
        self, commands: Sequence[str], selection: Selection = ALL_TESTS, timeout: float | None = None
    ) -> Checked:
        """Run every one of the checks, whether or not an earlier one failed. `timeout` may shorten that of each."""
        env = self._reports.environment(self._environment(CHECKS), selection)
        results = []
        check_edits = []
        for command in commands:
            result, edits = await self._run_with_reports(CHECKS, command, env, timeout)
            results.append(result)
            if edits:
                check_edits.append(self._check_edit(command, edits))
                await self.reporter.check_edited(check_edits[-1])
        return Checked(tuple(results), tuple(check_edits))

    async def run_evidence(self, commands: Sequence[str]) -> list[CommandResult]:
        """Run criteria's evidence commands as checks are run, with the project's own programs first on the PATH."""
        env = self._reports.environment(self._environment(CHECKS), ALL_TESTS)
        path = env.with_defaults(self.runtime.environments.base).variables.get("PATH", os.defpath)
        own = [str(self.workplace.worktree / directory) for directory in PROJECT_PROGRAMS]
        env = env.plus({"PATH": ":".join([*own, path])})
        results = []
        for command in commands:
            result, _ = await self._run_with_reports("evidence", command, env, timeout=None)
            results.append(result)
        return results

    @property
    def _reports(self) -> Reports:
        workplace = self.workplace
        return Reports(self.runtime.paths.reports(workplace.name), workplace.worktree, workplace.options.test_reports)

    async def _run_with_reports(
        self, purpose: str, command: str, env: Environment, timeout: float | None
    ) -> tuple[CommandResult, Edits | None]:
        reports = self._reports
        await self.runtime.runner.empty(reports.directory)
        earlier = await reports.existing()
        result, edits = await self._run_and_undo(purpose, command, env, timeout)
        return await reports.add_to(result, earlier), edits

    async def _run_and_undo(
        self, purpose: str, command: str, env: Environment, timeout: float | None = None
    ) -> tuple[CommandResult, Edits | None]:
        """Run a command, and undo its edits. Otherwise a check that fixes files would let the next one pass."""
        seconds = min(timeout or math.inf, self.workplace.options.timeout)

        async def run() -> CommandResult:
            await self.reporter.command_starting(purpose, command)
            result = await self._run(command, env, seconds, f"{purpose}.log")
            if not result.passed and (purpose == SETUP or REFUSAL.search(result.output)):
                return self._with_what_was_withheld(result, env)
            return result

        return await self.worktree.run_and_undo(run)

    def _with_what_was_withheld(self, result: CommandResult, env: Environment) -> CommandResult:
        """Return a failed command's result, with a note on any package manager's credentials that it did not get."""
        target = self.workplace.target
        options = self.workplace.options
        sandboxed = env.sandbox is not None
        withheld = self.runtime.environments.withheld(
            options, env.variables, Path(target.checkout), sandboxed=sandboxed
        )
        if not withheld:
            return result
        note = f"Under sequantd, {withheld.summary}. {withheld.remedy(options, target)}"
        return replace(result, output=f"{result.output}\n\n{note}")

    def _check_edit(self, command: str, edits: Edits) -> CheckEdit:
        patch = self.runtime.log.secrets.mask(edits.patch.decode(errors="replace"), self.workplace.name)
        return CheckEdit(command, edits.paths[:MAX_EDITED_PATHS], excerpt(patch))

    # Services

    async def start_service(self, service: Service) -> CommandResult:
        """Start a service, and wait until it is ready. Even one that fails counts as running, and has to be stopped."""
        await self.reporter.service_starting(service)
        async with self.worktree.recording_service():
            result = await self._bring_up(service)
        if result.passed:
            await self.reporter.service_ready(service, result)
        else:
            await self.reporter.service_failed(service)
        return result

    async def dead_service(self) -> tuple[Service, Background] | None:
        """Return the first service that has exited or is no longer ready, with its processes."""
        for service, background in zip(self.workplace.options.services, self.running, strict=False):
            if background.failure is not None or not await self._is_still_ready(service):
                return service, background
        return None

    async def stop_services(self, count: int) -> list[CommandResult]:
        """Stop the first `count` services, last first, and return the results of their `down` commands.

        Whatever goes wrong, the rest are stopped all the same. After a restart `count` can exceed those in `running`.
        """
        results = []
        try:
            for service in reversed(self.workplace.options.services[:count]):
                if service.down:
                    self.reporter.service_stopping(service)
                    results.append(await self._run_down(service.down, service.timeout))
        finally:
            await end_processes(self.running)
        if self.workplace.isolation.network:
            await self.workplace.isolation.network.update_forwards()
        with suppress(OSError):
            await self._empty_temporary_directory()
        return results

    async def _start_services(self, services: Sequence[Service], preparation: Preparation) -> None:
        for service in services:
            result = await self.start_service(service)
            preparation.results.append((SERVICE, result))
            if not result.passed:
                return

    async def _bring_up(self, service: Service) -> CommandResult:
        began = trio.current_time()
        env = self._environment(SERVICE)
        if not self.running:
            await self._empty_temporary_directory()
        ready_beforehand = False
        if service.ready:
            ready_beforehand = (await self._run_ready(service, env)).passed

        up_env = await self.worktree.with_git(env, f"service-{len(self.running)}")
        output_file = self.reporter.output_file("service.log")
        ports = await ServicePorts.before_start(self.workplace, service, env)
        background = await self.runtime.runner.start(service.up, self.workplace.worktree, up_env, output_file)
        self.running.append(background)
        exit_code, last_probe = await self._wait_until_ready(service, background, env, ready_beforehand)
        if ports and exit_code == 0:
            for note in await ports.forward(background):
                await self.reporter.note(note)

        output = background.output
        if exit_code and ready_beforehand:
            output += f"\nSomething else had answered `{service.ready}` before this was started."
        elif exit_code is None and last_probe:
            output += f"\n$ {service.ready}\n{last_probe.output}"
        elif exit_code is None:
            output += "\nOne that stays in the foreground needs `ready`."
        duration = round(trio.current_time() - began, 3)
        limit = None if exit_code == 0 else background.limit_reached
        return CommandResult(service.up, exit_code, duration, excerpt(output), str(background.file), limit=limit)

    async def _wait_until_ready(
        self, service: Service, background: Background, env: Environment, ready_beforehand: bool
    ) -> tuple[int | None, CommandResult | None]:
        """Return 0 once the service is ready, its exit code if it fails, or None if it runs out of time.

        The second value is the last result of its `ready` command.
        """
        confirm_seconds = LONG_CONFIRM_SECONDS if ready_beforehand else CONFIRM_SECONDS
        exit_code = None
        probe = None
        with trio.move_on_after(service.timeout):
            if service.ready is None:
                await background.returned()
            while service.ready and background.failure is None:
                probe = await self._run_ready(service, env)
                if probe.passed:
                    exit_code = 0  # which stands if the time runs out while it is being confirmed
                    with trio.move_on_after(confirm_seconds):
                        await background.returned()
                    break
                await trio.sleep(POLL_SECONDS)
            exit_code = background.failure or 0
        return exit_code, probe

    async def _is_still_ready(self, service: Service) -> bool:
        if not service.ready:
            return True
        return (await self._run_ready(service, self._environment(SERVICE))).passed

    async def _run_ready(self, service: Service, env: Environment) -> CommandResult:
        assert service.ready
        return await self._run(service.ready, env, service.timeout, "service-ready.log")

    async def _run_down(self, command: str, timeout: float) -> CommandResult:
        try:
            return await self._run(command, self._environment(SERVICE), timeout, "service-down.log")
        except (OSError, Outage, StepError) as error:
            return CommandResult(command, CANNOT_RUN, 0, str(error))

    async def _empty_temporary_directory(self) -> None:
        """Empty `SEQUANT_TMP`, where services keep their data."""
        await self.runtime.runner.empty(self.runtime.paths.scratch(self.workplace.name))

    # Any command

    def _environment(self, purpose: str) -> Environment:
        return environment_for(self.runtime, self.workplace, purpose)

    async def _run(self, command: str, env: Environment, timeout: float, output_name: str) -> CommandResult:
        env = await self.worktree.with_git(env, "command")
        output_file = self.reporter.output_file(output_name)
        return await self.runtime.runner.run(command, self.workplace.worktree, env, timeout, output_file)


def require_within_limits(*results: CommandResult | None) -> None:
    """Fail the step if a command failed at a limit. A check would otherwise be excused for doing so on the base too."""
    for result in results:
        if result and result.limit:
            raise LimitError(f"`{result.command}`", result.limit, result.output)


async def end_processes(running: list[Background]) -> None:
    """End the services' processes, last first, without running their `down` commands."""
    while running:
        await running.pop().end()

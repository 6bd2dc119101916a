"""A trial: a repository's services, setup and checks in a scratch worktree, with no issue and no agent.

`sequantctl check` runs one on the base, and `sequantctl merge-check` runs one with several branches merged.
A backtest's judge runs them in a private clone.
"""

import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import trio

from sequantd.engine.base_results import BaseResults
from sequantd.engine.environment import bare_environment, environment_for
from sequantd.engine.isolation import isolated
from sequantd.engine.project_commands import Checked, ScratchWorktree, Sequencer
from sequantd.engine.runtime import Runtime
from sequantd.engine.steps.services import STOP_SERVICES_SECONDS
from sequantd.engine.workplace import CHECKS, HOOKS, SERVICE, Workplace
from sequantd.git.history import History
from sequantd.git.worktree import Worktree
from sequantd.model import events as ev
from sequantd.model.issue import Target
from sequantd.model.options import Options, Service
from sequantd.model.results import CHANGED_FILES, CheckEdit, CommandResult
from sequantd.process.disk import require_room_for_worktree
from sequantd.protocol import CommandView, HostView
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.scheduler.schedule import Lease, free_slot, slots_in_use

REMOVE_SECONDS = 20

SendProgress = Callable[[str], Awaitable[None]]  # sends a line to the waiting client


@dataclass(frozen=True)
class _ClientReporter:
    """The `Reporter` that tells the waiting client."""

    runtime: Runtime
    name: str
    progress: SendProgress
    on_base: bool = False  # the checks are being repeated without the merged branches
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def output_file(self, name: str) -> Path:
        # Nothing is logged between two commands, so the log's position alone would not tell their files apart.
        return self.runtime.paths.outputs(self.name) / f"{self.runtime.log.seq:08}-{next(self.numbers)}-{name}"

    async def service_starting(self, service: Service) -> None:
        await self.progress(f"service: {service.up}")

    async def service_ready(self, service: Service, result: CommandResult) -> None:
        pass  # the client gets all results at the end

    async def service_failed(self, service: Service) -> None:
        pass

    def service_stopping(self, service: Service) -> None:
        pass  # the client may be gone by now

    async def command_starting(self, purpose: str, command: str) -> None:
        if self.on_base:
            await self.progress(f"{purpose} on the base: {command}")
        else:
            await self.progress(f"{purpose}: {command}")

    async def note(self, text: str) -> None:
        await self.progress(f"note: {text}")

    async def check_edited(self, edit: CheckEdit) -> None:
        if not self.on_base:
            await self.progress(f"note: `{edit.command}` changes tracked files, such as {edit.paths[0]}")


@dataclass
class Trial:
    """A trial that is under way. Its `results` are complete once `open_trial` has stopped the services."""

    base: str  # the base branch
    commit: str  # the base's commit, at which the worktree starts
    worktree: Worktree
    history: History
    _sequencer: Sequencer
    _reporter: _ClientReporter
    results: list[CommandView] = field(default_factory=list)

    async def run_commands(self) -> Checked:
        """Run the services, the setup and the checks."""
        preparation = await self._sequencer.prepare(self._sequencer.first_setup_commands())
        for purpose, result in preparation.results:
            self._add_result(purpose, result)
        if not preparation.passed:
            return Checked(setup_failure=preparation.failure)
        checked = await self._sequencer.run_checks(self._sequencer.workplace.options.checks)
        for result in checked.results:
            self._add_result(CHECKS, result)
        return checked

    async def run_again(self, checks: Sequence[str]) -> Checked:
        """Repeat some of the checks after `run_commands`, to tell whether they are flaky."""
        return await self._sequencer.run_checks(checks)

    async def check_base(self, *, cached: bool) -> None:
        """Run the commands on the base, and keep the results for the issues. With `cached`, kept ones will do."""
        runtime = self._sequencer.runtime
        kept = BaseResults(runtime.paths, self._sequencer.workplace)
        stored = kept.load(self.commit) if cached else None
        if stored is None:
            checked = await self.run_commands()
            kept.save(self.commit, checked, runtime.clock())
            return
        await self._reporter.progress(f"note: nothing ran; these results are from {stored.time:%Y-%m-%d %H:%M} UTC")
        for result in stored.results:
            self._add_result(CHECKS, result)

    async def fail_checks_with_new_edits(self, edits: tuple[CheckEdit, ...]) -> None:
        """Count the checks that made these edits as failed, except those that change the same files on the base.

        This puts the worktree back at the base's commit.
        """
        if not edits:
            return
        await self.worktree.git.output(self.worktree.path, "reset", "-q", "--hard", self.commit)
        sequencer = replace(self._sequencer, reporter=replace(self._reporter, on_base=True))
        for edit in edits:
            on_base = await sequencer.run_checks([edit.command])
            if edit.beyond(on_base.edits):
                self.results = [_failed_for(edit, result) for result in self.results]

    async def hosts(self) -> list[HostView]:
        """Return the hosts that were asked for, if there is an allow-list."""
        network = self._sequencer.workplace.isolation.network
        if network is None:
            return []
        registries = await self._sequencer.runtime.registries.hosts()
        views = []
        for host in sorted(network.reached):
            allowed_by = registries.get(host)
            if allowed_by is None and network.allow_list.lists_name(host):
                allowed_by = "sandbox.allowHosts"
            views.append(HostView(host.name, host.port, host.entry, allowed_by))
        return views + [HostView.refused(refusal) for refusal in network.refused_since(0)]

    async def stop_services(self) -> None:
        with trio.move_on_after(STOP_SERVICES_SECONDS, shield=True):
            for result in await self._sequencer.stop_services(len(self._sequencer.running)):
                self._add_result(SERVICE, result)

    def _add_result(self, purpose: str, result: CommandResult) -> None:
        secrets = self._sequencer.runtime.log.secrets
        view = CommandView(
            kind=purpose,
            command=result.command,
            passed=result.passed,
            outcome=result.outcome,
            duration=result.duration,
            output=secrets.mask(result.output, self._sequencer.workplace.name),
            output_file=result.output_file,
            tests=result.tests,
            report_error=result.report_error,
        )
        self.results.append(view)


@asynccontextmanager
async def open_trial(
    runtime: Runtime,
    name: str,
    target: Target,
    options: Options,
    progress: SendProgress,
    *,
    any_public_host: bool = False,
) -> AsyncIterator[Trial]:
    """Wait for a slot, and make a scratch worktree of the base. Leaving the block stops the services and removes it.

    The trial's files and secrets are kept under `name`, whose lock the caller holds.
    """
    require_room_for_worktree(runtime.paths.worktrees, runtime.settings.min_free_disk_mb)
    lease = Lease(target.project, free_slot(slots_in_use(runtime.log.queue(), runtime.leases)))
    path = runtime.paths.clean_checkout(name)
    workplace = Workplace(name, issue=None, slot=lease.slot, worktree=path, target=target, options=options, clean=True)

    for_backtest = target.origin is not None
    runtime.log.append(DAEMON, ev.TrialStarted(target.checkout, lease.slot, for_backtest))
    # The lease counts against the repository's limit from the start, so that no queued issue slips in ahead.
    runtime.leases.append(lease)
    success = False
    try:
        await _wait_for_slot(runtime, target, options.slots, progress)
        async with (
            runtime.drain.step(),
            isolated(runtime, options, any_public_host=any_public_host) as isolation,
            _in_scratch_worktree(runtime, replace(workplace, isolation=isolation), progress) as trial,
        ):
            yield trial
        success = all(result.passed for result in trial.results)
    finally:
        runtime.leases.remove(lease)
        await runtime.log.append_with_retry({DAEMON: [ev.TrialEnded(target.checkout, success, for_backtest)]})


async def _wait_for_slot(runtime: Runtime, target: Target, limit: int | None, progress: SendProgress) -> None:
    """Wait until fewer than `limit` of the repository's issues are active."""

    def all_busy() -> bool:
        active = [entry for entry in runtime.log.queue() if entry.active and entry.project == target.project]
        return limit is not None and len(active) >= limit

    if all_busy():
        await progress(f'waiting: all {limit} of the repository\'s "slots" are busy')
    while all_busy():
        await runtime.log.next_append(lambda record: not isinstance(record.event, ev.Progress))


@asynccontextmanager
async def _in_scratch_worktree(runtime: Runtime, workplace: Workplace, progress: SendProgress) -> AsyncIterator[Trial]:
    branch = runtime.branch(workplace, environment_for(runtime, workplace, HOOKS))
    bare_branch = runtime.branch(workplace, bare_environment(runtime, workplace))
    base, commit = await branch.fetch_base(workplace.options.base)
    await progress(f"on {base} at {commit[:7]}, in slot {workplace.slot}")
    worktree = branch.clean_checkout.worktree
    reporter = _ClientReporter(runtime, workplace.name, progress)
    sequencer = Sequencer(runtime, workplace, ScratchWorktree(worktree, bare_branch), reporter, running=[])
    trial = Trial(base, commit, worktree, branch.history, sequencer, reporter)
    try:
        await branch.clean_checkout.create(commit, base=commit)
        yield trial
    finally:
        await trial.stop_services()
        with trio.move_on_after(REMOVE_SECONDS, shield=True):
            await branch.clean_checkout.remove()


def _failed_for(edit: CheckEdit, result: CommandView) -> CommandView:
    """Return the result as a failure, if it is that of the check which made the edit and otherwise passed."""
    if result.kind == CHECKS and result.command == edit.command and result.passed:
        return msgspec.structs.replace(result, passed=False, outcome=CHANGED_FILES, output=edit.patch)
    return result

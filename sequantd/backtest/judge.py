"""Runs a real pull request's tests: without its fix, with it, and on an agent's change.

Each time they get a new clone and new caches, with the project's own setup and checks. An agent's code runs there, so
that clone has the real tests and never the real fix.
"""

import hashlib
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from sequantd.admission.preflight import without_agent
from sequantd.admission.project import Project
from sequantd.backtest import real_files
from sequantd.backtest.blindfold import Blindfold
from sequantd.backtest.clones import BASE_BRANCH, Clone
from sequantd.backtest.expected_tests import Expected, expected_tests, passing, why_wrong
from sequantd.engine.base_results import settings_digest
from sequantd.engine.context import Context
from sequantd.engine.reports import read_tests
from sequantd.engine.runtime import Runtime
from sequantd.engine.trial import Trial, open_trial
from sequantd.engine.workplace import Workplace
from sequantd.errors import StepError, UserError
from sequantd.git.branch import Branch
from sequantd.git.change import Change, with_old_harness
from sequantd.git.left_out import replace_file
from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.backtest import Case
from sequantd.model.issue import Target
from sequantd.model.options import Flags, Options
from sequantd.model.reported_tests import CheckRun
from sequantd.model.results import CommandResult
from sequantd.process.environment import Environment
from sequantd.settings.layers import REPOSITORY_FILE
from sequantd.settings.run_files import RunFiles, save_run_files
from sequantd.text import one_line
from sequantd.workflow.state import State


class SetupFailedError(StepError):
    """A service or a setup command failed, so no test ran."""


@dataclass(frozen=True)
class Judge:
    """The judge of one project's backtests. It does one thing at a time."""

    runtime: Runtime
    project: Project
    options: Options
    clone: Clone
    expected_in: Path  # the directory for each case's `Expected`
    _turn: trio.Lock = field(default_factory=trio.Lock)

    async def real_change(self, before: str, after: str) -> Change:
        """Return the paths that differ between two commits of the user's clone, by their part in the change."""
        return await self._users_branch.change(after, before)

    async def unclear_files(self, before: str, after: str, real: Change) -> list[str]:
        """Return the new files that a real test names, and that may as well be its input as a part of the fix."""
        history = self._users_branch.history
        new = [path for path in real_files.may_be_fixtures(real) if not await history.has_file(before, path)]
        if not new:
            return []
        texts = []
        for path in real.tests:
            content = await history.regular_file(after, path) or b""
            texts.append(content.decode(errors="replace"))
        return await trio.to_thread.run_sync(real_files.named_in, texts, new)

    async def expected(self, case: Case) -> Expected:
        """Return the tests that decide a case. Finding them takes two setups, so they are kept in a file."""
        file = self._file_for(case)
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return await trio.to_thread.run_sync(codec.decode, file.read_bytes(), Expected)

        async with self._own_clone(case.after) as target:
            after = await self._run(target, again_if=lambda runs: False)
        real = await self.real_change(case.before, case.after)

        def compared_with(before: Sequence[CheckRun]) -> Expected:
            return expected_tests(before, after, fix=[*real.sources, *real.documents])

        async with self._own_clone(case.before) as target:
            paths = [*real_files.of_the_tests(real), *real.manifests]
            await self.clone.lay_over(self.project.checkout, case.before, case.after, paths, texts={})
            before = await self._run(target, again_if=lambda runs: bool(compared_with(runs).fixed))
        expected = await trio.to_thread.run_sync(compared_with, before)

        cut_short = [run.result for run in after if run.result.exit_code is None or run.result.limit]
        if cut_short:
            raise StepError("environment", f"`{cut_short[0].command}` {cut_short[0].outcome} with the real fix.")
        if not passing(after):
            raise StepError("environment", f"Nothing passes with the real fix. {self._describe(after[0].result)}")
        file.parent.mkdir(parents=True, exist_ok=True)
        replace_file(file, codec.encode(expected))
        return expected

    async def verdict(self, case: Case, state: State, work: Clone) -> ev.BacktestJudged:
        """Judge the commit that a run has called ready. Raises `StepError` if that says nothing about the commit."""
        head = state.tip.head
        expected = await self.expected(case)
        if not expected.fixed:
            raise StepError("environment", "With the present settings, no test fails before and passes after.")

        paths, texts = await self._real_tests_for(case, expected, Context(self.runtime, state).bare_branch, head)
        try:
            async with self._own_clone(case.before) as target:
                await self.clone.fetch(self.project.checkout, work, head)
                await self.clone.lay_over(self.project.checkout, head, case.after, paths, texts)
                reason = await self._why_wrong(target, expected)
        except SetupFailedError as error:
            reason = error.failure.message
        if reason is None:
            return ev.BacktestJudged(head, solved=True)
        await self.require_working_machine(case)
        return ev.BacktestJudged(head, solved=False, detail=reason)

    async def require_working_machine(self, case: Case) -> None:
        """Raise `StepError` unless the real fix still passes. Only then is a failed test the agent's doing."""
        expected = await self.expected(case)
        async with self._own_clone(case.after) as target:
            reason = await self._why_wrong(target, expected)
        if reason:
            raise StepError("environment", f"The machine may be broken, since even the real fix now {reason}.")

    async def _why_wrong(self, target: Target, expected: Expected) -> str | None:
        """Run the checks on the clone's base, and return which of the expected tests it does not pass."""

        def reason_in(runs: Sequence[CheckRun]) -> str | None:
            return why_wrong(expected, passing(runs))

        runs = await self._run(target, again_if=lambda runs: reason_in(runs) is not None)
        return await trio.to_thread.run_sync(reason_in, runs)

    async def _real_tests_for(
        self, case: Case, expected: Expected, work: Branch, head: str
    ) -> tuple[list[str], dict[str, str]]:
        """Return the paths to take from the real pull request, and the texts of files that are partly taken from it.

        Whatever the agent did to tests, or to what runs them, is undone. It gets the real manifests unless it has
        changed any, since the real tests may need a new dependency.
        """
        real = await self.real_change(case.before, case.after)
        own = await work.change(head, case.before)
        tests_are_named = all(test.name for test in (*expected.fixed, *expected.kept))
        paths = real_files.of_the_tests(real) + real_files.to_undo(own, tests_are_named=tests_are_named)
        if not own.manifests:
            return paths + real.manifests, {}
        texts = {}
        for path in {*own.manifests, *real.manifests}:
            real_text = await self._users_branch.history.regular_file(case.after, path) or b""
            own_text = await work.history.regular_file(head, path)
            if own_text is not None and (real_text or path.endswith(".toml")):  # empty TOML is valid, unlike JSON
                text = with_old_harness(path, real_text.decode(errors="replace"), own_text.decode(errors="replace"))
                if text is not None:
                    texts[path] = text
        return paths, texts

    @asynccontextmanager
    async def _own_clone(self, commit: str) -> AsyncIterator[Target]:
        async with self._turn:
            try:
                yield await self.clone.create(self.project, commit, self.options.copy)
            finally:
                with trio.CancelScope(shield=True):
                    await self.clone.remove()

    async def _run(self, target: Target, again_if: Callable[[Sequence[CheckRun]], bool]) -> list[CheckRun]:
        """Run the setup and the checks on the clone's base. `again_if` says whether flaky tests could matter."""
        async with open_trial(self.runtime, self.clone.name, target, self.options, _say_nothing) as trial:
            checked = await trial.run_commands()
            if checked.setup_failure:
                message = f"Setup failed. {self._describe(checked.setup_failure)}{await _refusals(trial)}"
                raise SetupFailedError("environment", message)
            runs = list((await read_tests(checked.results)).values())
            for _ in range(self.options.evidence.reruns):
                failed = [result.command for result in checked.results if not result.passed]
                if not await trio.to_thread.run_sync(again_if, runs):
                    break
                checked = await trial.run_again(failed)
                runs += (await read_tests(checked.results)).values()
        return runs

    def _describe(self, failed: CommandResult) -> str:
        """Return how a command failed, with the last line of its output."""
        output = self.runtime.log.secrets.mask(failed.output, self.clone.name)
        last_line = one_line(output.strip().rpartition("\n")[2], 120)
        return f"`{failed.command}` {failed.outcome}: {last_line or 'no output'} (see {failed.output_file})."

    @property
    def _users_branch(self) -> Branch:
        return self.runtime.branch(self._users_workplace, Environment())

    @property
    def _users_workplace(self) -> Workplace:
        """The user's checkout, in which nothing is run."""
        return Workplace(self.clone.name, None, 0, self.project.checkout.root, self.project.target(None), self.options)

    def _file_for(self, case: Case) -> Path:
        settings = settings_digest(self.runtime.paths, self._users_workplace)
        inputs = codec.encode([case.before, case.after, settings, self.options.test_paths])
        return self.expected_in / f"{hashlib.sha256(inputs).hexdigest()[:32]}.json"


@asynccontextmanager
async def open_judge(runtime: Runtime, blind: Blindfold, directory: Path, timeout: int | None) -> AsyncIterator[Judge]:
    """Provide the judge, with the project's variables. The caller holds the lock of `directory`."""
    project = blind.project
    clone = Clone.of_judge(runtime.paths, directory)
    resolved = await without_agent(runtime, clone.name, project, Flags(timeout=timeout), has_forge=False)
    if not resolved.options.checks:
        message = f'a backtest needs the tests, and there are no "checks" in {project.checkout.root / REPOSITORY_FILE}'
        raise UserError(message, "Run `sequantctl init`, and try the result with `sequantctl check`.")
    save_run_files(runtime.paths, clone.name, resolved.run_files)
    try:
        options = replace(blind.applied_to(resolved.options), base=BASE_BRANCH)
        yield Judge(runtime, project, options, clone, directory / "tests")
    finally:
        save_run_files(runtime.paths, clone.name, RunFiles())  # which removes the file, and the secrets in it


async def _refusals(trial: Trial) -> str:
    refused = [host.entry for host in await trial.hosts() if not host.allowed_by]
    if not refused:
        return ""
    return f" The allow-list refused {', '.join(refused)}: see sandbox.allowHosts."


async def _say_nothing(text: str) -> None:
    """Drop a trial's progress. Each of its commands would be listed three times for each case."""

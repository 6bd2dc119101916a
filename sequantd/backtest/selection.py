"""Chooses a backtest's cases from the repository's merged pull requests."""

from collections.abc import Collection
from dataclasses import dataclass

import trio
from msgspec.structs import replace

from sequantd.admission.project import Project
from sequantd.backtest.history import commit_before, why_unsuitable
from sequantd.backtest.judge import Judge
from sequantd.backtest.real_files import build_files
from sequantd.engine.runtime import Runtime
from sequantd.engine.trial import SendProgress
from sequantd.errors import StepError, UserError
from sequantd.forge.forge import MergedPull
from sequantd.git.entries import GITLINK
from sequantd.git.remote import Remote
from sequantd.model.backtest import Case, PassedOver, Selection
from sequantd.model.issue import Issue
from sequantd.model.refs import IssueRef
from sequantd.settings.layers import trust_options

MIN_PULLS = 100  # that are asked for
PULLS_PER_CASE = 20
MAX_FAILURES_IN_A_ROW = 5  # of setup. Older commits would hardly do better


class UnsuitableError(Exception):
    """A pull request makes no case, for the reason given."""


async def select_cases(runtime: Runtime, judge: Judge, last: int, progress: SendProgress) -> Selection:
    """Return the latest cases, up to `last` of them."""
    project = judge.project
    base, tip = await _fetch_history(project)
    pulls = await runtime.hosts.forge(project.repo).merged_pulls(max(MIN_PULLS, PULLS_PER_CASE * last))
    examiner = _Examiner(runtime, judge, base, tip, {pull.commit for pull in pulls}, progress)
    cases: list[Case] = []
    passed_over = []
    failures = 0
    for pull in pulls:
        try:
            cases.append(await examiner.case_of(pull, taken=[case.issue for case in cases]))
            failures = 0
        except UnsuitableError as reason:
            passed_over.append(PassedOver(pull.pr, str(reason)))
        except StepError as error:
            passed_over.append(PassedOver(pull.pr, f"could not be tried. {error.failure.message}"))
            failures += 1
        if failures == MAX_FAILURES_IN_A_ROW:
            await progress(f"note: {failures} in a row could not be tried, so no older one is looked at")
            break
        if len(cases) == last:
            break
    # It is logged in the daemon's stream, where a project's secrets are not masked.
    return runtime.log.secrets.masked(Selection(tuple(cases), tuple(passed_over)), judge.clone.name)


async def issue_of(runtime: Runtime, project: Project, case: Case) -> Issue:
    """Return the issue as it was before the pull request was opened."""
    tracker = runtime.hosts.tracker(case.issue, trust_options(project.layers.settings))
    return await tracker.read_as_of(case.issue, case.opened)


async def _fetch_history(project: Project) -> tuple[str, str]:
    """Fetch the base branch with all of its history. Return its name and its commit."""
    target = project.target(project.repo)
    assert target.remote
    checkout = project.checkout
    if any(checkout.common_dir.glob("objects/pack/*.promisor")):
        message = f"{checkout.root} is a partial clone, and lacks the files of older commits"
        raise UserError(message, "Run the backtest in a clone that was made without --filter.")
    remote = Remote(checkout.within(target), target.remote)
    configured = project.layers.settings.run.default_base
    named = [configured.removeprefix(f"{target.remote}/")] if configured else []
    tips = await remote.tips(*named)
    base = named[0] if named else tips.default
    tip = await remote.fetch_listed(base, tips) if base else None
    if base is None or tip is None:
        message = f"the remote {target.remote} has no branch {base or 'by default'}"
        raise UserError(message, "Set run.defaultBase to the branch that pull requests are merged into.")
    await remote.deepen(base)
    return base, tip


@dataclass(frozen=True)
class _Examiner:
    """Finds out whether pull requests make cases, asking the cheapest questions first."""

    runtime: Runtime
    judge: Judge
    base: str
    tip: str
    merge_commits: Collection[str]
    progress: SendProgress

    async def case_of(self, pull: MergedPull, taken: Collection[IssueRef]) -> Case:
        """Return a pull request's case, or raise `UnsuitableError`."""
        project = self.judge.project
        if not pull.closes:
            raise UnsuitableError("closed no issue")
        if len(pull.closes) > 1:
            raise UnsuitableError("closed several issues")  # its tests would ask for more than any one of them does
        if pull.closes[0] in taken:
            raise UnsuitableError("closed an issue that a later one closed again")

        before = await self._commit_before(pull)
        await self._require_fair_files(before, pull.commit)

        case = Case(pull.closes[0], "", pull.pr, pull.opened, before, pull.commit)
        try:
            issue = await issue_of(self.runtime, project, case)
        except UserError as error:
            raise UnsuitableError(f"closed an issue that cannot be read: {error.message}") from error

        name = self.runtime.hosts.words(project.repo).pull_name(pull.pr.number)
        await self.progress(f"trying the tests of {name} before and after it")
        expected = await self.judge.expected(case)
        if not expected.fixed:
            raise UnsuitableError("has no test that fails before and passes after")
        if expected.broken:
            raise UnsuitableError("breaks a test here that passed before")  # so even it would not be called ready
        by_exit_code = any(not test.name for test in expected.fixed)
        return replace(case, title=issue.title, tests=len(expected.fixed), by_exit_code=by_exit_code)

    async def _require_fair_files(self, before: str, after: str) -> None:
        """Raise `UnsuitableError` unless the changed files fall into tests and a fix that can be hidden."""
        change = await self.judge.real_change(before, after)
        reason = why_unsuitable(change)
        if reason:
            raise UnsuitableError(reason)
        checkout = self.judge.project.checkout
        entries = await checkout.git.output_bytes(
            checkout.root, "diff-tree", "-r", "--ignore-submodules=none", before, after
        )
        if any(GITLINK in line[1:].split()[:2] for line in entries.splitlines()):  # the old mode and the new
            raise UnsuitableError("moves a submodule, whose later history an agent could read")
        built_with = build_files(change)
        if built_with:
            raise UnsuitableError(f"changes {built_with[0]}, which may both build the fix and run the tests")
        unclear = await self.judge.unclear_files(before, after, change)
        if unclear:
            raise UnsuitableError(f"adds {unclear[0]}, which a test names. If it is a fixture, add it to tests.paths")

    async def _commit_before(self, pull: MergedPull) -> str:
        project = self.judge.project
        checkout = project.checkout
        is_ancestor = ("merge-base", "--is-ancestor", "--end-of-options", pull.commit, self.tip)
        if await checkout.git.output_or_none(checkout.root, *is_ancestor) is None:
            raise UnsuitableError(f"is not in the history of {self.base}")
        subjects = await self.runtime.hosts.forge(project.repo).commit_subjects(pull.pr.number)
        before = await trio.to_thread.run_sync(
            commit_before, checkout.common_dir, pull.commit, subjects, self.merge_commits
        )
        if before is None:
            raise UnsuitableError("has no commit before it")
        return before

"""A scratch worktree in which `doctor` starts programs with a run's variables, wrapper and sandbox."""

import shutil
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import trio

from sequantd.admission.preflight import without_agent
from sequantd.admission.project import Project
from sequantd.agents.driver import GuardScope, Job
from sequantd.engine.environment import bare_environment, environment_for
from sequantd.engine.runtime import Runtime
from sequantd.engine.trial import REMOVE_SECONDS
from sequantd.engine.workplace import HOOKS, Isolation, Workplace
from sequantd.git.branch import Branch
from sequantd.model.issue import Target
from sequantd.model.options import AgentSettings, Assignment, Flags, Options
from sequantd.model.phases import EXEC, named
from sequantd.process.environment import Environment
from sequantd.scheduler.schedule import free_slot, slots_in_use
from sequantd.settings.run_files import RunFiles, save_run_files

LOCK = "doctor"  # held for as long as there is a rehearsal, so that `clean` leaves its worktree alone


@dataclass(frozen=True)
class Rehearsal:
    """A workplace in which nothing has been set up. Without a `branch` it is only an empty directory."""

    runtime: Runtime
    workplace: Workplace
    branch: Branch | None = None

    async def environment(self, purpose: str, *, clean: bool = True) -> Environment:
        """Return what a run's programs get for this purpose."""
        environment = environment_for(self.runtime, replace(self.workplace, clean=clean), purpose)
        if self.branch is None:
            return environment
        return await self.branch.with_private_git(environment, "reader")

    async def job(
        self, assignment: Assignment, settings: AgentSettings | None, mcp: Mapping[str, Mapping[str, Any]]
    ) -> Job:
        """Return the job of an exec phase, with no prompt."""

        async def is_tracked(path: str) -> bool:
            return False

        options = self.workplace.options
        paths = self.runtime.paths
        return Job(
            phase=named(EXEC),
            prompt="",
            worktree=self.workplace.worktree,
            environment=await self.environment(EXEC, clean=False),
            network=self.workplace.isolation.network,
            session=str(uuid.uuid4()),
            resume=False,
            guard_scope=GuardScope(is_tracked, Path(self.workplace.target.checkout), (paths.state, paths.config)),
            command_timeout=options.timeout,
            max_turns=options.max_turns,
            mcp=mcp,
            model=assignment.model,
            agent_settings=settings,
        )


@asynccontextmanager
async def in_worktree(
    runtime: Runtime, project: Project, options: Options, isolation: Isolation, commit: str
) -> AsyncIterator[Rehearsal]:
    """Make a worktree of the project at a commit, and remove it on leaving the block."""
    name = f"{project.checkout.root}/doctor#0"
    resolved = await without_agent(runtime, name, project, Flags(), has_forge=True)
    async with runtime.lock(LOCK):
        workplace = _workplace(runtime, name, project.target(None), options, isolation)
        save_run_files(runtime.paths, name, resolved.run_files)
        try:
            checkout = runtime.branch(workplace, environment_for(runtime, workplace, HOOKS)).clean_checkout
            try:
                await checkout.create(commit, base=commit)
                yield Rehearsal(runtime, workplace, runtime.branch(workplace, bare_environment(runtime, workplace)))
            finally:
                with trio.move_on_after(REMOVE_SECONDS, shield=True):
                    await checkout.remove()
        finally:
            save_run_files(runtime.paths, name, RunFiles())  # which removes the file, and the secrets in it


@asynccontextmanager
async def in_empty_directory(runtime: Runtime, options: Options, isolation: Isolation) -> AsyncIterator[Rehearsal]:
    """Stand in for a worktree where there can be none. Of the options, only the sandbox counts."""
    name = "doctor#0"
    nowhere = str(runtime.paths.state / "no-checkout")
    target = Target(checkout=nowhere, git_dir=nowhere, branch="")
    bare_options = Options(sandbox=options.sandbox)
    async with runtime.lock(LOCK):
        workplace = _workplace(runtime, name, target, bare_options, isolation)
        workplace.worktree.mkdir(parents=True, exist_ok=True)
        try:
            yield Rehearsal(runtime, workplace)
        finally:
            shutil.rmtree(workplace.worktree, ignore_errors=True)


def _workplace(runtime: Runtime, name: str, target: Target, options: Options, isolation: Isolation) -> Workplace:
    runtime.paths.create()  # no daemon may have run yet
    slot = free_slot(slots_in_use(runtime.log.queue(), runtime.leases))
    path = runtime.paths.clean_checkout(name)
    return Workplace(
        name, issue=None, slot=slot, worktree=path, target=target, options=options, clean=True, isolation=isolation
    )

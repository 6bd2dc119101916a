"""What all the parts of one triage work with."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TypeVar

import trio

from sequantd.admission.base_branch import checked_base
from sequantd.admission.project import Project
from sequantd.engine import confinement
from sequantd.engine.runtime import Runtime
from sequantd.engine.trial import SendProgress
from sequantd.errors import HttpError, Outage, StepError, UserError
from sequantd.forge.tracker import Tracker
from sequantd.git import file_types
from sequantd.git.history import History
from sequantd.git.remote import Remote
from sequantd.model.issue import Target
from sequantd.model.options import Flags, Options
from sequantd.model.refs import IssueRef, Repo
from sequantd.settings.layers import resolve
from sequantd.triage.collisions import as_paths

PARALLEL_READS = 10
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Base:
    """The commit that the issues are triaged on."""

    branch: str
    commit: str
    files: frozenset[str]

    @cached_property
    def directories(self) -> set[str]:
        return {str(parent) for path in self.files for parent in PurePosixPath(path).parents}

    def predicted(self, named: Sequence[str], checkout: Path) -> tuple[str, ...]:
        """Return the files that an agent has named in `checkout`, without those in which nothing collides."""
        paths = as_paths(named, str(checkout), self.directories)
        left_out = file_types.matching(paths, file_types.NEVER_COLLIDE)
        return tuple(path for path in paths if path not in left_out)


@dataclass(frozen=True)
class Triage:
    """One `sequantctl triage`."""

    runtime: Runtime
    project: Project
    repo: Repo | None  # None if there are only task files
    target: Target
    options: Options  # of an issue's run, without its phases
    base: Base
    started: datetime
    progress: SendProgress
    _notes: set[str] = field(default_factory=set)

    @classmethod
    async def open(
        cls,
        runtime: Runtime,
        project: Project,
        repo: Repo | None,
        flags: Flags,
        started: datetime,
        progress: SendProgress,
    ) -> "Triage":
        """Fetch the base, and return the triage."""
        await runtime.bubblewrap.probe()
        target = project.target(repo)
        options = resolve(project.layers, flags, has_forge=repo is not None)
        return cls(runtime, project, repo, target, options, await _base(project, target, options), started, progress)

    @property
    def checkout(self) -> Path:
        """The read-only checkout that the agents work in."""
        return self.runtime.paths.triage_checkout(self.target.git_dir)

    @property
    def has_sandbox(self) -> bool:
        return confinement.program_for(self.options, self.runtime.settings, self.runtime.bubblewrap) is not None

    def tracker(self, ref: IssueRef) -> Tracker:
        return self.runtime.hosts.tracker(ref, self.options.trust)

    async def note(self, text: str) -> None:
        """Tell the user something, once."""
        if text not in self._notes:
            self._notes.add(text)
            await self.progress(f"note: {text}")


async def _base(project: Project, target: Target, options: Options) -> Base:
    checkout = project.checkout.within(target)
    branch = await checked_base(project.checkout, target, options)
    commit = None
    if target.remote:
        remote = Remote(checkout, target.remote)
        tips = await remote.tips(*filter(None, [branch]))
        branch = branch or tips.default
        commit = await remote.fetch_listed(branch or "", tips)
    if branch and not commit:
        commit = await checkout.branch_tip(branch)
    if not (branch and commit):
        raise UserError(f"the remote {target.remote} has no default branch", "Name a branch with --base.")
    return Base(branch, commit, frozenset(await History(checkout.common_dir, checkout.blob).paths(commit)))


async def read_each(items: Sequence[Item], read: Callable[[Item], Awaitable[Result]]) -> list[Result]:
    """Read several at once, since each takes a few trips to the forge. The first error ends it, and is raised."""
    results: dict[int, Result] = {}
    errors = []
    remaining = enumerate(items)

    async def read_remaining() -> None:
        for index, item in remaining:
            try:
                results[index] = await read(item)
            except (UserError, StepError, Outage, HttpError, OSError) as error:
                errors.append(error)
                nursery.cancel_scope.cancel()
                return

    async with trio.open_nursery() as nursery:
        for _ in range(PARALLEL_READS):
            nursery.start_soon(read_remaining)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]

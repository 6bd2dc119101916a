"""The part of gathering that reads how the new runs' dependencies stand."""

from collections.abc import Sequence

from sequantd.engine.runtime import Runtime
from sequantd.errors import HttpError, UserError
from sequantd.model.refs import IssueRef
from sequantd.scheduler.admission_facts import DependencyFacts, DependencyState, NewRun, RunRequest
from sequantd.workflow import run_policy
from sequantd.workflow.stacks import has_landed

MAX_DEPENDENCIES = 100  # of one issue; and as many more are followed in search of a cycle
REMEDY = "Fix the issue, or add --ignore-dependencies."


async def read_dependencies(runtime: Runtime, request: RunRequest, runs: Sequence[NewRun]) -> DependencyFacts:
    """Return how each dependency of these runs stands, and what it depends on in turn."""
    log = runtime.log
    queued = {entry.ref for entry in log.queue()} | {run.ref for run in runs}
    waiting = [
        run for run in runs if run_policy.waits_for_dependencies(log.state(run.ref), request.cause, request.start)
    ]
    reader = _Reader(runtime, queued)
    named = {run.ref: await reader.statuses_for(run) for run in waiting}
    await reader.follow_indirect()
    return DependencyFacts(named, reader.graph)


class _Reader:
    """Reads each dependency from the tracker once."""

    def __init__(self, runtime: Runtime, queued: set[IssueRef]) -> None:
        self._runtime = runtime
        self._queued = queued
        self._statuses: dict[IssueRef, DependencyState | None] = {}  # None if the tracker does not show it
        self.graph: dict[IssueRef, tuple[IssueRef, ...]] = {}

    async def statuses_for(self, run: NewRun) -> dict[IssueRef, DependencyState]:
        """Return the status of each issue that the run's text names, except those that its branch is built on."""
        if run.flags.ignore_dependencies:
            return {}
        named = await self._runtime.hosts.tracker(run.ref).dependencies(run.ref, run.issue)
        if len(named) > MAX_DEPENDENCIES:
            raise UserError(f"{run.ref} depends on more than {MAX_DEPENDENCIES} issues", REMEDY)
        below = self._runtime.log.stack_ancestors(run.relations.parent)
        return {other: await self._status(run, other) for other in named if other not in below}

    async def follow_indirect(self) -> None:
        """Read what the dependencies depend on in turn, so that a cycle through them is found."""
        indirect = [other for others in self.graph.values() for other in others]
        for count, ref in enumerate(indirect):
            if count == MAX_DEPENDENCIES:
                return
            if ref not in self._queued and ref not in self._statuses:
                await self._read(ref)
                indirect.extend(self.graph.get(ref, ()))

    async def _status(self, run: NewRun, other: IssueRef) -> DependencyState:
        if other in self._queued:
            return "open"
        if has_landed(self._runtime.log.state, other, run.base):
            return "completed"
        if other not in self._statuses:
            await self._read(other)
        status = self._statuses[other]
        if status is None:
            name = other.name_beside(run.ref)
            raise UserError(f"{run.ref} depends on {name}, which {run.target.forge.name} does not show", REMEDY)
        return status

    async def _read(self, ref: IssueRef) -> None:
        self._statuses[ref] = None
        try:
            found = await self._runtime.hosts.tracker(ref).read_dependency(ref)
        except HttpError:
            return
        if found:
            self._statuses[ref] = found.state
            self.graph[ref] = found.depends_on

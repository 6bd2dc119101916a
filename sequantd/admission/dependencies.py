"""What the runs of a request have to wait for, and refusing a wait that could never end."""

from collections.abc import Collection

from msgspec.structs import replace

from sequantd.admission.pending_runs import PendingRuns
from sequantd.engine.runtime import Runtime
from sequantd.errors import HttpError, UserError
from sequantd.forge.tracker import IssueSummary
from sequantd.log.store import Log
from sequantd.markdown.depends_on import depends_on
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Dependency
from sequantd.scheduler.groups import Graph, cycle_in

MAX_DEPENDENCIES = 100  # of one issue; and as many more are followed in search of a cycle
WAY_OUT = "Fix the issue, or add --ignore-dependencies."


class Dependencies:
    def __init__(self, runtime: Runtime, batch: PendingRuns) -> None:
        self._log, self._tracker, self._batch = runtime.log, runtime.tracker, batch
        self._read: dict[IssueRef, tuple[IssueSummary, tuple[IssueRef, ...]] | None] = {}
        self._live = {entry.ref for entry in self._log.queue()}

    async def add(self, refs: Collection[IssueRef]) -> None:
        """Gives each of these runs an edge to every dependency that is not done."""
        for ref in refs:
            run = self._batch.runs[ref]
            named = depends_on(run.issue, run.target.repo) if run.target.repo else ()
            named = () if run.flags.ignore_dependencies else named
            if len(named) > MAX_DEPENDENCIES:
                raise UserError(f"{ref} depends on more than {MAX_DEPENDENCIES} issues", WAY_OUT)
            edges = [edge for edge in run.relations.dependencies if edge.until != "merged"]
            below = set(self._log.links_below(run.relations.parent))
            edges += [
                Dependency(other, "merged")
                for other in named
                if other not in below and await self._holds_back(ref, other)
            ]
            self._batch.runs[ref] = replace(run, relations=replace(run.relations, dependencies=tuple(edges)))
        further = [other for found in self._read.values() if found for other in found[1]]
        for count, other in enumerate(further):
            if count < MAX_DEPENDENCIES and not self._is_queued(other) and other not in self._read:
                further += found[1] if (found := await self._look_up(other)) else ()

    def graph(self) -> Graph:
        """As it would be with the request's runs in the queue. A cycle is refused."""
        graph: dict[IssueRef, Collection[IssueRef]] = {ref: found[1] for ref, found in self._read.items() if found}
        graph |= {entry.ref: [edge.ref for edge in entry.relations.dependencies] for entry in self._log.queue()}
        graph |= {ref: [edge.ref for edge in run.relations.dependencies] for ref, run in self._batch.runs.items()}
        if cycle := cycle_in(graph, self._batch.runs):
            names = " → ".join(ref.name_beside(cycle[0]) for ref in cycle)
            remedy = "Remove a dependency, change the order, or add --ignore-dependencies."
            raise UserError(f"these would wait for each other in a cycle: {names}", remedy)
        return graph

    async def _holds_back(self, ref: IssueRef, other: IssueRef) -> bool:
        if self._is_queued(other):
            return True
        if has_landed(self._log, other, self._batch.runs[ref].options.base):
            return False
        if (found := await self._look_up(other)) is None:
            raise UserError(f"{ref} depends on {other.name_beside(ref)}, which GitHub does not show", WAY_OUT)
        if found[0].state == "dropped":
            self._batch.after[ref] = ev.DependencyClosed(other, completed=False)
        return found[0].state != "completed"

    def _is_queued(self, ref: IssueRef) -> bool:
        return ref in self._batch.runs or ref in self._live

    async def _look_up(self, ref: IssueRef) -> tuple[IssueSummary, tuple[IssueRef, ...]] | None:
        if ref not in self._read:
            try:
                assert ref.repo
                self._read[ref] = await self._tracker(ref.repo).activity.as_dependency(ref.number or 0)
            except HttpError:
                self._read[ref] = None
        return self._read[ref]


def has_landed(log: Log, ref: IssueRef, base: str | None) -> bool:
    """Merged into that base, None being the default; or into a predecessor's branch, which then took it there."""
    since = None
    while log.statuses([ref]).get(ref) == "merged" and (state := log.state(ref)):
        closed = state.publication.closed
        if since and closed and closed.at < since:
            return False
        if (below := state.merged_into) is None:
            return closed is None or base == closed.base or base is state.run.flags.base is None
        ref, since = below.ref, closed.at if closed else None
    return False

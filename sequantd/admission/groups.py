"""Tying the runs of one `enqueue` together: in sequence, in batches, under a limit, or as a chain."""

from collections.abc import Sequence

from msgspec.structs import replace

from sequantd.admission.pending_runs import PendingRuns
from sequantd.errors import UserError
from sequantd.log.store import Log
from sequantd.model.options import Grouping
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Dependency, StackParent
from sequantd.scheduler.groups import Graph, chain_warnings, in_order, ordering
from sequantd.settings.schema import RunSettings
from sequantd.workflow.plan import stops_early


def settled(group: Grouping, settings: RunSettings) -> Grouping:
    if group.batches and group.chained:
        raise UserError("--batch cannot be combined with --chain or --stacked", "Give one of them.")
    sequential = settings.sequential if group.sequential is None else group.sequential
    return replace(group, sequential=sequential, concurrency=group.concurrency or settings.concurrency)


def check_batches(refs: Sequence[IssueRef], batches: Sequence[Sequence[IssueRef]]) -> None:
    listed = [ref for batch in batches for ref in batch]
    for ref in dict.fromkeys((*refs, *listed)) if batches else ():
        if (times := listed.count(ref)) != 1 or ref not in refs:
            how = "in several batches" if times > 1 else "not among the issues" if times else "in no batch"
            raise UserError(f"{ref.short_name} is {how}", "Name each issue in one --batch.")


def tie(batch: PendingRuns, group: Grouping, batches: Sequence[Sequence[IssueRef]], graph: Graph, name: str) -> None:
    """An issue that was left alone keeps its place, so giving the same command again picks a group up."""
    edges = {} if group.chained else ordering(in_order(batch.refs, graph), batches, group)
    limited = {"group": name, "limit": group.concurrency} if group.concurrency else {}
    for ref, run in batch.runs.items():
        ties = replace(run.relations, dependencies=(*edges.get(ref, ()), *run.relations.dependencies), **limited)
        batch.runs[ref] = replace(run, relations=ties)


def chain(batch: PendingRuns, group: Grouping, graph: Graph, closed: Sequence[IssueRef], log: Log) -> None:
    warnings = [f"closed-issue: {ref.short_name} is closed, and is left out" for ref in closed]
    warnings += chain_warnings(batch.refs, {ref: run.issue for ref, run in batch.runs.items()}, graph)
    order, statuses = in_order(batch.refs, graph), log.statuses(batch.refs)
    link: StackParent | None = None
    below: set[IssueRef] = set()  # those whose work the next link will hold
    # Every link holds the base as the first one found it, so that one waits for what any needs from outside.
    outside = [edge for run in batch.runs.values() for edge in run.relations.dependencies if edge.ref not in order]
    for ref in order:
        if run := batch.runs.get(ref):
            edges = [edge for edge in run.relations.dependencies if edge.ref not in below]
            if link is None:
                edges, outside = list(dict.fromkeys((*edges, *outside))), []
            elif late := next((edge.ref for edge in edges if edge in outside), None):
                warnings.append(
                    f"old-base: {ref.short_name} needs {late.short_name}, which the links below it may lack"
                )
            target, options = run.target, run.options
            if group.stacked and options.pr and target.push_remote != target.remote:
                raise UserError("a pull request cannot target a branch in a fork", "Use --chain in place of --stacked.")
            ties = replace(
                run.relations, dependencies=(*([Dependency(link.ref, "ready")] if link else []), *edges), parent=link
            )
            batch.runs[ref] = replace(run, relations=replace(ties, stack=tuple(order) if group.stacked else ()))
        elif statuses[ref] != "merged" and (state := log.state(ref)):
            target, options = state.run.target, state.run.options
            if link and (state.base.parent and state.base.parent.ref) != link.ref:
                warnings.append(
                    f"not-chained: {ref.short_name} was left alone, and is not built on {link.ref.short_name}"
                )
                below.clear()
        else:
            continue
        published = options.pr and not stops_early(options.phases, options)
        link = StackParent(ref, target.branch, stacked=group.stacked and published)
        below.add(ref)
    if warnings and group.strict_preflight:
        remedy = "Nothing was queued. Fix that, or leave out --strict-preflight."
        raise UserError(f"the chain's pre-flight failed: {'; '.join(warnings)}", remedy, "failed")
    batch.notes += warnings
    batch.runs = {ref: batch.runs[ref] for ref in order if ref in batch.runs}

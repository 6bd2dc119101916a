"""From the issues of one request and its group flags to their order and edges, and what looks wrong with a chain."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from sequantd.model.issue import Issue
from sequantd.model.options import Grouping
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Dependency

Graph = Mapping[IssueRef, Collection[IssueRef]]  # what each issue waits for
FILE = re.compile(r"(?:[\w.@-]+/)+[\w.@-]+\.[A-Za-z]\w*|`[\w-]+(?:\.[\w-]+)*\.[A-Za-z]\w*`")


def cycle_in(graph: Graph, starts: Collection[IssueRef]) -> list[IssueRef] | None:
    """One that the starts would wait for. Each member waits for the next, and the last is the first again."""
    reached = dict.fromkeys(starts)
    for ref in (frontier := list(reached)):
        more = [other for other in graph.get(ref, ()) if other not in reached]
        reached |= dict.fromkeys(more)
        frontier += more
    try:
        TopologicalSorter({ref: graph.get(ref, ()) for ref in reached}).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return None


def in_order(refs: Sequence[IssueRef], graph: Graph) -> list[IssueRef]:
    """As they were given, except that none comes before something that it depends on. There must be no cycle."""
    seen: set[IssueRef] = set()
    order, members, stack = [], set(refs), [(ref, False) for ref in reversed(refs)]
    while stack:
        ref, is_due = stack.pop()
        if is_due:
            order.append(ref)
        elif ref not in seen:
            seen.add(ref)
            stack += [(ref, True), *((other, False) for other in reversed(list(graph.get(ref, ()))))]
    return [ref for ref in order if ref in members]


def ordering(
    order: Sequence[IssueRef], batches: Sequence[Sequence[IssueRef]], group: Grouping
) -> dict[IssueRef, tuple[Dependency, ...]]:
    """For all but a chain."""
    stages = batches or ([[ref] for ref in order] if group.sequential else [])
    if group.sequential:
        pairs = itertools.pairwise(stages)
        return {ref: tuple(Dependency(other, "passed") for other in before) for before, stage in pairs for ref in stage}
    # A batch that is cancelled while it waits has stopped too, so each waits for all before it.
    earlier = [
        tuple(Dependency(other, "stopped") for stage in stages[:at] for other in stage) for at in range(len(stages))
    ]
    return {ref: edges for edges, stage in zip(earlier, stages, strict=True) for ref in stage}


def chain_warnings(given: Sequence[IssueRef], issues: Mapping[IssueRef, Issue], graph: Graph) -> Iterator[str]:
    """`issues` are the links that are still to run."""
    order = in_order(given, graph)
    for ref, issue in issues.items():
        name = ref.short_name
        if not issue.criteria:
            yield f"missing-ac: {name} states no acceptance criteria"
        for other in (other for other in given[given.index(ref) + 1 :] if other in graph.get(ref, ())):
            yield f"dependency-order: {name} depends on {other.short_name}, which therefore goes first"

    first_to_name: dict[str, IssueRef] = {}
    for ref in (ref for ref in order if ref in issues):
        for path in _files_named(issues[ref].body):
            before = first_to_name.setdefault(path, ref)
            if (before.number or 0) > (ref.number or 10**10) and before not in graph.get(ref, ()):
                order_text = f"{before.short_name} goes before the older {ref.short_name}"
                yield f"file-overlap-order: {order_text}, and both name {path}"


def _files_named(body: str) -> list[str]:
    words = (word.strip("()[],;:'\"*").rstrip(".") for word in body.split() if len(word) < 200)
    return list(
        dict.fromkeys(word.strip("`") for word in words if FILE.fullmatch(word) or FILE.fullmatch(word.strip("`")))
    )

"""The order of the issues of one request, and what each waits for: in sequence, in batches, or as a chain."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from sequantd.model.issue import Issue
from sequantd.model.options import Grouping
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Dependency, StackParent
from sequantd.model.value import Value
from sequantd.workflow.command_rules import Refusal

Graph = Mapping[IssueRef, Collection[IssueRef]]  # what each issue waits for
Batches = Sequence[Sequence[IssueRef]]  # the issues of each `--batch`
FILE = re.compile(r"(?:[\w.@-]+/)+[\w.@-]+\.[A-Za-z]\w*|`[\w-]+(?:\.[\w-]+)*\.[A-Za-z]\w*`")
LONGEST_FILE_NAME = 200

# The dependency graph


def cycle_in(graph: Graph, starts: Collection[IssueRef]) -> list[IssueRef] | None:
    """Return a cycle that one of `starts` would wait for, if there is any.

    Each member waits for the next, and the last is the first again.
    """
    reachable: dict[IssueRef, Collection[IssueRef]] = {}
    to_visit = list(starts)
    for ref in to_visit:
        if ref not in reachable:
            reachable[ref] = graph.get(ref, ())
            to_visit.extend(reachable[ref])
    try:
        TopologicalSorter(reachable).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return None


def in_order(refs: Sequence[IssueRef], graph: Graph) -> list[IssueRef]:
    """Return the refs as given, except that none comes before one that it depends on. There must be no cycle."""
    # A depth-first search with its own stack, since a chain can be longer than Python's recursion limit.
    order = []
    seen: set[IssueRef] = set()
    stack = [(ref, False) for ref in reversed(refs)]
    while stack:
        ref, dependencies_are_placed = stack.pop()
        if dependencies_are_placed:
            order.append(ref)
        elif ref not in seen:
            seen.add(ref)
            stack.append((ref, True))
            dependencies = list(graph.get(ref, ()))
            stack.extend((other, False) for other in reversed(dependencies))
    members = set(refs)
    return [ref for ref in order if ref in members]


# Sequences and batches


def check_batches(refs: Sequence[IssueRef], batches: Batches) -> Refusal | None:
    """Refuse batches that do not hold each of the issues exactly once."""
    if not batches:
        return None
    listed = [ref for batch in batches for ref in batch]
    for ref in dict.fromkeys((*refs, *listed)):
        if listed.count(ref) > 1:
            problem = "in several batches"
        elif ref not in listed:
            problem = "in no batch"
        elif ref not in refs:
            problem = "not among the issues"
        else:
            continue
        return Refusal(f"{ref.short_name} is {problem}", "Name each issue in one --batch.")
    return None


def ordering(order: Sequence[IssueRef], batches: Batches, group: Grouping) -> dict[IssueRef, tuple[Dependency, ...]]:
    """Return what each issue waits for because of `--sequential` and `--batch`."""
    dependencies = {}
    if group.sequential:
        if not batches:
            batches = [[ref] for ref in order]
        for before, batch in itertools.pairwise(batches):
            for ref in batch:
                dependencies[ref] = tuple(Dependency(other, "passed") for other in before)
        return dependencies

    # A batch that is cancelled while it waits has stopped too, so each waits for all before it.
    earlier: tuple[Dependency, ...] = ()
    for batch in batches:
        for ref in batch:
            dependencies[ref] = earlier
        earlier += tuple(Dependency(ref, "stopped") for ref in batch)
    return dependencies


# Chains


class NewLink(Value):
    """A member of a chain that gets a new run."""

    branch: str
    publishes: bool  # it will have a pull request
    dependencies: tuple[Dependency, ...] = ()


class ExistingLink(Value):
    """A member of a chain that was left alone, and is not merged."""

    branch: str
    publishes: bool
    parent: IssueRef | None = None


class Chain(Value):
    """How the new links of a chain are built on each other."""

    parents: dict[IssueRef, StackParent | None]
    dependencies: dict[IssueRef, tuple[Dependency, ...]]
    warnings: tuple[str, ...]


def chain(order: Sequence[IssueRef], links: Mapping[IssueRef, NewLink | ExistingLink], *, stacked: bool) -> Chain:
    """Build each new link on the link before it, and return its parent and what it waits for.

    A ref that is in `order` but not in `links` is merged already, so the chain passes over it.
    """
    # Every link holds the base as the first one found it, so the first waits for all that any needs from outside.
    from_outside = [
        dependency
        for link in links.values()
        if isinstance(link, NewLink)
        for dependency in link.dependencies
        if dependency.ref not in order
    ]
    parents = {}
    dependencies = {}
    warnings = []
    parent: StackParent | None = None
    below: set[IssueRef] = set()  # the issues whose work the next link will hold

    for ref in order:
        link = links.get(ref)
        if link is None:
            continue
        name = ref.short_name
        if isinstance(link, NewLink):
            parents[ref] = parent
            own = [each for each in link.dependencies if each.ref not in below]
            if parent is None:
                dependencies[ref] = tuple(dict.fromkeys(own + from_outside))
                from_outside = []
            else:
                dependencies[ref] = (Dependency(parent.ref, "ready"), *own)
                too_late = [each.ref.short_name for each in own if each in from_outside]
                if too_late:
                    warnings.append(f"old-base: {name} needs {too_late[0]}, which the links below it may lack")
        elif parent and link.parent != parent.ref:
            warnings.append(f"not-chained: {name} was left alone, and is not built on {parent.ref.short_name}")
            below.clear()
        parent = StackParent(ref, link.branch, stacked=stacked and link.publishes)
        below.add(ref)
    return Chain(parents, dependencies, tuple(warnings))


def chain_warnings(given: Sequence[IssueRef], issues: Mapping[IssueRef, Issue], graph: Graph) -> Iterator[str]:
    """Yield what looks wrong with the texts or the order of a chain. `issues` has those of the new links."""
    for ref, issue in issues.items():
        name = ref.short_name
        if not issue.criteria:
            yield f"missing-ac: {name} states no acceptance criteria"
        for later in given[given.index(ref) + 1 :]:
            if later in graph.get(ref, ()):
                yield f"dependency-order: {name} depends on {later.short_name}, which therefore goes first"

    first_to_name: dict[str, IssueRef] = {}
    for ref in in_order(given, graph):
        if ref not in issues:
            continue
        for path in files_named(issues[ref].body):
            before = first_to_name.setdefault(path, ref)
            if _is_newer(before, ref) and before not in graph.get(ref, ()):
                order = f"{before.short_name} goes before the older {ref.short_name}"
                yield f"file-overlap-order: {order}, and both name {path}"


def _is_newer(ref: IssueRef, other: IssueRef) -> bool:
    """Compare two issues by their numbers. A task file has none."""
    if ref.issue_number is None or other.issue_number is None:
        return False
    return ref.issue_number > other.issue_number


def files_named(body: str) -> list[str]:
    """Return the words that look like a path, or like a file's name in backticks."""
    paths = []
    for word in body.split():
        if len(word) >= LONGEST_FILE_NAME:
            continue
        bare = word.strip("()[],;:'\"*").rstrip(".")
        if FILE.fullmatch(bare) or FILE.fullmatch(bare.strip("`")):
            paths.append(bare.strip("`"))
    return list(dict.fromkeys(paths))

"""Which issues have to wait for others, and which of those wait in vain until a person acts."""

from collections import defaultdict
from collections.abc import Mapping

from sequantd.model.events import LIVE, SUCCESSFUL, Status
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Dependency, Until
from sequantd.model.results import Wait

NAMED = 5
WORDS: dict[Until, str] = {"merged": "be merged or closed", "ready": "be ready", "passed": "pass", "stopped": "finish"}


def blocked_by(
    edges: Mapping[IssueRef, tuple[Dependency, ...]], statuses: Mapping[IssueRef, Status]
) -> dict[IssueRef, Wait]:
    """`statuses` has every issue of the log that an edge leads to."""
    unmet = {ref: [edge for edge in own if not _is_met(edge, statuses.get(edge.ref))] for ref, own in edges.items()}
    waiters = defaultdict(list)
    for ref, own in unmet.items():
        for edge in own:
            waiters[edge.ref].append(ref)

    stopped = [ref for ref in waiters if ref in statuses and statuses[ref] not in (*LIVE, *SUCCESSFUL)]
    behind: dict[IssueRef, IssueRef] = {}
    for root in stopped:
        reached = [root]
        for each in reached:
            more = [ref for ref in waiters.get(each, ()) if ref not in behind]
            behind |= dict.fromkeys(more, root)
            reached += more
    return {ref: _wait(ref, own, behind.get(ref), statuses) for ref, own in unmet.items() if own}


def _is_met(edge: Dependency, status: Status | None) -> bool:
    """That a dependency or a link was merged is an event in the waiting issue's own stream, and takes the edge away."""
    if edge.until == "stopped":
        return status not in LIVE
    return status in SUCCESSFUL and (edge.until == "passed" or (edge.until == "ready" and status != "merged"))


def _wait(ref: IssueRef, unmet: list[Dependency], behind: IssueRef | None, statuses: Mapping[IssueRef, Status]) -> Wait:
    if behind:
        how = "has failed" if statuses[behind] == "failed" else f"is {statuses[behind]}"
        return Wait("dependency", None, f"{behind.name_beside(ref)} {how}", behind)
    until = unmet[0].until
    names = [edge.ref.name_beside(ref) for edge in unmet if edge.until == until]
    more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
    return Wait("dependency", None, f"waits for {', '.join(names[:NAMED])}{more} to {WORDS[until]}")

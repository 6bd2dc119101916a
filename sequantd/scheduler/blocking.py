"""Find the issues that wait for their dependencies, and those that will wait until a person acts."""

from collections import defaultdict, deque
from collections.abc import Mapping

from sequantd.model.refs import IssueRef
from sequantd.model.relations import Dependency, Until
from sequantd.model.results import Wait
from sequantd.model.statuses import LIVE, SUCCESSFUL, Status

MAX_NAMES = 5  # of dependencies, in the text of a wait
GOALS: dict[Until, str] = {"merged": "be merged or closed", "ready": "be ready", "passed": "pass", "stopped": "finish"}


def blocked_by(
    dependencies: Mapping[IssueRef, tuple[Dependency, ...]], statuses: Mapping[IssueRef, Status]
) -> dict[IssueRef, Wait]:
    """Return a wait for each issue with an unmet dependency. `statuses` has every dependency that is in the log."""
    unmet = {}
    for ref, needed in dependencies.items():
        missing = [dependency for dependency in needed if not _is_met(dependency, statuses.get(dependency.ref))]
        if missing:
            unmet[ref] = missing

    stuck_behind = _stuck_behind(unmet, statuses)
    waits = {}
    for ref, missing in unmet.items():
        if ref in stuck_behind:
            stopped = stuck_behind[ref]
            waits[ref] = _wait_for_stopped(ref, stopped, statuses[stopped])
        else:
            waits[ref] = _wait_for(ref, missing)
    return waits


def _is_met(dependency: Dependency, status: Status | None) -> bool:
    match dependency.until:
        case "stopped":
            return status not in LIVE
        case "passed":
            return status in SUCCESSFUL
        case "ready":
            return status in SUCCESSFUL and status != "merged"
        case "merged":
            return False  # a merge is an event in the waiting issue's own stream, which removes the dependency


def _stuck_behind(
    unmet: Mapping[IssueRef, list[Dependency]], statuses: Mapping[IssueRef, Status]
) -> dict[IssueRef, IssueRef]:
    """Map each issue that depends, however indirectly, on one that stopped without success, to that one."""
    dependents = defaultdict(list)
    for ref, missing in unmet.items():
        for dependency in missing:
            dependents[dependency.ref].append(ref)

    stuck_behind: dict[IssueRef, IssueRef] = {}
    for root in dependents:
        status = statuses.get(root)
        if status is None or status in LIVE or status in SUCCESSFUL:
            continue
        to_visit = deque([root])
        while to_visit:
            for dependent in dependents.get(to_visit.popleft(), ()):
                if dependent not in stuck_behind:
                    stuck_behind[dependent] = root
                    to_visit.append(dependent)
    return stuck_behind


def _wait_for_stopped(ref: IssueRef, stopped: IssueRef, status: Status) -> Wait:
    name = stopped.name_beside(ref)
    if status == "failed":
        return Wait("dependency", None, f"{name} has failed", stopped)
    return Wait("dependency", None, f"{name} is {status}", stopped)


def _wait_for(ref: IssueRef, missing: list[Dependency]) -> Wait:
    until = missing[0].until
    names = [dependency.ref.name_beside(ref) for dependency in missing if dependency.until == until]
    listed = ", ".join(names[:MAX_NAMES])
    if len(names) > MAX_NAMES:
        listed += f" and {len(names) - MAX_NAMES} more"
    return Wait("dependency", None, f"waits for {listed} to {GOALS[until]}")

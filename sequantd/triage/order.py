"""The `enqueue` commands for the issues that can proceed. Those that collide are stacked, the oldest first."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Literal

from sequantd.model.refs import IssueRef
from sequantd.model.triage import Enqueue
from sequantd.triage.facts import Work

MAX_IN_COMMAND = 6  # of issues that do not collide, so that a command stays easy to read
Phases = tuple[str, ...] | None  # None leaves them to the run


def enqueues(
    issues: Sequence[Work],
    phases: Mapping[IssueRef, Phases],
    running: Sequence[Work],
    link: Literal["stacked", "chain"],
) -> list[Enqueue]:
    """Return the commands in the order to run them. `running` is in queue order."""
    alone: dict[Phases, list[IssueRef]] = {}
    stacks = []
    for group in _colliding_groups(issues):
        below = _run_to_build_on(group, running)
        refs = [work.ref for work in group]
        if len(refs) == 1 and below is None:
            alone.setdefault(phases[refs[0]], []).append(refs[0])
            continue
        # A command has one set of flags, so a stack whose issues differ in their phases takes several.
        for same_phases, members in groupby(refs, key=phases.__getitem__):
            stacks.append(Enqueue(tuple(members), same_phases, link, on=below))
            below = stacks[-1].issues[-1]

    commands = []
    for same_phases, refs in alone.items():
        for start in range(0, len(refs), MAX_IN_COMMAND):
            commands.append(Enqueue(tuple(refs[start : start + MAX_IN_COMMAND]), same_phases))
    return commands + stacks


def _colliding_groups(issues: Sequence[Work]) -> list[list[Work]]:
    """Put the issues that share a file, directly or through others, into one group."""
    groups: list[list[Work]] = []
    for issue in issues:
        touching = [group for group in groups if any(issue.files & other.files for other in group)]
        groups = [group for group in groups if group not in touching]
        groups.append(sorted([*(other for group in touching for other in group), issue], key=_age))
    return sorted(groups, key=lambda group: _age(group[0]))


def _age(work: Work) -> int:
    return work.ref.number or 0


def _run_to_build_on(group: Sequence[Work], running: Sequence[Work]) -> IssueRef | None:
    """Return the latest run that collides with the group. If several are a stack, that is its top."""
    for run in reversed(running):
        if run.can_be_built_on and any(run.files & issue.files for issue in group):
            return run.ref
    return None

"""Merges the candidates in a trial's worktree, and finds where their changes conflict or overlap."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

from sequantd.commands.merge_check.candidates import Candidate
from sequantd.engine.runtime import Runtime
from sequantd.engine.trial import SendProgress, Trial
from sequantd.git import submodules
from sequantd.git.trial_merge import TrialMerge, overlap
from sequantd.protocol import OverlapView

MAX_NAMED_CONFLICTS = 20


@dataclass(frozen=True)
class _Change:
    """A candidate's own work: what lies between two commits."""

    candidate: Candidate
    start: str
    head: str


class Combination:
    """The branches together, on top of the base."""

    def __init__(self, runtime: Runtime, trial: Trial, progress: SendProgress) -> None:
        self._runtime = runtime
        self._trial = trial
        self._progress = progress
        self._merger = TrialMerge(trial.worktree)
        self._changes_by_path: dict[str, list[_Change]] = defaultdict(list)

    async def merge(self, candidates: list[Candidate]) -> list[OverlapView]:
        """Merge the candidates in order, and return the files that several of them change.

        One that conflicts is left out, so that the rest are still tried.
        """
        for candidate in candidates:
            if candidate.commit:
                await self._merge_one(candidate, candidate.commit)
        overlaps = []
        for path, changes in sorted(self._changes_by_path.items()):
            overlap = await self._note_overlap(path, changes)
            if overlap:
                overlaps.append(overlap)
        worktree = self._trial.worktree
        await submodules.update_submodules(worktree.git, worktree.path, self._trial.commit)
        return overlaps

    async def _merge_one(self, candidate: Candidate, head: str) -> None:
        await self._progress(f"merging {candidate.name}")
        start = await self._start_of_own_work(candidate, head)
        if start is None:
            candidate.failures.append("it has no history in common with the base")
            return
        for path in await self._trial.history.changed_paths(start, head):
            self._changes_by_path[path].append(_Change(candidate, start, head))
        candidate.conflicts = await self._merger.merge(head)
        if candidate.conflicts:
            paths = ", ".join(candidate.conflicts[:MAX_NAMED_CONFLICTS])
            candidate.failures.append(f"it conflicts with {self._who_changed(candidate.conflicts)} in {paths}")
        else:
            candidate.merged = True

    async def _start_of_own_work(self, candidate: Candidate, head: str) -> str | None:
        """Return the commit that a branch is built on. What it shares with its parent in a stack is no overlap."""
        state = candidate.state
        history = self._trial.history
        was_stacked = state.base.parent is not None or state.base.left_parent
        if was_stacked and await history.contains(head, state.tip.base):
            return state.tip.base
        return await history.merge_base(head, self._trial.commit)

    def _who_changed(self, paths: list[str]) -> str:
        """Return the names of the merged candidates that changed any of these files, or else "the base"."""
        names = []
        for path in paths:
            names += [change.candidate.name for change in self._changes_by_path[path] if change.candidate.merged]
        if not names:
            return "the base"
        return ", ".join(dict.fromkeys(names))

    async def _note_overlap(self, path: str, changes: list[_Change]) -> OverlapView | None:
        """Warn the candidates that change a file if any two of them do so independently, and return that overlap."""
        independent_pairs = [
            (one.candidate.state.ref, other.candidate.state.ref)
            for one, other in itertools.combinations(changes, 2)
            if not self._in_one_stack(one.candidate, other.candidate)
        ]
        if not independent_pairs:
            return None
        lines = {}
        for change in changes:
            lines[change.candidate.state.ref] = await self._merger.lines(change.start, change.head, path)
        same_lines = any(overlap(lines[one], lines[other]) for one, other in independent_pairs)

        where = "the same lines" if same_lines else "other lines"
        for change in changes:
            others = ", ".join(ref.short_name for ref in lines if ref != change.candidate.state.ref)
            change.candidate.warnings.append(f"{path} is changed by {others} too, in {where}")
        if same_lines:
            return OverlapView(path, tuple(lines), "conflicting")
        return OverlapView(path, tuple(lines), "additive")

    def _in_one_stack(self, one: Candidate, other: Candidate) -> bool:
        """Return whether one is built on the other, and so was checked and reviewed with its changes in place."""
        below = self._runtime.log.stack_ancestors
        return other.state.ref in below(one.state.base.parent) or one.state.ref in below(other.state.base.parent)

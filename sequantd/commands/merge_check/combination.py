"""`merge-check`: what is found of each branch, and of all together."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field

from sequantd.engine.context import Context
from sequantd.engine.runtime import Runtime
from sequantd.engine.trial import Tell, TrialResult
from sequantd.git import submodules
from sequantd.git.trial_merge import TrialMerge, meet
from sequantd.git.worktree import Worktree
from sequantd.model.results import CiOutcome
from sequantd.protocol import BatchVerdict, BranchView, Grade, MergeReport, OverlapView
from sequantd.workflow.state import State

VERDICTS: dict[Grade, BatchVerdict] = {"FAIL": "BLOCKED", "WARN": "NEEDS_ATTENTION", "PASS": "READY"}


@dataclass
class Candidate:
    state: State
    commit: str | None
    merged: bool = False
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    ci: CiOutcome | None = None
    unread: str = ""  # why that is not known

    def view(self) -> BranchView:
        ref, grade = self.state.ref, self.grade
        reasons = (*self.failures, *self.warnings)
        where = (self.state.run.target.branch, self.commit, self.state.publication.pr)
        return BranchView(ref, ref.number, *where, grade, reasons, tuple(self.conflicts), self.ci)

    @property
    def grade(self) -> Grade:
        return "FAIL" if self.failures else "WARN" if self.warnings else "PASS"


@dataclass
class Combination:
    runtime: Runtime
    candidates: list[Candidate]
    tell: Tell
    overlaps: list[OverlapView] = field(default_factory=list)

    async def merge_into(self, files: Worktree, base: str) -> bool:
        """One that conflicts is left out, so that the rest are still tried."""
        history, together = Context(self.runtime, self.candidates[0].state).bare_branch.history, TrialMerge(files)
        touching: dict[str, list[tuple[Candidate, str]]] = defaultdict(list)
        for each in (each for each in self.candidates if each.commit):
            assert each.commit
            await self.tell(f"merging {each.state.ref.short_name}")
            # What a link shares with its predecessor is no overlap.
            tip = each.state.tip
            linked = (each.state.base.parent or each.state.base.left_parent) and await history.contains(
                each.commit, tip.base
            )
            if (fork := tip.base if linked else await history.merge_base(each.commit, base)) is None:
                each.failures.append("it has no history in common with the base")
                continue
            for path in await history.changed_paths(fork, each.commit):
                touching[path].append((each, fork))
            each.conflicts = await together.merge(each.commit)
            if each.conflicts:
                met = (other for path in each.conflicts for other, _ in touching[path] if other.merged)
                others = ", ".join(dict.fromkeys(other.state.ref.short_name for other in met)) or "the base"
                each.failures.append(f"it conflicts with {others} in {', '.join(each.conflicts[:20])}")
            each.merged = not each.conflicts
        for path, found in sorted(touching.items()):
            await self._note_overlap(together, path, found)
        await submodules.bring_in_step(files.git, files.path, base)
        return any(each.merged for each in self.candidates)

    async def _note_overlap(self, together: TrialMerge, path: str, found: list[tuple[Candidate, str]]) -> None:
        pairs = [(a, b) for a, b in itertools.combinations(found, 2) if not self._in_one_chain(a[0], b[0])]
        if not pairs:
            return
        lines = {each.state.ref: await together.lines(fork, each.commit or "", path) for each, fork in found}
        clash = any(meet(lines[a.state.ref], lines[b.state.ref]) for (a, _), (b, _) in pairs)
        self.overlaps.append(OverlapView(path, tuple(lines), "conflicting" if clash else "additive"))
        for each, _ in found:
            others = ", ".join(ref.short_name for ref in lines if ref != each.state.ref)
            each.warnings.append(f"{path} is changed by {others} too, in {'the same' if clash else 'other'} lines")

    def _in_one_chain(self, one: Candidate, other: Candidate) -> bool:
        """Then the later one was written, checked and reviewed with the other's changes in place."""
        below = self.runtime.log.links_below
        return other.state.ref in below(one.state.base.parent) or one.state.ref in below(other.state.base.parent)

    def report(self, tried: TrialResult) -> MergeReport:
        red = [f"`{result.command}` {result.outcome} with all merged" for result in tried.results if not result.passed]
        for each in self.candidates:
            each.failures += red if each.merged else []
        verdict = next(VERDICTS[grade] for grade in VERDICTS if any(each.grade == grade for each in self.candidates))
        views = tuple(each.view() for each in self.candidates)
        return MergeReport(verdict, tried.base, tried.commit, views, tuple(self.overlaps), tried.results)

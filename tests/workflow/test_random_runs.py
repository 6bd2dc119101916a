"""`next_step` and the fold together, against a world that answers each step however hypothesis likes."""

import itertools
import random
from typing import get_args

from hypothesis import given, settings
from hypothesis import strategies as st

from sequantd.model import events as ev
from sequantd.model.evidence import Item, Listed
from sequantd.model.options import EvidenceOptions, ReadyGate
from sequantd.model.phases import named
from sequantd.model.reports import Assessment, ChangeReport, Finding, InspectionReport, QaReport, SpecReport, Verdict
from sequantd.model.results import CommandResult, Tip, Usage
from sequantd.model.statuses import SUCCESSFUL
from sequantd.workflow import steps
from sequantd.workflow.decide import next_step
from sequantd.workflow.phase_result import conclude
from sequantd.workflow.review.findings import findings_to_fix
from tests.support import posts
from tests.support.streams import after, enqueued

FULL = ("spec", "security-review", "testgen", "exec", "test", "verify", "qa")
OPTIONS = st.fixed_dictionaries(
    {
        "phases": st.sampled_from(
            [("spec", "exec", "qa")] * 3 + [("exec", "qa"), ("exec",), ("spec",), ("qa",), FULL, FULL, FULL[:3]]
        ),
        "ready_gate": st.sampled_from([None, None, ReadyGate("ac"), ReadyGate("a-plus", 500)]),
        "quality_loop": st.booleans(),
        "max_iterations": st.integers(1, 4),
        "checks": st.sampled_from([(), ("test",), ("lint", "test")]),
        "pr": st.booleans(),
        "phases_given": st.booleans(),
        "comments": st.booleans(),
        "evidence": st.sampled_from([EvidenceOptions(), EvidenceOptions(True, True, True, 120, 1)]),
    }
)


class Outside:
    """Answers steps, and keeps its own record of what is true of each commit."""

    def __init__(self, random):
        self.random, self.names = random, (f"commit-{n}" for n in itertools.count())
        self.green, self.approved, self.completed = set(), set(), []
        self.bent = set()  # the commits that break a test of the base
        self.pushed = self.described = None

    def sometimes(self):
        return self.random.random() < 0.2

    def answer(self, state, step):
        tip = state.tip
        match step:
            case steps.PrepareWorktree():
                return [ev.WorktreeReady("/w", "main", tip if tip.head else Tip("base", "base", 0), False, False)]
            case steps.RecordDecision():
                return [step.event]
            case steps.Recover():
                return [ev.WorktreeRecovered()]
            case steps.Setup():
                return [ev.SetupCompleted(0)]
            case steps.RunPhase():
                return self.phase(state, step)
            case steps.Commit():
                return [ev.ChangesCommitted(Tip(next(self.names), tip.base, 2, tests=self.sometimes(), sources=1))]
            case steps.RunChecks() | steps.RunChecksOnBase():
                on_base = isinstance(step, steps.RunChecksOnBase)
                commit = tip.base if on_base else tip.head
                results = tuple(CommandResult(c, int(self.sometimes()), 0) for c in state.run.options.checks)
                (self.green.add if all(result.passed for result in results) else self.green.discard)(commit)
                return [ev.ChecksCompleted(commit, on_base, results, clean=state.run.options.evidence.clean_checkout)]
            case steps.CompareFailures():
                return [self.comparison(state)]
            case steps.RunBaseTests():
                broken = Listed.of([Item("test_old")] if self.sometimes() else [])
                (self.bent.add if broken.count else self.bent.discard)(tip.head)
                return [ev.BaseTestsTried(tip.head, broken=broken)]
            case steps.RevertHunks():
                return [ev.HunksReverted(tip.head, total=1, unnoticed=Listed.of([Item("app:1")]))]
            case steps.RunTestsOnOldSource():
                return [ev.TestsTried(tip.head, ("tests/a",), (CommandResult("test", int(self.sometimes()), 0),))]
            case steps.UndoMerge():
                return [ev.MergeUndone()]
            case steps.OpenGate():
                return [ev.GateOpened()]
            case steps.UpdateBranch() if self.sometimes() and not state.workspace.merger_used:
                return [ev.ConflictFound(tip, next(self.names), ("a",))]
            case steps.UpdateBranch() if self.sometimes():
                new, foreign = Tip(next(self.names), next(self.names), 1), self.sometimes()
                if tip.head in self.approved and not foreign:
                    self.approved.add(new.head)
                if tip.head in self.bent and not foreign:
                    self.bent.add(new.head)
                return [ev.BranchUpdated(new, "rebase", took_commits=foreign)]
            case steps.UpdateBranch():
                return [ev.BranchUpdated(tip, "none")]
            case steps.Push():
                self.pushed = tip.head
                return [ev.BranchPushed(tip.head)]
            case steps.OpenPr():
                assert "Done." in posts.body(state) or not state.implementation.summaries
                self.described = self.pushed
                return [ev.PrOpened(7, "url")]
            case steps.PostComment():
                assert posts.comment(state, step)
                return [ev.CommentFailed(step.kind, "no") if self.sometimes() else ev.CommentPosted(step.kind, "url")]

    def comparison(self, state):
        commands = [result.command for result in state.failed_checks]
        if self.sometimes():
            self.green.add(state.tip.head)
            reruns = tuple(CommandResult(command, 0, 0) for command in commands)
            return ev.FailuresCompared(state.tip.head, flaky=tuple(map(ev.Flake, commands)), reruns=reruns)
        failures = tuple(ev.CheckFailure(command, command not in state.failed_on_base) for command in commands)
        return ev.FailuresCompared(state.tip.head, failures)

    def phase(self, state, step):
        started = ev.PhaseStarted(
            step.phase, step.iteration, step.attempt, step.resume or next(self.names), writes=named(step.phase).writes
        )
        if self.sometimes():
            return [started, ev.RunInterrupted("crash"), ev.RunResumed()]
        report = (
            SpecReport("Plan.", phases=("test",) * self.sometimes()) if step.phase == "spec" else ChangeReport("Done.")
        )
        found = (Finding("risk_gap", "Unsafe", "", "fix_now"),) if self.sometimes() else ()
        if named(step.phase).report is InspectionReport:
            report = InspectionReport("Seen.", found)
        if step.phase == "qa":
            criteria = tuple(Assessment(c.id, "not_met" if self.sometimes() else "met") for c in state.criteria)
            report = QaReport(self.random.choice(get_args(Verdict)), "Seen.", criteria, found)
            good = report.verdict.startswith(("READY", "AC_MET")) and all(a.status == "met" for a in criteria)
            (self.approved.add if good and not found else self.approved.discard)(state.tip.head)
        self.completed.append((state.run.number, step.phase, step.iteration))
        end = ev.PhaseEnded(step.phase, step.iteration, step.attempt, 1, Usage(input_tokens=200))
        return [started, *conclude(state, end, report, "", changed=self.random.random() > 0.05)]


def play(state, outside):
    for _ in range(500):
        step = next_step(state)
        if isinstance(step, steps.Finish):
            return after(ev.RunCompleted(0, step.status in SUCCESSFUL, step.status, step.error), state=state)
        cancel = [ev.CancelRequested()] if outside.random.random() < 0.02 else []
        state = after(*outside.answer(state, step), *cancel, state=state)
    raise AssertionError("the run does not end")


@settings(max_examples=800)
@given(st.lists(st.tuples(st.sampled_from(["enqueue", "retry"]), OPTIONS), min_size=1, max_size=3), st.integers())
def test_every_run_ends_within_its_limits_and_ready_is_earned(runs, seed):
    state, outside = None, Outside(random.Random(seed))
    for cause, options in runs:
        pushed_before = outside.pushed
        state = play(after(enqueued(cause, **options), ev.RunStarted(), state=state), outside)
        head, mine = state.tip.head, [key for key in outside.completed if key[0] == state.run.number]

        assert len(mine) == len(set(mine))
        most = options["max_iterations"] * (2 if options["ready_gate"] else 1) + state.workspace.merger_used
        assert all(iteration <= most for _, _, iteration in mine)
        assert options["quality_loop"] or options["ready_gate"] or "loop" not in [phase for _, phase, _ in mine]
        assert not (options["ready_gate"] and state.status == "ready_for_merge")
        if state.status in ("ready_for_merge", "waiting_for_human_merge"):
            assert {each.phase for each in state.current_inspections if not findings_to_fix(each.findings)} >= set(
                state.run.judges
            )
            assert head in outside.approved
            assert head in outside.green or not options["checks"]
            if options["evidence"].base_tests and options["checks"]:
                assert state.current_base_tests
                assert head not in outside.bent
            assert outside.described == head or not options["pr"]
        if state.status in ("blocked", "failed"):
            assert state.scheduling.result.error.message
            assert outside.pushed == pushed_before

"""What a new run keeps, a row for each rule of `carry_over.py`."""

import pytest
from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.options import ReadyGate
from sequantd.model.results import CommandResult
from sequantd.workflow.carry_over import carry_over
from tests.support.streams import (
    BASE,
    FIX,
    ISSUE,
    QUESTION,
    after,
    checked,
    committed,
    ended,
    implemented,
    inspected,
    opening,
    passed,
    planned,
    reviewed,
    started,
    written,
)

# Every new run but a resumed one drops these, so the tables leave them out.
USUAL = {"commit_failure", "rate_limit_waits"}
WITH_VERIFY = ("spec", "exec", "verify", "qa")
PLAN_ONLY = ("spec", "security-review")
OLD_SOURCE = [ev.TestsTried("head", ("test_a.py",), (CommandResult("test", 1, 1),))]
FAILED_REVIEW = implemented() + checked() + reviewed("AC_NOT_MET", FIX)
HALF_WRITTEN = opening() + planned() + started("exec")
HOOK_FAILED = opening() + planned() + written() + [ev.HookRejected("commit", "tree", "No.")]


def new_run(cause="retry", start=None, env_changed=False, **options):
    return replace(opening(cause, **options)[0], start=start, env_changed=env_changed)


def decide(events, event):
    return carry_over(after(*events, *ended("cancelled")), event)


DROPPED = {
    "a retry of passed work": (passed() + OLD_SOURCE, new_run(), ""),
    "an enqueue": (
        passed(),
        new_run("enqueue"),
        "approval checks gate messages notes experiments open_feedback phase_statuses review spec",
    ),
    "an enqueue without spec": (
        passed(),
        new_run("enqueue", phases=("exec", "qa")),
        "approval checks gate messages notes experiments open_feedback phase_statuses review",
    ),
    "spec's questions": (opening() + planned(("Which?",)), new_run(), "spec"),
    "failed checks": (implemented() + checked(1), new_run(), "checks"),
    "a failed review that loop may fix": (FAILED_REVIEW, new_run(), ""),
    "a failed review without loop": (FAILED_REVIEW, new_run(quality_loop=False), "review"),
    "a review that asked": (implemented() + reviewed("AC_NOT_MET", QUESTION), new_run(), "review"),
    "an edited issue": (passed(), new_run(issue=replace(ISSUE, body="More.")), "review"),
    "other checks": (passed() + OLD_SOURCE, new_run(checks=("lint",)), "experiments"),
    "setup failed on the old source": (passed() + [ev.TestsTried("head", (), ())], new_run(), "experiments"),
    "another setup": (passed(), new_run(setup=("make",)), "setup"),
    "another wrapper": (passed(), new_run(wrapper="nix develop -c"), "setup"),
    "other variables": (passed(), new_run(env_changed=True), "setup"),
    "a gate that found no commits": (opening() + [ev.GateOpened("NO_IMPLEMENTATION")], new_run(), "gate"),
    "from setup": (passed(), new_run(start="setup"), "checks setup"),
    "from spec": (passed(), new_run(start="spec"), "checks gate experiments review spec"),
    "from exec": (passed(), new_run(start="exec"), "checks gate experiments review"),
    "from the checks": (passed(), new_run(start="checks"), "checks gate experiments review"),
    "from qa": (passed(), new_run(start="qa"), "gate review"),
    "from the gate": (passed(), new_run("ready", start="gate"), "review"),
    "afresh": (
        passed(),
        new_run(start="fresh"),
        "branch checks gate messages notes experiments open_feedback review spec",
    ),
}


@pytest.mark.parametrize(("events", "event", "dropped"), DROPPED.values(), ids=DROPPED)
def test_what_is_dropped(events, event, dropped):
    assert decide(events, event).dropped == USUAL | set(dropped.split())


@pytest.mark.parametrize(
    ("events", "event", "exec_is_done"),
    [
        (passed(), new_run(), True),
        (passed(), new_run("enqueue"), False),
        (passed(), new_run(start="exec"), False),
        (opening() + planned() + written() + committed(BASE), new_run(), False),
        (opening() + planned() + written(), new_run(), True),
        (HALF_WRITTEN, new_run(start="checks"), True),
    ],
)
def test_whether_exec_runs_again(events, event, exec_is_done):
    assert decide(events, event).implemented == exec_is_done


@pytest.mark.parametrize(
    ("event", "commits_as_is"),
    [
        (new_run(), False),
        (new_run("resume"), False),
        (new_run("enqueue"), True),
        (new_run(phases=("qa",)), True),
        (new_run("ready", start="gate", phases=("qa",)), False),
        (new_run(start="qa"), True),
    ],
)
def test_an_unfinished_change_is_committed_as_it_stands_unless_its_phase_resumes(event, commits_as_is):
    assert decide(HALF_WRITTEN, event).commits_as_is == commits_as_is


def test_a_failed_commit_is_tried_again_unless_loop_was_fixing_it():
    assert "commit_failure" in decide(HOOK_FAILED, new_run()).dropped
    assert "commit_failure" not in decide(HOOK_FAILED + started("loop", 2), new_run()).dropped


def verified(*findings):
    return implemented(phases=WITH_VERIFY) + inspected("verify", *findings)


PLAN_INSPECTED = opening(phases=PLAN_ONLY) + planned() + inspected("security-review", FIX)


@pytest.mark.parametrize(
    ("events", "event", "kept"),
    [
        (verified(), new_run(), ("verify",)),
        (verified(FIX), new_run(), ("verify",)),
        (verified(FIX), new_run(quality_loop=False), ()),
        (verified(QUESTION), new_run(), ()),
        (verified(), new_run(start="checks"), ()),
        (verified(), new_run(start="qa"), ("verify",)),
        (verified(), new_run("enqueue", phases=("exec", "qa")), ()),
        (PLAN_INSPECTED, new_run("enqueue", phases=("exec", "qa")), ("security-review",)),
        (PLAN_INSPECTED, new_run("enqueue"), ()),
    ],
)
def test_which_inspections_still_hold(events, event, kept):
    assert decide(events, event).inspections == kept


@pytest.mark.parametrize(
    ("event", "kept"),
    [
        (new_run("retry"), ""),
        (new_run("prompt"), ""),
        (new_run("reaction"), "position reaction_counts"),
        (new_run("approve"), "reaction_counts"),
        (new_run("approve", ready_gate=ReadyGate()), "gate_open reaction_counts"),
        (new_run("resume"), "attempt iterations reaction_counts"),
        (new_run("resume", issue=replace(ISSUE, body="More.")), "iterations reaction_counts"),
    ],
)
def test_which_counts_go_on(event, kept):
    carried = decide(HALF_WRITTEN, event)
    names = ("attempt", "gate_open", "iterations", "position", "reaction_counts")

    assert [name for name in names if getattr(carried, f"keeps_{name}")] == kept.split()
    assert ("rate_limit_waits" in carried.dropped) == (event.cause != "resume")

"""The order in which evidence is gathered, and what a retry keeps of it."""

import pytest
from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.issue import Criterion, Issue
from sequantd.model.options import EvidenceOptions, Service
from sequantd.model.results import CommandResult, Tip
from sequantd.workflow import steps
from sequantd.workflow.decide import next_step
from tests.support.streams import after, committed, ended, opening, planned, reviewed, written
from tests.workflow.test_evidence_checks import GREEN, RED, cases, listed

ALL = EvidenceOptions(clean_checkout=True, base_tests=True, commands=True, revert_seconds=60, reruns=1)
ISSUE = Issue("Add it", "", (Criterion("AC-1", "It works", "`app`"),), evidence_is_trusted=True)
TIP = Tip("head", "base", 2, tests=1, sources=1)
DATABASE_UP = [ev.ServiceStarted("db"), ev.ServiceReady("db", 1)]


def command(exit_code, commit="head"):
    ran = ev.CriterionRun("AC-1", "app", CommandResult("app", exit_code, 1))
    return ev.EvidenceCommandsRun(commit, commit == "base", (ran,))


def no_setup(commit):
    return ev.ChecksCompleted(commit, commit == "base", (), setup_failure=CommandResult("setup", 1, 1), clean=True)


RESULTS = {
    "check_base": [ev.ChecksCompleted("base", True, (GREEN.result,), clean=True)],
    "check": [ev.ChecksCompleted("head", False, (GREEN.result,), clean=True)],
    "compare_failures": [ev.FailuresCompared("head", (ev.CheckFailure("test", is_new=True),))],
    "run_evidence": [command(0)],
    "run_evidence_on_base": [command(1, "base")],
    "try_base_tests": [ev.BaseTestsTried("head", passing=1)],
    "try_tests": [ev.TestsTried("head", (), (RED.result,))],
    "revert_hunks": [ev.HunksReverted("head", 1, unnoticed=listed("a.py:1"))],
    "up": DATABASE_UP,
    "down": [ev.ServicesStopRequested(), ev.ServicesStopped()],
}
NAMES = {steps.RunChecks: "check", steps.StartService: "up", steps.StopServices: "down"}
RED_CHECK = {"check": [ev.ChecksCompleted("head", False, (RED.result,), clean=True)]}
FLAKY = [ev.FailuresCompared("head", flaky=(ev.Flake("test"),), reruns=(GREEN.result,))]
NEW_FLAKE = [replace(FLAKY[0], flaky=(ev.Flake("test", listed("a"), listed("a")),))]
COMMANDS = "run_evidence run_evidence_on_base"
EXPERIMENTS = "try_tests try_base_tests revert_hunks"


def begun(cause="enqueue", **options):
    return opening(cause, **{"issue": ISSUE, "evidence": ALL, "tip": TIP} | options)


def implemented(tip=TIP, **options):
    events = begun(tip=Tip("base", "base", 0), **options) + planned() + written() + committed(tip)
    if "services" in options:
        events += DATABASE_UP
    return after(*events)


def follow(state, results):
    """Return the steps up to the first that gathers no evidence, and the state then."""
    results = RESULTS | results
    taken = []
    for _ in range(20):
        step = next_step(state)
        name = getattr(step, "phase", None) or NAMES.get(type(step), step.stored_name)
        taken.append(name)
        if name not in results:
            break
        state = after(*results[name], state=state)
    return " ".join(taken), state


SERVICES = (Service("db", "up"),)
NOT_CLEAN = replace(ALL, clean_checkout=False)
ORDER = {
    "everything": ({}, {}, f"check_base check {COMMANDS} {EXPERIMENTS} qa"),
    "all turned off": ({"evidence": EvidenceOptions(), "tests_on_old_source": False}, {}, "check qa"),
    "no checks": ({"checks": ()}, {}, f"{COMMANDS} qa"),
    "only documents": ({"tip": Tip("head", "base", 1, documents=1)}, {}, f"check {COMMANDS} qa"),
    "only tests": ({"tip": Tip("head", "base", 1, tests=1)}, {}, f"check_base check {COMMANDS} try_base_tests qa"),
    "only source": (
        {"tip": Tip("head", "base", 1, sources=1)},
        {},
        f"check_base check {COMMANDS} try_base_tests revert_hunks qa",
    ),
    "a red check": ({}, RED_CHECK, "check_base check compare_failures loop"),
    "no reruns": ({"evidence": replace(ALL, reruns=0)}, RED_CHECK, "check_base check loop"),
    "a flake": (
        {},
        RED_CHECK | {"compare_failures": FLAKY},
        f"check_base check compare_failures {COMMANDS} {EXPERIMENTS} qa",
    ),
    "a new test flakes": ({}, RED_CHECK | {"compare_failures": NEW_FLAKE}, "check_base check compare_failures loop"),
    "a command fails": ({}, {"run_evidence": [command(1)]}, "check_base check run_evidence loop"),
    "setup fails on the head": ({}, {"check": [no_setup("head")]}, "check_base check loop"),
    "and on the base": ({}, {"check": [no_setup("head")], "check_base": [no_setup("base")]}, "check_base check finish"),
    "services": ({"services": SERVICES}, {}, f"down check_base check {COMMANDS} {EXPERIMENTS} up qa"),
    "services, and no clean checkout": (
        {"services": SERVICES, "evidence": NOT_CLEAN},
        {},
        f"down check_base up check run_evidence down run_evidence_on_base {EXPERIMENTS} up qa",
    ),
}


@cases(("options", "results", "expected"), ORDER)
def test_the_order_of_the_steps(options, results, expected):
    assert follow(implemented(**options), results)[0] == expected


def test_after_a_rebase_only_the_checks_and_the_commands_run_again():
    _, state = follow(implemented(), {})
    state = after(*reviewed(), ev.BranchUpdated(replace(TIP, head="rebased"), "rebase"), state=state)
    results = {"check": [replace(RESULTS["check"][0], commit="rebased")], "run_evidence": [command(0, "rebased")]}
    assert follow(state, results)[0] == "check run_evidence push"


AGAIN = f"check_base check {COMMANDS} {EXPERIMENTS} qa"
RETRIES = {
    "all is kept": ({}, {}, None, "qa"),
    "a failed command": ({"run_evidence": [command(1)]}, {}, None, AGAIN),
    "a failed setup": ({"check": [no_setup("head")]}, {}, None, AGAIN),
    "a new test flaked": (RED_CHECK | {"compare_failures": NEW_FLAKE}, {}, None, AGAIN),
    "an old test flaked": (RED_CHECK | {"compare_failures": FLAKY}, {}, None, "qa"),
    "other settings": ({}, {"evidence": replace(ALL, revert_seconds=9)}, None, f"check_base {EXPERIMENTS} qa"),
    "an edited issue": ({}, {"issue": replace(ISSUE, body="More.")}, None, f"{COMMANDS} qa"),
    "from the checks": ({}, {}, "checks", AGAIN),
}


@cases(("results", "options", "start", "expected"), RETRIES)
def test_what_a_retry_runs_again(results, options, start, expected):
    _, state = follow(implemented(), results)
    event, *rest = begun("retry", **options)
    state = after(*ended("cancelled"), replace(event, start=start), *rest, state=state)
    assert follow(state, {})[0] == expected


@pytest.mark.parametrize(
    ("broken", "status"), [(listed(), "ready_for_merge"), (listed("a"), "awaiting_verification")], ids=["none", "one"]
)
def test_only_a_broken_test_of_the_base_changes_the_outcome(broken, status):
    tried = ev.BaseTestsTried("head", broken=broken, dropped=listed("renamed"))
    _, state = follow(implemented(pr=False), {"try_base_tests": [tried]})
    assert next_step(after(*reviewed(), ev.BranchUpdated(TIP, "none"), state=state)).status == status

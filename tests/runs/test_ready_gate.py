"""Every way that the ready gate ends."""

import pytest

from sequantd import protocol as p
from sequantd.errors import StepError, UserError
from sequantd.model import events as ev
from sequantd.model.options import Flags
from sequantd.model.reports import Assessment, ChangeReport, Finding, InspectionReport, QaReport
from tests.support.repos import write_files
from tests.support.world import FAIL, PASS, first, writes

GOOD = QaReport("AC_MET_BUT_NOT_A_PLUS", "Good.", PASS.criteria, suggestions=("Add dark mode colours",))
UNSURE = QaReport("NEEDS_VERIFICATION", "Try it.", (Assessment("AC-1", "pending"),), suggestions=("Rename x",))
NO_DARK_MODE = Finding("risk_gap", "No dark mode", "x", "fix_now", non_goal=True)
OFF_TOPIC = QaReport("AC_NOT_MET", "No.", PASS.criteria, (NO_DARK_MODE,))


def fixes(job):
    return writes({f"fix-{job.session}.txt": "x"})(job)


def breaks(job):
    raise StepError("api_error", "No such model")


async def ready(world, **flags):
    await world.ask(p.ReadyRequest, "1", flags=Flags(**flags))
    return await world.finish()


@pytest.mark.parametrize(
    ("script", "flags", "reason", "phases"),
    [
        ({"qa": PASS}, {"policy": "a-plus"}, "READY_FOR_MERGE", "qa"),
        ({"qa": GOOD}, {}, "AC_MET", "qa"),
        ({"qa": [FAIL, PASS]}, {}, "READY_FOR_MERGE", "qa loop qa"),
        ({"qa": None}, {}, "NO_VERDICT", "qa"),
        ({"qa": FAIL}, {"max_iterations": 2}, "MAX_ITERATIONS", "qa loop qa"),
        ({"qa": FAIL}, {"budget": 110}, "TOKEN_BUDGET", "qa"),
        ({"qa": FAIL}, {"budget": 111}, "TOKEN_BUDGET", "qa loop"),
        ({"qa": FAIL, "loop": breaks}, {}, "LOOP_FAILED", "qa loop"),
        ({"qa": FAIL, "loop": ChangeReport("It is right as it is.")}, {}, "LOOP_NO_DIFF", "qa loop"),
        ({"qa": UNSURE}, {"policy": "a-plus"}, "NEEDS_HUMAN", "qa"),
        ({"qa": OFF_TOPIC}, {}, "NEEDS_HUMAN", "qa"),
        ({"qa": [GOOD, PASS]}, {"policy": "a-plus"}, "READY_FOR_MERGE", "qa loop qa"),
    ],
)
@pytest.mark.parametrize("how", ["ready", "--ready-gate"])
@pytest.mark.sweep
async def test_each_reason(world, how, script, flags, reason, phases):
    world.github.add_issue(1, body="- [ ] AC-1: It works\n\n**Out of scope:**\n- Dark mode")
    later = script["qa"] if isinstance(script["qa"], list) else [script["qa"]]
    world.agent.does(**{"loop": fixes, **script, "qa": [PASS, *later]})
    if how == "ready":
        await world.run(pr=False, quality_loop=False)
        view = await ready(world, pr=True, **flags)
    else:
        view = await world.run(ready_gate=True, quality_loop=False, **flags)

    passed = reason in ("READY_FOR_MERGE", "AC_MET")
    assert (view.gate.reason, world.agent.phases[3:]) == (reason, phases.split())
    assert (view.status, len(world.github.pulls)) == (("waiting_for_human_merge", 1) if passed else ("blocked", 0))
    assert any(reason in body for body in world.github.bodies(1)) == (reason != "NO_VERDICT")


@pytest.mark.parametrize(("files", "reason"), [({}, "NO_IMPLEMENTATION"), ({"mine.txt": "x"}, "UNCOMMITTED_ONLY")])
async def test_without_commits_it_asks_no_agent(world, files, reason):
    await world.run(phases=("spec",))
    write_files(world.worktree, files)
    view = await ready(world)

    assert (view.status, view.gate.reason, world.agent.phases) == ("blocked", reason, ["spec"])
    assert all((world.worktree / name).exists() for name in files)


async def test_a_retry_goes_on_in_the_gate_and_an_approval_does_not_repeat_it(world):
    world.agent.does(qa=[PASS, FAIL, PASS], loop=fixes)
    assert (await world.run(ready_gate=True, budget=1, approve=("publish",))).gate.reason == "TOKEN_BUDGET"
    assert (await world.retry(budget=1000)).error.category == "approval"
    await world.ask(p.ApproveRequest, ("1",))
    view = await world.finish()

    assert (view.status, world.agent.phases[2:]) == ("waiting_for_human_merge", ["qa", "qa", "loop", "qa"])
    assert (view.gate.passes, view.gate.tokens, len(view.gate.fixed)) == (2, 330, 1)
    assert len(world.events(ev.GateClosed)) == 2


async def test_red_checks_keep_it_from_passing(world):
    await world.run(pr=False)
    world.project.settings(checks=["test ! -f feature.txt"])
    world.agent.does(loop=fixes)
    view = await ready(world, max_iterations=1)

    assert (view.status, view.gate.reason, view.gate.passes) == ("blocked", "MAX_ITERATIONS", 0)


async def test_a_live_issue_is_refused(world):
    await world.enqueue()
    with pytest.raises(UserError, match="has not stopped"):
        await ready(world)


async def test_it_does_not_pass_over_another_reviews_open_question(world):
    asks = InspectionReport("Hm.", (Finding("risk_gap", "May we drop data?", "x", "pause_for_human"),))
    world.agent.does(verify=asks)
    await world.run(phases=("exec", "verify", "qa"))
    view = await ready(world)

    assert (view.gate.reason, "May we drop data?" in view.error.message) == ("NEEDS_HUMAN", True)


async def test_asked_too_early_it_leaves_the_run_to_go_on_as_it_would_have(world):
    world.agent.does(exec=[first(writes({"half.txt": "x"}), breaks), fixes], verify=InspectionReport("Fine."))
    await world.run(phases=("exec", "verify", "qa"))
    assert (await ready(world)).gate.reason == "UNCOMMITTED_ONLY"

    assert (await world.retry()).status == "waiting_for_human_merge"
    assert world.agent.phases == ["exec", "exec", "verify", "qa", "qa"]


async def test_on_work_by_hand_a_retry_and_an_approval_stay_at_the_gate(world):
    world.agent.does(qa=[None, PASS])
    await world.run(phases=("spec",))
    world.project.commit(world.worktree, {"mine.txt": "x"}, "Mine")
    assert (await ready(world, approve=("publish",), policy="a-plus")).gate.reason == "NO_VERDICT"
    assert (await world.retry()).error.category == "approval"
    await world.ask(p.ApproveRequest, ("1",))

    assert ((await world.finish()).status, len(world.github.pulls)) == ("waiting_for_human_merge", 1)
    assert (await ready(world)).gate.policy == "ac"


async def test_a_finding_in_other_words_is_not_fixed_and_a_pass_does_not_outlive_a_conflict(world):
    def fails(words):
        return QaReport("AC_NOT_MET", "No.", PASS.criteria, (Finding("risk_gap", words, "x", "fix_now"),))

    world.agent.does(qa=[PASS, fails("It crashes"), fails("It still crashes")], loop=fixes)
    assert (await world.run(ready_gate=True, max_iterations=2)).gate.fixed == ()

    world.agent.does(qa=first(lambda job: world.project.push({"feature.txt": "theirs"}), PASS))
    view = await ready(world, budget=1)
    assert (view.status, view.gate.reason) == ("blocked", "TOKEN_BUDGET")

"""Every way that the ready gate ends."""

import pytest

from sequantd import protocol as p
from sequantd.errors import Refusal, StepError
from sequantd.workflow import events as ev
from sequantd.workflow.options import Flags
from sequantd.workflow.reports import Assessment, ChangeReport, Finding, QaReport
from tests.support.repos import write_files
from tests.support.world import FAIL, PASS, writes

GOOD = QaReport("AC_MET_BUT_NOT_A_PLUS", "Good.", PASS.criteria, suggestions=("Add dark mode colours",))
UNSURE = QaReport("NEEDS_VERIFICATION", "Try it.", (Assessment("AC-1", "pending"),))
OFF_TOPIC = QaReport("AC_NOT_MET", "No.", PASS.criteria, (Finding("risk_gap", "No dark mode", "x", "fix_now"),))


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
        ({"qa": UNSURE}, {}, "NEEDS_HUMAN", "qa"),
        ({"qa": OFF_TOPIC}, {}, "NEEDS_HUMAN", "qa"),
        ({"qa": GOOD}, {"policy": "a-plus"}, "NEEDS_HUMAN", "qa"),
    ],
)
@pytest.mark.parametrize("how", ["ready", "--ready-gate"])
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
    with pytest.raises(Refusal, match="has not stopped"):
        await ready(world)

"""Slots, and the services that live as long as one is held."""

from pathlib import Path

import pytest
import trio

from sequantd import protocol as p
from sequantd.admission.cancel import cancel
from sequantd.model import events as ev
from sequantd.model.reports import SpecReport
from sequantd.scheduler.schedule import Lease
from tests.support.github import Fault
from tests.support.machine import alive
from tests.support.world import IN_WORKTREE, NO_EXPERIMENTS, first, hangs, ref, writes

PID = "$HOME/shared/pid-$SEQUANT_SLOT"
DETACHES = f"setsid sleep 600 & echo $! > {PID}"
STAYS = f"echo $$ > {PID}; exec sleep 600"
RUNS = f"test -s {PID} && grep -qv ') Z' /proc/$(cat {PID})/stat"


def note(word):
    return f"echo {word} >> $HOME/shared/seen"


def seen(world):
    return (world.shared / "seen").read_text().split()


def pid(world):
    return int((world.shared / "pid-1").read_text())


@pytest.mark.sweep
@pytest.mark.parametrize("service", [{"up": DETACHES}, {"up": DETACHES, "ready": RUNS}, {"up": STAYS, "ready": RUNS}])
async def test_a_service_lives_from_before_setup_to_the_end_of_the_run(world, service):
    world.without_sandbox()  # setup and the checks look for the service by its pid
    service = service | {"down": f"{RUNS} && {note('down')}"}
    world.project.settings(services=service, setup=[RUNS], checks=[RUNS], evidence=IN_WORKTREE)

    assert (await world.run()).status == "ready_for_merge"
    assert (seen(world), alive(pid(world)), len(world.events(ev.ServiceStarted))) == (["down"], False, 1)
    assert service["up"] in world.agent.prompts("exec")[0]


async def test_services_start_in_order_and_stop_in_reverse_with_a_directory_of_their_own(world):
    services = [
        {"up": note(f"up-{n}"), "down": note(f"down-{n}"), "afterSetup": n == "late"} for n in ("late", "a", "b")
    ]
    world.project.settings(services=services, setup=[note("setup"), 'touch "$SEQUANT_TMP/data"'])
    await world.run()

    assert seen(world) == ["up-a", "up-b", "setup", "up-late", "down-late", "down-b", "down-a"]
    assert list(Path(world.agent.jobs[0].env["SEQUANT_TMP"]).iterdir()) == []


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("service", "says", "output"),
    [
        ({"up": "echo port in use; exit 3"}, "failed (exit 3)", "port in use"),
        ({"up": "echo port in use; exit 3", "ready": "true"}, "failed (exit 3)", "port in use"),
        ({"up": STAYS, "ready": "echo refused; false", "timeout": 2}, "was not ready in 2 seconds", "refused"),
        ({"up": STAYS, "timeout": 0.5}, "was not ready", "needs `ready`"),
    ],
)
async def test_a_service_that_fails_blocks_before_any_token_and_is_cleared_up(world, service, says, output):
    world.project.settings(services=[service | {"down": note("down")}, {"up": note("never")}])
    view = await world.run()

    assert (view.status, view.error.category, world.agent.jobs, seen(world)) == ("blocked", "environment", [], ["down"])
    assert says in view.error.message
    assert output in view.error.output


async def test_a_down_that_fails_is_logged_and_fails_nothing(world):
    world.project.settings(services={"up": DETACHES, "down": "false"})

    assert (await world.run()).status == "ready_for_merge"
    assert ([result.command for result in world.events(ev.ServicesStopped)[0].failed], alive(pid(world))) == (
        ["false"],
        False,
    )


@pytest.mark.sweep
@pytest.mark.parametrize("how", ["cancel", "shutdown", "take"])
async def test_services_stop_whenever_the_slot_is_given_up(world, how):
    world.project.settings(services={"up": DETACHES, "down": note("down")})
    world.agent.does(exec=hangs)
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works("exec")
        assert alive(pid(world))
        if how != "shutdown":
            await (cancel(world.log, (ref(1),)) if how == "cancel" else world.ask(p.TakeRequest, "1"))
            assert not alive(pid(world))

    assert (seen(world), alive(pid(world))) == (["down"], False)


async def test_a_wait_stops_them_and_they_stay_stopped_if_nothing_needs_them(world):
    world.project.settings(services={"up": note("up"), "down": note("down")})
    world.github.faults.append(Fault("POST", "/pulls", 502))

    assert (await world.run()).status == "ready_for_merge"
    assert (seen(world), len(world.events(ev.WaitStarted))) == (["up", "down"], 1)


async def test_a_service_that_died_is_started_again_and_its_red_check_is_not_the_agents(world):
    flag = world.shared / "flag"
    service = {"up": f"touch {flag}", "ready": f"test -f {flag}"}
    world.project.settings(services=service, checks=[f"test -f {flag}"], evidence=IN_WORKTREE)
    world.agent.does(exec=first(lambda job: flag.unlink(), writes({"feature.txt": "x"})))

    assert (await world.run()).status == "ready_for_merge"
    assert (world.agent.phases, len(world.events(ev.ServiceLost))) == (["spec", "exec", "qa"], 1)


async def test_a_service_that_keeps_dying_blocks(world):
    world.project.settings(
        services={"up": "touch $HOME/shared/flag", "ready": "test -f $HOME/shared/flag"},
        checks=["rm $HOME/shared/flag; false"],
    )
    view = await world.run()

    assert (view.status, view.error.category, world.agent.phases) == ("blocked", "environment", ["spec", "exec"])
    assert "has stopped 3 times" in view.error.message


@pytest.mark.sweep
@pytest.mark.parametrize("cap", [1, 2])
async def test_the_cap_holds_and_busy_worktrees_have_different_numbers(world, cap):
    full, inside = trio.Event(), set()

    async def waits_for_the_others(job):
        inside.add(job.env["SEQUANT_SLOT"])
        if len(inside) == cap:
            full.set()
        await full.wait()
        return SpecReport("The plan.")

    port = "$HOME/shared/port-$SEQUANT_SLOT"
    world.project.settings(slots=cap, services={"up": f"mkdir {port}", "down": f"sleep 0.2; rmdir {port}"})
    world.agent.does(spec=waits_for_the_others)
    for number in (2, 3):
        world.github.add_issue(number)
    await world.run(1, 2, 3)

    assert {view.status for view in world.log.views()} == {"ready_for_merge"}
    assert inside == {str(slot + 1) for slot in range(cap)}


async def test_check_waits_its_turn_under_the_cap_and_ahead_of_the_queue(world):
    go = trio.Event()

    async def waits(job):
        await go.wait()
        return SpecReport("The plan.")

    world.project.settings(slots=1, services={"up": note("up-$SEQUANT_ISSUE"), "down": note("down-$SEQUANT_ISSUE")})
    world.agent.does(spec=waits)
    world.github.add_issue(2)
    await world.enqueue(1, 2)
    async with world.running(), trio.open_nursery() as nursery:
        await world.until_the_agent_works("spec")
        nursery.start_soon(world.ask, p.CheckRequest)
        await world.log.next_append(lambda record: isinstance(record.event, ev.TrialStarted))
        go.set()
        await world.log.until(ref(2), lambda state: not state.live)

    assert seen(world) == ["up-1", "down-1", "up-0", "down-0", "up-2", "down-2"]


async def test_each_version_is_checked_against_services_of_its_own(world):
    serves = {"up": "ln -s $PWD $SEQUANT_TMP/served", "down": note("down")}
    world.project.settings(services=serves, checks=["grep one $SEQUANT_TMP/served/app.txt"], evidence=NO_EXPERIMENTS)
    world.agent.does(exec=writes({"app.txt": "broken"}), loop=writes({"app.txt": "one more"}))

    assert ((await world.run()).status, world.agent.phases) == ("ready_for_merge", ["spec", "exec", "loop", "qa"])
    # The head, the base, the head again in case it is flaky, and the second pass, between the agents' three turns.
    assert [event.clean for event in world.events(ev.ServiceStarted)] == [False, True, True, True, False, True, False]
    assert seen(world) == ["down"] * 7


@pytest.mark.soak
async def test_setup_fills_a_restarted_service_again_and_follows_the_slot_and_the_variables(world):
    world.project.settings(services={"up": "true"}, setup=["touch $SEQUANT_TMP/db"], checks=["test -f $SEQUANT_TMP/db"])
    await world.run(approve=("plan",))
    await world.ask(p.ApproveRequest, ("1",))
    assert ((await world.finish()).status, "loop" in world.agent.phases) == ("ready_for_merge", False)

    for value in ("a", "a", "b"):
        world.project.settings(setup=[note("$NAME$SEQUANT_SLOT")], env={"NAME": value})
        await world.retry()
    world.runtime.leases.append(Lease("another", 1))
    await world.retry()
    assert seen(world) == ["a1", "b1", "b2"]


async def test_someone_elses_server_is_not_taken_for_the_service(world):
    world.project.settings(services={"up": "sleep 1.5; echo port in use; false", "ready": "true"})
    view = await world.run()

    assert (view.status, world.agent.phases) == ("blocked", [])
    assert "Something else had answered" in view.error.output


async def test_release_stops_what_the_person_may_have_started(world):
    world.project.settings(services={"up": note("up"), "down": note("down")})
    await world.run()
    await world.ask(p.TakeRequest, "1")
    await world.ask(p.ReleaseRequest, ("1",))
    await world.finish()

    assert seen(world) == ["up", "down", "down", "up", "down"]

import pytest

from sequantd.admission.gather import Gatherer
from sequantd.admission.pipeline import append, decide
from sequantd.admission.projects import Projects
from sequantd.errors import UserError
from sequantd.model import events as ev
from sequantd.model.options import Flags
from sequantd.scheduler.admission_facts import RunRequest
from tests.support.github import Fault
from tests.support.world import FAIL, PASS, own_file, ref

READY = "ready_for_merge"


@pytest.fixture
def world(world):
    world.agent.does(exec=own_file, loop=own_file)
    return world


@pytest.mark.parametrize(
    "how", [{"body": "Depends on #1"}, {"labels": [{"name": "depends-on-1"}]}, {"blocked_by": [1]}], ids=str
)
@pytest.mark.sweep
async def test_a_dependent_waits_without_a_slot_until_the_merge_and_starts_from_the_fresh_base(world, how):
    world.github.add_issue(2, **how)
    await world.enqueue(2, 1)

    assert await world.settle() == {1: READY, 2: "waiting"}
    waiting = world.view(2)
    assert (waiting.wait.reason, waiting.next) == ("dependency", "waits for #1 to be merged or closed")
    assert (waiting.slot, waiting.worktree, waiting.wait.behind) == (None, None, None)
    assert await world.poll() == {1: READY, 2: "waiting"}

    world.github.merge(1)
    assert await world.poll() == {1: "merged", 2: READY}
    assert world.log.state(ref(2)).tip.base == world.project.tip("main")
    assert {"1.txt", "2.txt"} <= world.project.files(world.view(2).branch)


async def test_dependencies_outside_the_queue_count_once_they_are_closed_as_completed(world):
    for number in (5, 6, 7):
        world.github.add_issue(number)
    world.github.close_issue(7)
    world.github.add_issue(1, body="**Depends on:** #5, #6 and #7")
    await world.enqueue(1)
    await world.settle()
    assert world.view().next == "waits for #5, #6 to be merged or closed"

    world.github.close_issue(5)
    assert await world.poll() == {1: "waiting"}
    world.boot()  # the other is closed while no daemon runs
    world.github.close_issue(6, reason=None)
    assert await world.poll() == {1: READY}


@pytest.mark.parametrize("reason", ["not_planned", "duplicate"])
@pytest.mark.parametrize("before", [True, False])
@pytest.mark.sweep
async def test_a_dependency_that_will_never_be_done_blocks_and_can_be_ignored(world, reason, before):
    world.github.add_issue(5)
    world.github.add_issue(1, body="Blocked by #5")
    if before:
        world.github.close_issue(5, reason)
    await world.enqueue(1)
    world.github.close_issue(5, reason)

    assert await world.poll() == {1: "blocked"}
    assert world.view().error.message == "This depends on #5, which was closed without being done."
    assert (world.agent.jobs, "closed without being done" in world.github.bodies(1)[0]) == ([], True)
    assert (await world.retry()).status == "blocked"
    assert (await world.retry(ignore_dependencies=True)).status == READY


async def test_a_pull_request_can_be_depended_on(world):
    world.project.push({"theirs.txt": "x"}, branch="feature/9-theirs")
    world.github.add_issue(9)
    pull = world.github.add_pull("feature/9-theirs", base="main")
    world.github.add_issue(1, body=f"Depends on #{pull['number']}")
    await world.enqueue(1)
    assert await world.poll() == {1: "waiting"}
    world.github.merge(9)
    assert await world.poll() == {1: READY}


@pytest.mark.sweep
@pytest.mark.parametrize("given", [(1, 2, 3), (1,)])
async def test_a_cycle_is_refused_with_its_members_named_even_through_issues_that_were_not_given(world, given):
    for number, other in ((1, 2), (2, 3), (3, 1)):
        world.github.add_issue(number, body=f"Depends on #{other}")
    with pytest.raises(UserError, match="cycle: #1 → #2 → #3 → #1"):
        await world.enqueue(*given)
    assert world.log.views() == ()
    assert (await world.run(1, ignore_dependencies=True)).status == READY


async def test_a_dependency_that_does_not_exist_is_refused(world):
    world.github.add_issue(1, body="Depends on #404")
    with pytest.raises(UserError, match="depends on #404, which GitHub does not show"):
        await world.enqueue(1)


async def test_a_dependency_that_cannot_be_read_is_not_taken_for_closed(world):
    world.github.add_issue(5)
    world.github.add_issue(1, body="Depends on #5")
    await world.enqueue(1)
    world.github.faults.append(Fault("GET", "", 404, "Not Found", times=1))
    await world.poller.poll()
    assert "could not be polled" in world.faults[0]
    assert await world.poll() == {1: "waiting"}


async def test_those_behind_a_stopped_dependency_name_it_until_it_goes_on(world):
    world.github.add_issue(2, body="Depends on #1")
    world.github.add_issue(3, body="Depends on #2")
    world.agent.does(qa=[FAIL, PASS])
    await world.enqueue(1, 2, 3, quality_loop=False)
    assert await world.settle() == {1: "failed", 2: "waiting", 3: "waiting"}
    assert (world.view(3).wait.behind, world.view(3).next) == (ref(1), "#1 has failed; sequantctl status 1")

    await world.retry(1)
    await world.settle()
    assert (world.view(3).wait.behind, world.view(3).next) == (None, "waits for #2 to be merged or closed")


async def test_a_dependent_that_had_begun_moves_onto_the_fresh_base(world):
    await world.run(1)
    world.github.add_issue(5)
    world.github.issues[1]["body"] += "\n\nDepends on #5"
    await world.enqueue(1, force=True)
    await world.settle()
    base = world.project.push({"5.txt": "theirs"})
    world.github.close_issue(5)
    await world.poll()
    assert world.events(ev.WorktreeReady)[-1].tip.base == base


async def test_priority_orders_the_queue(world):
    for number, priority in ((1, -1), (2, None), (3, 5), (4, None)):
        world.github.add_issue(number)
        await world.enqueue(number, priority=priority, phases=("spec",))
    async with world.running(concurrency=1):
        await world.log.until(ref(1), lambda state: not state.live)
    assert [job.env["SEQUANT_ISSUE"] for job in world.agent.jobs] == ["3", "2", "4", "1"]


async def test_a_comment_does_not_get_past_a_dependency(world):
    world.github.add_issue(5)
    world.github.add_issue(1, body="Depends on #5")
    await world.enqueue(1)
    world.github.add_comment(1, "owner", "Hold this.")
    world.github.close_issue(5, "not_planned")
    for _ in range(3):
        assert await world.poll() == {1: "blocked"}
    assert (world.agent.jobs, world.view().run) == ([], 2)


async def test_a_merge_into_another_base_is_not_enough(world):
    world.project.push({"develop.txt": "x"}, branch="develop")
    for number in (2, 3):
        world.github.add_issue(number, body="Depends on #1")
    await world.enqueue(1, 2, base="develop")
    await world.enqueue(3)
    await world.settle()
    world.github.merge(1)
    assert await world.poll() == {1: "merged", 2: READY, 3: "waiting"}


async def test_a_cycle_that_another_request_closes_after_the_decision_is_refused(world):
    world.github.add_issue(1, body="Depends on #2")
    world.github.add_issue(2)
    projects = Projects(world.git, world.log, world.paths, {}, world.hosts)
    project = await projects.open(world.project.checkout)
    gatherer = Gatherer(world.runtime, projects, RunRequest("enqueue"))
    await gatherer.read_for_enqueue(ref(1), project.repo, None, project, Flags())
    gathered = await gatherer.finish()
    decision = decide(gathered)

    world.github.add_issue(1)
    world.github.add_issue(2, body="Depends on #1")
    await world.enqueue(2)
    with pytest.raises(UserError, match="cycle: #1 → #2 → #1"):
        append(world.runtime, gathered, decision)
    assert world.log.state(ref(1)) is None

import pytest

from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.forge.render.markup import kind_of
from tests.support.world import FAIL, own_file, ref, writes

LINES = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture
def world(world):
    world.agent.does(exec=own_file)
    world.project.settings(setup=["touch installed"], checks=["test -e installed"])
    world.github.add_issue(2)
    return world


async def check(world, *issues, **fields):
    return (await world.ask(p.MergeCheckRequest, issues=tuple(map(str, issues)), **fields)).report


def grades(report):
    return report.verdict, [each.verdict for each in report.issues]


async def both(world, one, other):
    world.project.push({"app.txt": LINES})
    for number, text in ((1, one), (2, other)):
        world.agent.does(exec=writes({"app.txt": text}))
        await world.run(number)


async def test_branches_that_go_together_are_ready_and_nothing_is_changed(world):
    await world.run(1, 2)
    world.project.settings(setup=["touch installed"], checks=["cat installed 1.txt 2.txt"])
    before = world.project.fingerprint(), world.project.tips(), world.github.writes()

    report = await check(world)

    assert grades(report) == ("READY", ["PASS", "PASS"])
    assert [(result.kind, result.passed) for result in report.results] == [("setup", True), ("checks", True)]
    assert (world.project.fingerprint(), world.project.tips(), world.github.writes()) == before
    assert len(world.project.git("worktree", "list").splitlines()) == 3


async def test_checks_that_fail_only_together_block(world):
    world.project.settings(checks=["! cat 1.txt 2.txt"])
    await world.run(1, 2)
    assert grades(await check(world, 1)) == ("READY", ["PASS"])
    assert grades(await check(world, 1, 2)) == ("BLOCKED", ["FAIL", "FAIL"])


async def test_one_file_in_two_branches_needs_attention(world):
    await both(world, LINES.replace("line 2\n", "mine\n"), LINES.replace("line 17", "yours"))
    report = await check(world, 1, 2)
    assert grades(report) == ("NEEDS_ATTENTION", ["WARN", "WARN"])
    assert report.overlaps == (p.OverlapView("app.txt", (ref(1), ref(2)), "additive"),)


async def test_a_conflict_blocks_and_the_rest_are_still_tried(world):
    await both(world, LINES.replace("line 5", "mine"), LINES.replace("line 5", "yours"))
    report = await check(world, 1, 2)
    assert grades(report) == ("BLOCKED", ["WARN", "FAIL"])
    assert (report.issues[1].conflicts, report.overlaps[0].kind) == (("app.txt",), "conflicting")
    assert report.results[-1].passed


async def test_what_the_links_of_a_chain_share_is_no_overlap(world):
    world.agent.does(exec=[writes({"app.txt": "two\n"}), writes({"app.txt": "three\n"})])
    await world.enqueue(1, 2, group={"stacked": True})
    await world.settle()
    assert grades(await check(world, 2, 1)) == ("READY", ["PASS", "PASS"])


async def test_work_that_has_not_passed_is_never_ready(world):
    await world.run(1)
    world.project.push({"theirs.txt": "x"}, branch=world.view().branch)
    world.agent.does(qa=FAIL)
    await world.run(2, quality_loop=False)
    report = await check(world, 1, 2)
    assert [each.reasons for each in report.issues] == [
        ("it has commits that qa has not seen",),
        ("its status is failed",),
    ]


@pytest.mark.parametrize(
    ("conclusion", "verdict", "ci"),
    [
        ("success", "READY", "passed"),
        ("failure", "BLOCKED", "failed"),
        ("cancelled", "BLOCKED", "not_run"),
        (0, "READY", "none"),
    ],
)
@pytest.mark.sweep
async def test_watch_counts_ci(world, conclusion, verdict, ci):
    await world.run(1)
    if conclusion:
        world.github.ci(1, conclusion)
    report = await check(world, 1, watch=True, interval=1)
    assert (report.verdict, report.issues[0].ci) == (verdict, ci)


async def test_watch_gives_up_on_ci_that_does_not_finish_and_fails_what_has_no_pull_request(world):
    await world.run(1)
    await world.run(2, pr=False)
    world.github.ci(1, None)
    with pytest.raises(UserError, match="the CI of #1 has not finished") as refusal:
        await check(world, 1, watch=True, timeout=1)
    assert refusal.value.code == "timeout"
    assert grades(await check(world, 2, watch=True)) == ("BLOCKED", ["FAIL"])


async def test_post_keeps_one_comment_on_each_pull_request(world):
    await world.run(1, 2)
    await check(world, 1, post=True)
    await check(world, 1, 2, post=True)
    for number in (100, 101):
        (body,) = world.github.bodies(number)
        assert (kind_of(body), "## Merge check: READY" in body, "- #2 at" in body) == ("merge-check", True, True)
    assert (await world.retry(1)).status == "ready_for_merge"


async def test_with_nothing_finished_it_says_so(world):
    with pytest.raises(UserError, match="no finished branch"):
        await check(world)


async def test_what_has_happened_on_github_counts_without_watch_too(world):
    await world.run(1, 2, reactions=False)
    world.github.ci(1, "failure")
    await world.poll()
    world.github.close_pull(world.github.pull_of(2))
    reasons = [each.reasons for each in (await check(world, 1, 2)).issues]
    assert reasons == [("CI was red at the last poll",), ("its status is abandoned",)]


@pytest.mark.sweep
@pytest.mark.parametrize(("base_too", "verdict"), [(False, "BLOCKED"), (True, "READY")])
async def test_a_check_that_changes_merged_files_fails_unless_it_changes_the_base(world, base_too, verdict):
    await world.run(1, 2)
    world.project.settings(checks=["echo >> app.txt" if base_too else "test ! -f 1.txt || echo >> 1.txt"])

    assert (await check(world)).verdict == verdict


@pytest.mark.soak
async def test_a_workflow_that_awaits_approval_is_not_ready_beside_a_green_check(world):
    await world.run(1)
    world.github.other_app(1, "success")
    world.github.workflow(1, "action_required")
    await world.poll()
    assert (await check(world, 1)).issues[0].reasons == ("CI had not run at the last poll",)
    report = await check(world, 1, watch=True, interval=1)
    assert (report.verdict, report.issues[0].reasons) == ("BLOCKED", ("CI did not run: CI (awaits approval)",))

"""Looking after a pull request that a person opened."""

import pytest

from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.forge.render.markup import kind_of
from sequantd.model.options import Flags
from sequantd.model.reports import ChangeReport
from tests.support.world import BRANCH, FAIL, NO_EXPERIMENTS, PASS, first, own_file, ref

PULL = 100
THEIRS = "faster-export"
READY = {PULL: "ready_for_merge"}
TITLE, BODY = "Export faster", "My own words.\n\n## Acceptance Criteria\n- [ ] It works"


@pytest.fixture
def pull(world):
    world.project.settings(checks=["test -f export.txt"], evidence=NO_EXPERIMENTS)
    world.github.permissions["colleague"] = "write"
    world.agent.does(loop=own_file, merger=world.runs("echo both > export.txt"))
    world.project.push({"export.txt": "fast\n"}, "Export faster", branch=THEIRS)
    return world.github.add_pull(THEIRS, base="main", user={"login": "colleague"}, title=TITLE, body=BODY)


async def adopt(world, number=PULL, **flags):
    await world.ask(p.AdoptRequest, str(number), flags=Flags(**flags))
    return await world.finish(ref(number))


def report_on(world):
    (body,) = [body for body in world.github.bodies(PULL) if kind_of(body) == "report"]
    return body


def holds(world, commit):
    return world.project.git("merge-base", commit, THEIRS, cwd=world.project.remote) == commit


async def test_a_good_pull_request_is_checked_and_reviewed_and_gets_only_one_comment(world, pull):
    world.project.git("fetch", "-q")
    world.project.git("checkout", "-q", THEIRS)  # the user is on that branch
    head, checkout = world.project.tip(THEIRS), world.project.fingerprint()
    world.project.push({"other.txt": "x"})
    view = await adopt(world)

    assert (view.status, view.adopted, view.pr.number, view.branch) == ("ready_for_merge", True, PULL, THEIRS)
    assert (world.agent.phases, "+fast" in world.agent.prompts("qa")[0]) == (["qa"], True)
    assert (world.project.tip(THEIRS), world.project.fingerprint()) == (head, checkout)
    assert (head[:12] in report_on(world), "## Evidence" in report_on(world)) == (True, True)
    assert world.github.writes() == [("POST", "/repos/acme/widgets/issues/100/comments")]


async def test_fixes_for_qa_ci_and_a_conflict_only_add_commits_and_leave_the_text_alone(world, pull):
    head = world.project.tip(THEIRS)
    retitles = first(own_file, ChangeReport("Closed the file.", "Close it", pr_title="Mine", pr_description="Mine."))
    world.agent.does(qa=[FAIL, PASS], loop=retitles)
    await adopt(world)
    fixed = world.project.tip(THEIRS)

    world.github.ci(PULL, "failure", log="1 != 2")
    world.github.thread(PULL, "Say why.")
    assert await world.poll() == READY
    world.project.push({"export.txt": "slow\n"})
    assert await world.poll() == READY

    assert world.agent.phases == ["qa", "loop", "qa", "loop", "qa", "merger", "qa"]
    assert all(text in world.agent.prompts("loop")[1] for text in ("1 != 2", "Say why."))
    assert all(holds(world, commit) for commit in (head, fixed, world.project.tip("main")))
    assert (pull["title"], pull["body"], len(world.github.pulls)) == (TITLE, BODY, 1)
    assert world.project.tip(THEIRS)[:12] in report_on(world)


@pytest.mark.soak
async def test_a_branch_that_its_author_rewrites_is_taken_as_it_is(world, pull):
    await adopt(world)
    world.project.delete(THEIRS)
    rewritten = world.project.push({"export.txt": "faster\n"}, "Export much faster", branch=THEIRS)
    assert await world.poll() == READY
    assert (world.project.tip(THEIRS), rewritten[:12] in report_on(world)) == (rewritten, True)


async def test_after_the_merge_only_our_own_worktree_and_branch_are_removed(world, pull):
    world.project.git("fetch", "-q")
    world.project.git("branch", THEIRS, f"origin/{THEIRS}")
    await adopt(world)
    world.github.merge(PULL)
    assert await world.poll() == {PULL: "merged"}
    assert world.project.git("branch", "--format=%(refname:short)").split() == [THEIRS, "main"]
    assert (world.view(PULL).worktree, bool(world.project.tip(THEIRS))) == (None, True)


@pytest.mark.soak
async def test_a_branch_in_a_fork_that_lets_maintainers_push_is_pushed_there(world, pull):
    fork = world.project.fork("theirs")
    world.project.delete(THEIRS)
    pull |= {"head": f"me:{THEIRS}", "maintainer_can_modify": True}
    world.agent.does(qa=[FAIL, PASS])
    assert (await adopt(world)).status == "ready_for_merge"
    assert world.project.git("log", "-2", "--format=%s", THEIRS, cwd=fork) == "Write 100.txt\nExport faster"
    assert list(world.project.tips()) == ["main"]


@pytest.mark.parametrize(
    ("fields", "flags", "message"),
    [
        ({"user": {"login": "stranger"}}, {}, "is by stranger, who is not trusted"),
        ({"user": {"login": "dependabot[bot]", "type": "Bot"}}, {}, "who is not trusted"),
        ({"head": f"other:{THEIRS}"}, {}, "may not push to faster-export in other/widgets"),
        ({"head": f"other:{THEIRS}", "maintainer_can_modify": True}, {}, "which is no remote of"),
        ({"head": "acme:main"}, {}, "is from the default branch"),
        ({"state": "closed"}, {}, "is closed"),
        ({}, {"phases": ("exec", "qa")}, "exec cannot run on an adopted pull request"),
        ({}, {"base": "release"}, "adopt has no --base"),
    ],
)
async def test_what_cannot_be_adopted_is_refused_before_anything_runs(world, pull, fields, flags, message):
    pull |= fields
    with pytest.raises(UserError, match=message):
        await adopt(world, **flags)
    assert not world.log.views()


async def test_an_issue_and_a_protected_branch_are_refused(world, pull):
    with pytest.raises(UserError, match="there is no pull request acme/widgets#1"):
        await adopt(world, 1)
    world.github.add_rule("pull_request", branches=THEIRS)
    with pytest.raises(UserError, match="a push to faster-export would be refused"):
        await adopt(world)


async def test_its_base_cannot_be_changed_and_no_issue_may_share_its_branch(world, pull):
    world.project.push({"export.txt": "fast\n"}, branch=BRANCH)
    pull["head"] = f"acme:{BRANCH}"
    await adopt(world)
    with pytest.raises(UserError, match="takes no --base"):
        await world.retry(PULL, base="main")
    with pytest.raises(UserError, match="is the branch of the adopted pull request #100"):
        await world.enqueue(1)


async def test_if_its_author_rebases_it_during_a_run_the_bases_commits_are_no_part_of_the_change(world, pull):
    def rebases(job):
        world.project.push({"other.txt": "x"})
        world.project.delete(THEIRS)
        world.project.push({"export.txt": "faster\n"}, "Export faster", branch=THEIRS)

    world.agent.does(qa=[first(rebases, PASS), PASS])
    assert (await adopt(world)).status == "ready_for_merge"
    review = world.agent.prompts("qa")[-1]
    assert ("+faster" in review, "other.txt" in review) == (True, False)


@pytest.mark.soak
async def test_a_command_from_before_the_adoption_is_not_carried_out_even_after_a_restart(world, pull):
    await world.ask(p.IntakeAddRequest, label="sequant")
    world.github.add_comment(PULL, "owner", "/sequant delete the export")
    await world.poll()
    await adopt(world)
    world.boot()
    await world.poll()
    assert world.agent.phases == ["qa"]

"""The base, the clone and the branch change under a run. Each test follows the remedy until the issue is ready."""

import os
import shutil

import pytest

from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.model import events as ev
from tests.support.repos import executable, write_files
from tests.support.world import BRANCH, NO_EXPERIMENTS, PASS, first, own_file, writes

READY = "ready_for_merge"
OTHER_NAME = "feature-1-add-a-feature"
FEATURE = writes({"feature.txt": "new\n"})


def during(world, phase, change):
    """Makes a change while the first attempt at a phase works."""
    usual = world.agent.script[phase][0]
    world.agent.does(**{phase: [first(lambda job: change(), usual), usual]})


def move_clone(project):
    project.checkout = project.checkout.rename(project.root / "moved")


def clone_elsewhere(project):
    shutil.rmtree(project.checkout)
    project.checkout = project.root / "new"
    project.checkout.mkdir()
    project.clone_again()


def clone_again(project):
    project.clone_again()


def delete_branch(project):
    project.git("update-ref", "-d", f"refs/heads/{BRANCH}")


# A renamed base


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("settings", "flags"), [({}, {}), ({}, {"rebase": False}), ({"defaultBase": "main"}, {}), ({}, {"base": "main"})]
)
async def test_a_base_that_is_renamed_during_a_run_is_followed(world, settings, flags):
    world.project.settings(run=settings)
    during(world, "qa", lambda: world.github.rename_branch("main", "trunk"))

    assert (await world.run(**flags)).status == READY
    assert (await world.retry()).status == READY
    assert [pull["base"]["ref"] for pull in world.github.pulls] == ["trunk"]
    assert world.events(ev.BaseRenamed) == [ev.BaseRenamed("main", "trunk")]


async def test_a_conflict_with_a_renamed_base_is_noticed_and_resolved(world):
    world.agent.does(exec=writes({"app.txt": "ours\n"}), merger=writes({"app.txt": "both\n"}))
    await world.run()
    world.project.push({"app.txt": "theirs\n"})
    world.github.rename_branch("main", "trunk")

    assert await world.poll() == {1: READY}
    assert "merger" in world.agent.phases
    assert world.project.git("merge-base", "trunk", BRANCH, cwd=world.project.remote) == world.project.tip("trunk")


@pytest.mark.soak
async def test_a_default_branch_is_followed_where_no_forge_says_that_it_was_renamed(world):
    await world.run(pr=False)
    world.project.git("branch", "-m", "main", "trunk", cwd=world.project.remote)

    assert (await world.retry(pr=True)).status == READY
    assert world.github.pulls[0]["base"]["ref"] == "trunk"


@pytest.mark.soak
async def test_a_chosen_base_that_is_deleted_stops_the_run_until_another_is_chosen(world):
    world.project.push({"next.txt": "x"}, branch="next")
    during(world, "qa", lambda: world.project.delete("next"))
    view = await world.run(base="next")

    assert (view.status, view.error.message) == ("blocked", "The base branch next does not exist.")
    assert view.next == "Add --base BRANCH to the retry, then: sequantctl retry 1"
    assert (await world.retry(base="main")).status == READY
    assert world.project.files(BRANCH) == {"README.md", "app.txt", "feature.txt"}


@pytest.mark.soak
async def test_without_a_pull_request_the_stale_local_branch_is_not_taken_for_the_base(world):
    project = world.project
    await world.run(pr=False)
    project.commit(project.checkout, {"private.txt": "x"}, "Not pushed")
    world.github.rename_branch("main", "trunk")

    assert (await world.retry()).status == READY
    assert project.git("log", "--format=%s", BRANCH).splitlines() == ["Add the feature", "Start"]


@pytest.mark.soak
async def test_a_new_branch_with_the_bases_old_name_can_be_chosen(world):
    during(world, "qa", lambda: world.github.rename_branch("main", "trunk"))
    await world.run()
    world.project.git("branch", "main", "trunk", cwd=world.project.remote)

    assert (await world.retry(base="main")).status == READY
    assert world.github.pulls[0]["base"]["ref"] == "main"


# A changed clone

CHANGES = [
    (clone_again, "The clone was replaced."),
    (move_clone, "no longer in its place"),
    (delete_branch, "The branch was deleted."),
    (clone_elsewhere, "no longer in its place"),
]


@pytest.mark.sweep
@pytest.mark.parametrize(("change", "message"), [*CHANGES[:3], pytest.param(*CHANGES[3], marks=pytest.mark.soak)])
async def test_a_clone_that_changes_after_the_commit_stops_the_run_and_a_retry_finishes_it(world, change, message):
    during(world, "qa", lambda: change(world.project))
    view = await world.run()

    assert (view.status, view.error.category) == ("blocked", "environment")
    assert message in view.error.message
    assert view.next.endswith("sequantctl retry 1")
    assert (await world.retry()).status == READY
    assert world.project.files(BRANCH) == {"README.md", "app.txt", "feature.txt"}
    assert world.agent.phases.count("exec") == 1


@pytest.mark.soak
@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(("change", "message"), CHANGES)
async def test_a_clone_that_changes_while_exec_writes_loses_no_file(world, change, message):
    def write_and_change(job):
        write_files(job.worktree, {"half.txt": "x"})
        change(world.project)

    world.agent.does(exec=[first(write_and_change, FEATURE), FEATURE])
    view = await world.run()

    assert (view.status, message in view.error.message) == ("blocked", True)
    assert (await world.retry()).status == READY
    assert world.project.files(BRANCH) == {"README.md", "app.txt", "feature.txt", "half.txt"}


@pytest.mark.soak
@pytest.mark.parametrize("change", [clone_again, delete_branch])
async def test_a_reaction_attaches_the_worktree_by_itself(world, change):
    world.agent.does(loop=writes({"more.txt": "x"}, "Add more"))
    await world.run()
    change(world.project)
    world.github.review(1, "Please add more.", state="CHANGES_REQUESTED")

    assert await world.poll() == {1: READY}
    assert world.project.subjects(BRANCH) == ["Add more", "Add the feature", "Start"]


@pytest.mark.soak
async def test_a_poll_says_that_the_clone_is_gone_and_a_retry_from_its_new_place_ends_that(world):
    await world.run()
    move_clone(world.project)
    await world.poller.poll()
    (fault,) = world.faults

    assert "no longer in its place" in fault and "retry from its new place" in fault
    assert (await world.retry()).status == READY
    assert await world.poll() == {1: READY}


@pytest.mark.soak
async def test_a_clone_that_is_moved_back_lets_the_run_go_on(world):
    place = world.project.checkout
    during(world, "qa", lambda: move_clone(world.project))
    assert (await world.run()).next.startswith("Move it back")

    world.project.checkout = world.project.checkout.rename(place)
    assert (await world.retry()).status == READY


@pytest.mark.soak
async def test_the_files_of_a_persons_lost_commit_are_named_and_can_be_handed_over(world):
    await world.run()
    world.project.commit(world.worktree, {"hand.txt": "mine"}, "By hand")
    clone_again(world.project)
    view = await world.retry()

    assert (view.status, view.error.output, "`take` and `release`" in view.next) == ("blocked", "hand.txt", True)
    await world.ask(p.TakeRequest, "1")
    await world.ask(p.ReleaseRequest, ("1",))
    assert (await world.finish()).status == READY
    assert "hand.txt" in world.project.files(BRANCH)


@pytest.mark.soak
async def test_a_merged_issues_worktree_that_has_lost_its_clone_is_left_to_be_removed_by_hand(world):
    await world.run()
    clone_again(world.project)
    world.github.merge(1)
    assert await world.poll() == {1: "merged"}
    with pytest.raises(UserError) as refusal:
        await world.ask(p.CleanRequest, discard=("1",))

    assert f"remove {world.worktree} by hand" in refusal.value.remedy
    shutil.rmtree(world.worktree)
    assert [item for item in (await world.ask(p.CleanRequest)).items if item.kind == "worktree"] == []


@pytest.mark.soak
async def test_a_retry_from_no_clone_says_where_to_run_it(world):
    await world.run(pr=False)
    move_clone(world.project)
    with pytest.raises(UserError, match="is no longer at") as refusal:
        await world.handlers.handle(p.RetryRequest(("acme/widgets#1",), "/", protocol=1), None)
    assert "in its new place" in refusal.value.remedy


@pytest.mark.soak
async def test_the_moved_clone_is_preferred_to_a_new_one_in_its_old_place(world):
    project = world.project
    await world.run(pr=False)
    head = project.git("rev-parse", BRANCH)
    moved = shutil.copytree(project.checkout, project.root / "moved")
    project.clone_again()
    project.checkout = moved

    assert (await world.retry(pr=True)).status == READY
    assert project.tip(BRANCH) == head


@pytest.mark.soak
async def test_a_copied_secret_is_not_committed_with_the_files_of_lost_commits(world):
    project = world.project
    write_files(project.checkout, {"local.cfg": "private"})
    project.settings(copy=["local.cfg"], checks=["true"], evidence=NO_EXPERIMENTS)
    await world.run(pr=False)
    project.clone_again()
    project.settings(checks=["true"], evidence=NO_EXPERIMENTS)  # they were not committed, and lack `copy` now

    assert (await world.retry(pr=True)).status == READY
    assert project.files(BRANCH) == {"README.md", "app.txt", "feature.txt"}


@pytest.mark.soak
@pytest.mark.parametrize("change", [move_clone, clone_again])
async def test_submodules_are_checked_out_again(world, change):
    project = world.project
    project.git("config", "--global", "protocol.file.allow", "always")
    project.git("init", "-q", library := project.root / "library")
    project.commit(library, {"lib.txt": "x"}, "Start")
    project.git("submodule", "add", "-q", library, cwd=project.colleague)
    project.push({"other.txt": "x"})
    await world.run(pr=False)
    change(project)

    assert (await world.retry(pr=True)).status == READY
    assert (world.worktree / "library/lib.txt").exists()


@pytest.mark.soak
async def test_files_whose_base_is_gone_too_are_left_for_the_user_to_move(world):
    project = world.project
    await world.run(pr=False)
    project.git("commit", "-q", "--amend", "-m", "Start again", cwd=project.colleague)
    project.git("push", "-qf", "origin", "HEAD:main", cwd=project.colleague)
    project.clone_again()
    view = await world.retry(pr=True)

    remedy = f"Move {world.worktree} away, to keep its files, and add --fresh to the retry"
    assert view.next == f"{remedy}, then: sequantctl retry 1"
    assert (world.worktree.rename(project.root / "kept") / "feature.txt").exists()
    assert (await world.retry(start="fresh")).status == READY


@pytest.mark.soak
@pytest.mark.usefixtures("either_way")
async def test_file_names_that_are_not_utf_8_go_through_a_conflict_and_the_checks(world):
    name, theirs = os.fsdecode(b"caf\xe9.txt"), os.fsdecode(b"tests/th\xe9_test.py")
    project = world.project
    project.git("config", "--global", "core.quotePath", "true")
    project.push({name: "base\n"})
    project.settings(checks=["ls"])
    exec = first(lambda job: project.push({name: "theirs\n"}), writes({name: "ours\n", theirs: "x"}))
    world.agent.does(exec=exec, merger=writes({name: "both\n"}), qa=PASS)

    assert (await world.run()).error is None
    assert project.git("show", f"{BRANCH}:{name}", cwd=project.remote) == "both"


# A name that cannot be used


@pytest.mark.sweep
@pytest.mark.parametrize("where", ["remote", "clone", "tracking ref"])
async def test_a_name_that_collides_is_replaced_before_any_work(world, where):
    project = world.project
    if where == "remote":
        project.push({"x": "x"}, branch="feature")
    else:
        project.git("update-ref", "refs/heads/feature" if where == "clone" else "refs/remotes/origin/feature", "HEAD")
    admitted = await world.enqueue()

    assert f"the branch of #1 is {OTHER_NAME}, since {BRANCH} collides with another branch" in admitted.notes
    assert (await world.finish()).status == READY
    assert "feature.txt" in project.files(OTHER_NAME)


@pytest.mark.soak
async def test_a_collision_that_comes_after_the_enqueue_costs_no_token_and_new_conventions_apply(world):
    await world.enqueue()
    world.project.git("branch", "feature")
    view = await world.finish()

    assert (view.status, world.agent.jobs) == ("blocked", [])
    assert view.error.message.endswith("beside the branch feature. A retry chooses another name.")
    world.project.settings(conventions={"branch": "work/{issue}"})
    assert (await world.retry()).status == READY
    assert world.project.tip("work/1")


async def test_a_collision_that_comes_during_the_work_renames_the_branch_with_its_commits(world):
    during(world, "qa", lambda: world.project.push({"x": "x"}, branch="feature"))
    view = await world.run()

    assert (view.status, view.error.message.endswith("A retry chooses another name.")) == ("blocked", True)
    assert (await world.retry()).status == READY
    assert world.project.subjects(OTHER_NAME) == ["Add the feature", "Start"]
    assert world.project.git("branch", "--list", "--format=%(refname:short)", "feature*") == OTHER_NAME
    assert world.agent.phases == ["spec", "exec", "qa"]


@pytest.mark.soak
async def test_a_rename_leaves_the_users_branch_of_the_wanted_name_alone(world):
    project = world.project
    during(world, "qa", lambda: project.push({"x": "x"}, branch="feature"))
    await world.run()
    project.git("checkout", "-q", "-b", "work/1")
    mine = project.commit(project.checkout, {"mine.txt": "x"}, "My own work")
    project.settings(conventions={"branch": "work/{issue}"})

    assert (await world.retry()).status == READY
    assert (project.git("rev-parse", "work/1"), project.subjects("work-1")) == (mine, ["Add the feature", "Start"])


@pytest.mark.soak
async def test_a_name_that_a_chain_is_built_on_stays_and_the_other_branch_has_to_go(world):
    world.agent.does(exec=own_file)
    world.github.add_issue(2)
    await world.enqueue(1, 2, group={"chain": True})
    world.project.git("branch", "feature")
    assert (await world.finish()).status == "blocked"
    with pytest.raises(UserError, match="a chain is built on that name") as refusal:
        await world.retry()

    assert refusal.value.remedy.startswith("Rename or delete feature")
    world.project.git("branch", "-m", "feature", "mine")
    await world.retry()
    assert await world.settle() == {1: READY, 2: READY}


@pytest.mark.soak
async def test_a_published_branch_keeps_its_name_and_the_branch_that_took_its_place_has_to_go(world):
    project = world.project
    await world.run()
    project.delete(BRANCH)
    project.push({"x": "x"}, branch="feature")
    view = await world.retry()

    assert view.next == "Rename or delete feature, and run `git fetch --prune`, then: sequantctl retry 1"
    project.delete("feature")
    project.git("fetch", "-q", "--prune")
    assert (await world.retry()).status == READY
    assert "feature.txt" in project.files(BRANCH)


@pytest.mark.soak
async def test_a_branch_that_takes_the_new_name_before_the_rename_has_to_go(world):
    project = world.project
    during(world, "qa", lambda: project.push({"x": "x"}, branch="feature"))
    await world.run()
    await world.ask(p.RetryRequest, ("1",))
    project.git("branch", OTHER_NAME)

    assert (await world.finish()).next == f"Rename or delete {OTHER_NAME}, then: sequantctl retry 1"
    project.git("branch", "-m", OTHER_NAME, "mine")
    assert (await world.retry()).status == READY
    assert project.subjects(OTHER_NAME) == ["Add the feature", "Start"]


@pytest.mark.soak
async def test_a_rule_against_a_published_branch_has_to_be_changed(world):
    await world.run()
    world.github.add_rule("update", branches="feature/*")
    with pytest.raises(UserError, match="Restrict updates") as refusal:
        await world.retry()

    assert refusal.value.remedy == "Have the rule changed, or ask an admin for a bypass."
    world.github.rulesets.clear()
    assert (await world.retry()).status == READY


@pytest.mark.soak
async def test_a_commit_message_that_a_rule_refuses_can_be_reworded_by_hand(world):
    rule = "error: GH013: Repository rule violations found.\n\n- Commit message must start with feat:"
    check = "read old new ref; git log -1 --format=%s $new | grep -q ^feat:"
    executable(world.project.remote / "hooks/pre-receive", f"{check} || {{ echo '{rule}'; exit 1; }}")
    assert "`take` the issue to reword its commits and `release` it" in (await world.run()).next

    await world.ask(p.TakeRequest, "1")
    world.project.git("commit", "-q", "--amend", "-m", "feat: add it", cwd=world.worktree)
    await world.ask(p.ReleaseRequest, ("1",))
    assert (await world.finish()).status == READY


async def test_a_ruleset_that_would_refuse_the_push_refuses_the_enqueue(world):
    world.github.add_rule("creation", branches="feature/*")
    with pytest.raises(UserError, match=r"the push would be refused: .*Restrict creations") as refusal:
        await world.enqueue()

    assert "conventions.branch" in refusal.value.remedy
    assert (await world.enqueue(pr=False, dry_run=True)).runs
    world.project.settings(conventions={"branch": "work/{issue}"})
    assert (await world.enqueue()).runs["acme/widgets#1"].target.branch == "work/1"


@pytest.mark.soak
async def test_a_rule_that_only_the_push_shows_is_quoted_and_new_conventions_apply(world):
    rule = "error: GH013: Repository rule violations found.\n\n- Branch name must start with work/"
    executable(world.project.remote / "hooks/pre-receive", f"grep -q heads/work/ || {{ echo '{rule}'; exit 1; }}")
    view = await world.run()

    assert (view.status, "- Branch name must start with work/" in view.error.message) == ("blocked", True)
    world.project.settings(conventions={"branch": "work/{issue}"})
    assert (await world.retry()).status == READY


# Settings that cannot be read


@pytest.mark.parametrize("url", ["/srv/widgets.git", "https://github.com/me/widgets.git"])
async def test_broken_settings_that_name_the_repository_are_the_error(world, url):
    world.project.git("remote", "set-url", "origin", url)
    world.project.settings(github={"repo": "acme/widgets"}, run={"maxIterations": "many"})
    with pytest.raises(UserError, match="maxIterations"):
        await world.ask(p.StatusRequest, ("1",))

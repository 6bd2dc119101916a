"""The commit holds what the agent meant."""

from pathlib import Path

import pytest

from sequantd.model.reports import ChangeReport
from tests.support.repos import write_files
from tests.support.world import BRANCH, FAIL, IN_WORKTREE, PASS, first, writes

READY = "ready_for_merge"


def added(world):
    return world.project.files(BRANCH) - world.project.files("main")


def pushed(world, path):
    return world.project.git("show", f"{BRANCH}:{path}", cwd=world.project.remote)


@pytest.mark.sweep
async def test_an_ignored_file_that_the_agent_adds_by_force_is_committed(world, either_way):
    world.project.push({".gitignore": "lib/\n"})
    world.agent.does(
        exec=world.runs("mkdir -p web/lib; touch web/lib/util.sh web/lib/junk; git add -f web/lib/util.sh")
    )

    assert (await world.run()).status == READY
    assert added(world) == {"web/lib/util.sh"}


async def test_a_directory_that_the_agent_replaces_by_a_link_is_committed_as_one(world):
    world.project.push({"old/deep/a.txt": "a\n", "old/b.txt": "b\n"})
    world.agent.does(exec=world.runs("mv old new; ln -s new old"))

    assert (await world.run()).status == READY
    assert world.project.files(BRANCH) == {"README.md", "app.txt", "old", "new/deep/a.txt", "new/b.txt"}


@pytest.mark.parametrize("then", ["echo dist.js > .gitignore", "true", "git commit -qm Untrack"])
@pytest.mark.sweep
async def test_a_file_that_the_agent_untracks_leaves_the_branch_and_stays_on_disk(world, either_way, then):
    world.project.push({"dist.js": "built\n"})
    untracks = world.runs(f"git rm -q --cached dist.js; {then}")
    world.agent.does(exec=untracks, qa=[FAIL, PASS], loop=writes({"fix.txt": "x"}))
    world.agent.script["qa"][1] = first(lambda job: world.project.push({"other.txt": "x"}), PASS)

    assert (await world.run()).status == READY
    assert world.project.files("main") - world.project.files(BRANCH) == {"dist.js"}
    assert (world.worktree / "dist.js").read_text() == "built\n"


async def test_an_untracked_file_stays_out_of_mergers_commit(world):
    world.project.push({"dist.js": "built\n"})
    conflicts = first(lambda job: world.project.push({"app.txt": "theirs"}), PASS)
    world.agent.does(exec=world.runs("git rm -q --cached dist.js; echo ours > app.txt"), qa=[conflicts, PASS])
    world.agent.does(merger=writes({"app.txt": "both"}))

    assert ((await world.run()).status, "dist.js" in world.project.files(BRANCH)) == (READY, False)


async def test_a_file_that_the_agent_commits_and_then_untracks_is_left_out_and_kept(world):
    script = "touch feature.txt; echo x > scratch.txt; git add -A; git commit -qm All; git rm -q --cached scratch.txt"
    world.project.settings(checks=["test ! -e scratch.txt"])
    world.agent.does(exec=world.runs(script))
    view = await world.run()

    assert (view.status, added(world)) == (READY, {"feature.txt"})
    assert Path(view.backups[0], "scratch.txt").read_text() == "x\n"


@pytest.mark.sweep
@pytest.mark.parametrize("script", ["git rm -q --cached debug.out", "git reset -q; rm debug.out"])
async def test_loop_can_unstage_what_a_hook_rejects_and_a_plain_reset_drops_nothing(world, script):
    world.project.hook("pre-commit", "! git diff --cached --name-only | grep debug.out")
    world.agent.does(exec=writes({"feature.txt": "x", "debug.out": "x"}), loop=world.runs(script))

    assert ((await world.run()).status, added(world)) == (READY, {"feature.txt"})


async def test_a_staged_mode_is_committed(world):
    world.agent.does(exec=world.runs("echo true > run.sh; git add --chmod=+x run.sh"))
    await world.run()

    assert world.project.git("ls-tree", BRANCH, "run.sh").startswith("100755")


@pytest.mark.sweep
async def test_a_conflict_from_a_stash_goes_to_loop(world, either_way):
    script = "echo a > app.txt; git stash -q; echo b > app.txt; git commit -qam B; ! git stash pop"
    world.agent.does(exec=world.runs(script), loop=writes({"app.txt": "both"}))

    assert ((await world.run()).status, pushed(world, "app.txt")) == (READY, "both")
    assert "app.txt: a conflict that is not resolved" in world.agent.prompts("loop")[0]


async def test_what_a_service_keeps_writing_is_not_the_agents_edit(world):
    world.project.settings(services={"up": "echo started > dev.log"})
    appends = first(lambda job: write_files(job.worktree, {"dev.log": "a request"}), writes({"feature.txt": "x"}))
    world.agent.does(exec=appends)

    assert ((await world.run()).status, added(world)) == (READY, {"feature.txt"})


@pytest.mark.parametrize(("path", "phases"), [("__pycache__/a.pyc", ["exec", "qa"]), ("a.py", ["exec", "loop"])])
async def test_a_repository_that_setup_made_is_reported_only_if_the_agent_edits_it(world, path, phases):
    world.project.settings(setup=["git init -q deps; touch deps/a.py"])
    world.agent.does(exec=writes({"feature.txt": "x", f"deps/{path}": "x"}), loop=ChangeReport("It stays."))
    await world.run()

    assert world.agent.phases[1:] == phases


async def test_a_worktree_that_the_agent_adds_inside_its_own_goes_to_loop(world):
    world.agent.does(exec=world.runs("touch feature.txt; git worktree add -q old HEAD"), loop=world.runs("rm -r old"))

    assert ((await world.run()).status, added(world)) == (READY, {"feature.txt"})
    assert "old/: a git repository of its own" in world.agent.prompts("loop")[0]


async def test_a_file_that_is_written_anew_after_a_move_is_committed(world):
    world.agent.does(exec=world.runs("git mv app.txt core.txt; echo 'see core.txt' > app.txt"))
    await world.run()

    assert (pushed(world, "core.txt"), pushed(world, "app.txt")) == ("one", "see core.txt")


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
@pytest.mark.sweep
async def test_an_edit_that_git_was_told_to_overlook_is_committed(world, either_way, flag):
    world.agent.does(exec=world.runs(f"git update-index {flag} app.txt; echo two > app.txt"))
    await world.run()

    assert pushed(world, "app.txt") == "two"


@pytest.mark.sweep
@pytest.mark.parametrize("script", ["echo approved > snapshot.txt", "git add snapshot.txt"])
async def test_a_file_that_a_check_created_is_committed_once_the_agent_edits_or_stages_it(world, script):
    world.project.settings(
        checks=["test -f snapshot.txt || echo draft > snapshot.txt; touch report.xml"], evidence=IN_WORKTREE
    )
    world.agent.does(qa=[FAIL, PASS], loop=world.runs(f"touch report.xml; {script}"))

    assert (await world.run()).status == READY
    assert added(world) == {"feature.txt", "snapshot.txt"}


@pytest.mark.sweep
async def test_a_nested_repository_goes_to_loop_which_can_make_it_part_of_the_change(world, either_way):
    nests = "mkdir tool; git -C tool init -q; echo true > tool/lib.sh"
    world.agent.does(exec=world.runs(nests), loop=world.runs("rm -rf tool/.git"))

    assert ((await world.run()).status, added(world)) == (READY, {"tool/lib.sh"})
    assert "tool/: a git repository of its own" in world.agent.prompts("loop")[0]


async def test_a_name_that_git_refuses_goes_to_loop(world):
    world.agent.does(exec=writes({".GIT/notes": "x"}), loop=world.runs("mv .GIT docs"))

    assert ((await world.run()).status, added(world)) == (READY, {"docs/notes"})
    assert ".GIT/notes: a name that git refuses" in world.agent.prompts("loop")[0]


@pytest.mark.sweep
@pytest.mark.parametrize("ignored", [True, False])
@pytest.mark.parametrize("made_by", ["copy", "setup"])
async def test_a_left_out_path_that_the_base_starts_to_track_stays(world, made_by, ignored):
    project = world.project
    project.push({".gitignore": "config/\n" if ignored else "\n"})
    if made_by == "copy":
        write_files(project.checkout, {"config/dev.json": "mine"})
        project.settings(copy=["config"])
    else:
        project.settings(setup=["mkdir -p config; printf mine > config/dev.json"])

    def the_base_tracks_it(job):
        project.push({".gitignore": "", "config/dev.json": "shared"})

    world.agent.does(qa=[first(the_base_tracks_it, PASS), PASS], loop=writes({"more.txt": "x"}))
    assert (await world.run()).status == READY
    await world.prompt("Add more.")
    view = await world.finish()

    assert (view.status, added(world)) == (READY, {"feature.txt", "more.txt"})
    assert pushed(world, "config/dev.json") == "shared"
    assert Path(view.backups[0], "config/dev.json").read_text() == "mine"


async def test_a_copy_that_the_agent_merges_in_from_the_base_stays(world):
    project = world.project
    project.push({".gitignore": "config/\n"})
    write_files(project.checkout, {"config/dev.json": "mine"})
    project.settings(copy=["config"])

    def the_base_tracks_it(job):
        project.push({".gitignore": "", "config/dev.json": "shared"})
        project.git("fetch", "-q")

    world.agent.does(qa=[first(the_base_tracks_it, FAIL), PASS])
    world.agent.does(loop=world.runs("git merge -q origin/main", writes({"fix.txt": "x"})))

    assert ((await world.run()).status, pushed(world, "config/dev.json")) == (READY, "shared")


async def test_the_checkouts_copy_does_not_replace_a_tracked_file_that_the_change_deletes(world):
    world.project.push({"config/dev.json": "shared"})
    write_files(world.project.checkout, {"config/dev.json": "mine, with a password"})
    world.project.settings(copy=["config"])
    world.agent.does(exec=world.runs("rm config/dev.json"), loop=world.runs("touch more.txt; git add -A"))
    await world.run()
    await world.prompt("Add more.")

    assert (await world.finish()).status == READY
    assert "config/dev.json" not in world.project.files(BRANCH)


async def test_a_check_that_fixes_a_file_has_not_passed_and_loop_gets_the_patch(world):
    world.project.settings(checks=["test ! -f app.py || sed -i /unused/d app.py"])
    world.agent.does(exec=writes({"app.py": "import unused\nmain()\n"}), loop=writes({"app.py": "main()\n"}))

    assert ((await world.run()).status, world.agent.phases) == (READY, ["spec", "exec", "loop", "qa"])
    assert "-import unused\n main()" in world.agent.prompts("loop")[0]
    assert pushed(world, "app.py") == "main()"


async def test_with_the_loop_off_a_check_that_changes_a_file_fails_the_run(world):
    world.project.settings(checks=["test ! -f feature.txt || echo tidy > feature.txt"])
    view = await world.run(quality_loop=False)

    assert (view.status, view.error.category, view.checks[0].outcome) == ("failed", "checks", "changed tracked files")
    assert world.github.pulls == []


async def test_a_check_that_changes_the_same_file_on_the_base_passes_and_the_pull_request_says_so(world):
    world.project.settings(checks=["echo stamp >> app.txt"])

    assert ((await world.run()).status, world.agent.phases) == (READY, ["spec", "exec", "qa"])
    assert "passed. It changes tracked files, as it does on the base" in world.github.pulls[0]["body"]
    assert pushed(world, "app.txt") == "one"


async def test_what_a_check_changes_on_the_base_excuses_no_other_file(world):
    world.project.settings(checks=["sed -i 's/one/1/; s/new/NEW/' *.txt"])
    world.agent.does(loop=ChangeReport("I see nothing to do."))

    assert (await world.run()).error.category == "no_progress"
    assert "+NEW" in world.agent.prompts("loop")[0]

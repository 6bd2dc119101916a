"""Large files, floods of files and dependency directories stay out of commits."""

import pytest

from sequantd import protocol as p
from sequantd.model.reports import ChangeReport
from tests.support.repos import executable, write_files
from tests.support.tools import lend
from tests.support.world import BRANCH, writes

READY = "ready_for_merge"
DUMP = "echo new > feature.txt; truncate -s 101M dump.bin"
INSTALL = "echo new > feature.txt; mkdir -p node_modules/pkg; (cd node_modules/pkg; seq 6000 | xargs touch)"
INSISTS = ChangeReport("It is needed.")


def ever_pushed(world):
    return set(world.project.git("log", "--all", "--format=", "--name-only", cwd=world.project.remote).split())


@pytest.mark.sweep
@pytest.mark.parametrize("then", ["true", "git add -A", "git add -A; git commit -qm All"])
async def test_loop_is_told_of_a_dependency_directory_and_ignoring_it_is_enough(world, then):
    world.agent.does(exec=world.runs(f"{INSTALL}; {then}"), loop=writes({".gitignore": "node_modules\n"}))

    assert (await world.run()).status == READY
    assert "node_modules/: a directory of dependencies or build output, with 6,000" in world.agent.prompts("loop")[0]
    assert ever_pushed(world) == {"README.md", "app.txt", "feature.txt", ".gitignore"}
    assert "+new" in world.agent.prompts("qa")[0]


@pytest.mark.parametrize("then", ["true", "git add -A; git commit -qm All"])
@pytest.mark.sweep
async def test_a_large_file_that_loop_deletes_is_never_sent_to_the_remote(world, either_way, then):
    refuses = "read old new ref; ! git rev-list --objects $new | grep dump.bin"
    executable(world.project.remote / "hooks/pre-receive", refuses)
    world.agent.does(exec=world.runs(f"{DUMP}; {then}"), loop=world.runs("rm dump.bin"))

    assert (await world.run()).status == READY
    assert "dump.bin: 105.9 MB, over the limit of 10 MB" in world.agent.prompts("loop")[0]
    assert ever_pushed(world) == {"README.md", "app.txt", "feature.txt"}


async def test_too_many_new_files_are_listed_by_directory(world):
    world.project.settings(commit={"maxFiles": 5})
    files = {f"out/{number}": "x" for number in range(5)} | {"feature.txt": "x"}
    world.agent.does(exec=writes(files), loop=world.runs("rm -r out"))

    assert (await world.run()).status == READY
    assert (
        "out/: 5 new files, in a commit that is over the limit of 5\n./: 1 new file," in world.agent.prompts("loop")[0]
    )


@pytest.mark.sweep
@pytest.mark.parametrize("flags", [{}, {"quality_loop": False}, {"max_iterations": 1}])
async def test_an_artifact_that_remains_blocks_with_its_files_kept(world, flags):
    world.agent.does(exec=world.runs(DUMP), loop=INSISTS)
    view = await world.run(**flags)

    assert (view.status, view.error.category, world.project.tip(BRANCH)) == ("blocked", "artifact", None)
    assert world.agent.phases == ["spec", "exec"] + ([] if flags else ["loop"])
    assert "dump.bin" in view.error.message
    assert (world.worktree / "dump.bin").exists()


@pytest.mark.sweep
@pytest.mark.parametrize("remedy", ["allow", "delete", "ignore", "enqueue"])
async def test_each_remedy_for_a_block_works(world, remedy):
    world.agent.does(exec=world.runs("echo new > feature.txt; truncate -s 11M dump.bin"), loop=INSISTS)
    assert (await world.run()).error.category == "artifact"

    if remedy == "ignore":
        await world.ask(p.TakeRequest, "1")
        write_files(world.worktree, {".gitignore": "*.bin\n"})
        await world.ask(p.ReleaseRequest, ("1",))
        view = await world.finish()
    elif remedy == "delete":
        (world.worktree / "dump.bin").unlink()
        view = await world.retry()
    else:
        world.project.settings(commit={"allow": ["*.bin"]}, setup=["touch set-up"])
        world.agent.does(exec=writes({"feature.txt": "again"}))
        view = await (world.retry() if remedy == "allow" else world.run())

    assert view.status == READY
    assert "feature.txt" in world.project.files(BRANCH)
    assert ("dump.bin" in ever_pushed(world)) == (remedy in ("allow", "enqueue"))


async def test_a_persons_artifact_blocks_and_is_not_handed_to_an_agent(world):
    await world.run()
    await world.ask(p.TakeRequest, "1")
    write_files(world.worktree, {"data.csv": "x" * 11_000_000})
    await world.ask(p.ReleaseRequest, ("1",))

    assert ((await world.finish()).error.category, world.agent.phases) == ("artifact", ["spec", "exec", "qa"])


async def test_an_artifact_that_was_there_before_the_agent_is_left_alone_though_it_adds_all(world):
    world.project.settings(setup=["truncate -s 11M data.csv"])
    world.agent.does(exec=world.runs("touch feature.txt; git add -A; git commit -qm All"))

    assert ((await world.run()).status, world.agent.phases) == (READY, ["spec", "exec", "qa"])
    assert ("data.csv" in ever_pushed(world), (world.worktree / "data.csv").exists()) == (False, True)


@pytest.mark.sweep
@pytest.mark.parametrize("move", ["git mv", "mv"])
async def test_a_large_file_that_is_only_moved_passes(world, move):
    world.project.push({"data.csv": "x" * 11_000_000})
    world.agent.does(exec=world.runs(f"{move} data.csv sample.csv"))

    assert ((await world.run()).status, world.agent.phases) == (READY, ["spec", "exec", "qa"])


async def test_a_large_file_in_a_persons_commit_blocks_the_push_until_a_later_commit_removes_it(world):
    project = world.project
    await world.run()
    project.commit(world.worktree, {"data.csv": "x" * 11_000_000, "notes.txt": "x"}, "By hand")
    assert (await world.retry()).error.category == "artifact"

    project.git("rm", "-q", "data.csv", cwd=world.worktree)
    project.git("commit", "-qm", "Without the data", cwd=world.worktree)
    project.push({"other.txt": "x"})

    assert (await world.retry()).status == READY
    assert project.subjects(BRANCH)[:2] == ["By hand", "Add the feature"]
    assert ever_pushed(world) == {"README.md", "app.txt", "feature.txt", "notes.txt", "other.txt"}


@pytest.mark.sweep
@pytest.mark.parametrize("then", ["true", "git add -A; git commit -qm One; truncate -s 12M film.mov"])
async def test_a_large_file_in_lfs_passes(world, then):
    project = world.project
    lend(project.root, "git-lfs")
    project.git("lfs", "install", "--skip-repo")
    project.git("config", "lfs.url", f"file://{project.remote}")
    project.push({".gitattributes": "*.mov filter=lfs diff=lfs merge=lfs -text\n"})
    world.agent.does(exec=world.runs(f"truncate -s 11M film.mov; {then}"))

    assert ((await world.run()).status, world.agent.phases) == (READY, ["spec", "exec", "qa"])
    assert project.git("show", f"{BRANCH}:film.mov").startswith("version https://git-lfs")
    assert len(list(project.remote.glob("lfs/objects/*/*/*"))) == (1 if then == "true" else 2)


async def test_what_a_merge_brings_from_the_base_is_no_artifact(world):
    def conflicts(job):
        world.project.push({"app.txt": "theirs", "big.bin": "x" * 11_000_000, "node_modules/vendored.js": "x"})
        return world.agent.script["qa"][0]

    world.agent.does(exec=writes({"app.txt": "ours"}), merger=writes({"app.txt": "both"}))
    world.agent.script["qa"].insert(0, conflicts)

    assert ((await world.run()).status, "loop" in world.agent.phases) == (READY, False)

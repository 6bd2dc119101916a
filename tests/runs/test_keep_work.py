"""Clean-up never deletes the only copy of what an agent or a person wrote."""

from pathlib import Path

import pytest

from sequantd import protocol as p
from tests.support.repos import write_files
from tests.support.world import IN_WORKTREE, ref, writes


def kept(world):
    """The text of each file in the directories that `status` names."""
    places = [Path(place) for place in world.view().backups if not place.startswith("refs/")]
    files = ((place, path) for place in places for path in place.rglob("*") if path.is_file())
    return {str(path.relative_to(place)): path.read_text(errors="replace") for place, path in files}


async def merge(world):
    world.github.merge(1)
    assert await world.poll() == {1: "merged"}


@pytest.mark.sweep
@pytest.mark.parametrize("removal", ["merge", "discard", "fresh"])
async def test_ignored_files_and_edited_copies_outlive_the_worktree_and_what_commands_made_does_not(world, removal):
    project = world.project
    project.push({".gitignore": "lib/\nbuild/\nnode_modules/\n*.local\n"})
    write_files(project.checkout, {"a.local": "as copied", "b.local": "as copied"})
    project.settings(copy=["a.local", "b.local"], checks=["mkdir -p build; date +%N > build/out; touch build/edited"])
    files = {"feature.txt": "x", "web/lib/util.sh": "agent", "a.local": "edited", "node_modules/pkg/index.js": "x"}
    world.agent.does(exec=[writes(files), writes({"feature.txt": "again"})])
    await world.run()
    write_files(world.worktree, {"lib/notes.txt": "person", "build/edited": "person"})

    if removal == "merge":
        await merge(world)
    elif removal == "discard":
        await world.ask(p.CleanRequest, ("1",))
    else:
        await world.retry(start="fresh")

    assert not (world.worktree / "lib").exists()
    assert kept(world) == {
        "web/lib/util.sh": "agent",
        "a.local": "edited",
        "lib/notes.txt": "person",
        "build/edited": "person",
    }


async def test_a_nested_repository_that_loop_ignores_outlives_the_merge_with_its_history(world):
    nests = "git init -q tool; cd tool; echo true > lib.sh; git add lib.sh; git commit -qm Tool; echo new > ../a.txt"
    world.agent.does(exec=world.runs(nests), loop=writes({".gitignore": "tool/\n"}))
    await world.run()
    await merge(world)

    assert (world.worktree.exists(), kept(world)["tool/lib.sh"]) == (False, "true\n")
    assert world.project.git("log", "--format=%s", cwd=Path(world.view().backups[0], "tool")) == "Tool"


async def test_a_persons_file_that_no_commit_took_outlives_the_merge(world):
    await world.enqueue()
    async with world.running():
        await world.log.until(ref(1), lambda state: state.implementation.spec is not None)
        write_files(world.worktree, {"notes.txt": "mine"})  # while the plan is being posted
        await world.log.until(ref(1), lambda state: not state.live)
    await merge(world)

    assert ("notes.txt" in world.project.files("main"), kept(world)) == (False, {"notes.txt": "mine"})


async def test_a_file_that_a_check_reformats_is_kept_and_one_that_it_builds_again_is_not(world):
    world.project.push({".gitignore": "scratch/\ndist/\n"})
    check = "sed -i 's/ *$//' scratch/*.py; echo again > dist/app.js; echo x > notes.txt"
    world.project.settings(checks=[check], evidence=IN_WORKTREE)
    world.agent.does(exec=writes({"feature.txt": "x", "scratch/analysis.py": "mine  ", "dist/app.js": "built"}))
    await world.run()
    await merge(world)

    assert kept(world) == {"scratch/analysis.py": "mine", "notes.txt": "x\n"}


async def test_clean_spares_an_ignored_directory_that_only_has_a_dependency_directorys_name(world):
    world.project.push({".gitignore": "target/\nvenv/\n", "src/lib.rs": "x"})
    world.agent.does(exec=writes({"feature.txt": "x", "src/target/mod.rs": "x", "venv/pyvenv.cfg": "x"}))
    await world.run()
    await world.ask(p.CleanRequest)

    assert [(world.worktree / name).exists() for name in ("src/target/mod.rs", "venv")] == [True, False]


async def test_clean_lists_what_was_kept_and_does_not_free_it(world):
    world.project.push({".gitignore": "*.log\n"})
    world.agent.does(exec=writes({"feature.txt": "x", "notes.log": "x"}))
    await world.run()
    await merge(world)

    (item,) = (await world.ask(p.CleanRequest)).items
    assert (item.path, item.freed, kept(world)) == (world.view().backups[0], False, {"notes.log": "x"})

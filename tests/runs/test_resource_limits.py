"""Limits on memory, processes and temporary files, as prlimit and tmpfs enforce them in a run."""

import pytest

from sequantd.errors import TransientError
from sequantd.model import events as ev
from tests.support.repos import executable
from tests.support.world import first, own_file

HOG = "/usr/bin/python3 -c 'bytearray(300 << 20)'"
MEMORY = "the limit of 128 MB of memory (sandbox.memoryMb)"
FILES = "the limit of 128 MB of temporary files (sandbox.memoryMb)"


def limit(world, **more):
    world.user_settings(sandbox={"write": [str(world.shared)], "memoryMb": 128} | more)


def fill(directory):
    return f"head -c 130M /dev/zero > {directory}/big"


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("settings", "command", "reached"),
    [
        ({"setup": [fill("/tmp")]}, fill("/tmp"), FILES),
        ({"setup": [fill("$HOME")]}, fill("$HOME"), FILES),
        ({"setup": [fill("/dev/shm")]}, fill("/dev/shm"), FILES),
        ({"setup": [HOG]}, HOG, MEMORY),
        ({"services": {"up": HOG}}, HOG, MEMORY),
        ({"checks": [HOG]}, HOG, MEMORY),  # which fails on the base too, and must not be excused for that
    ],
)
async def test_a_command_that_reaches_a_limit_blocks_its_issue_and_names_the_limit(world, settings, command, reached):
    limit(world, services=True)
    world.project.settings(**settings)

    view = await world.run()

    assert (view.status, view.error.message) == ("blocked", f"`{command}` reached {reached}.")
    assert "raise sandbox.memoryMb" in view.error.remedy


async def test_another_issue_goes_on_and_a_higher_limit_lets_the_first_finish(world):
    limit(world)
    world.github.add_issue(2, "Another")
    world.project.settings(checks=[f"test ! -e 1.txt || {HOG}"])
    world.agent.does(exec=own_file)

    await world.run(1, 2)

    assert (world.view(1).status, world.view(2).status) == ("blocked", "ready_for_merge")
    assert "loop" not in world.agent.phases
    limit(world, memoryMb=1024)
    assert (await world.retry()).status == "ready_for_merge"


async def test_a_hook_that_reaches_a_limit_blocks_the_issue_and_the_work_is_kept(world):
    limit(world)
    executable(world.project.checkout / ".git/hooks/pre-commit", HOG)

    view = await world.run()

    assert view.error.message == f"A git hook reached {MEMORY}."
    assert (world.worktree / "feature.txt").exists()


async def test_an_agent_that_dies_at_a_limit_is_not_tried_again(world):
    def dies(job):
        raise TransientError("unknown", "Claude Code stopped without a result", output="Out of memory")

    limit(world)
    world.agent.does(spec=first(dies, None))

    view = await world.run()

    assert (view.error.message, len(world.events(ev.PhaseStarted))) == (f"The agent reached {MEMORY}.", 1)


async def test_without_a_sandbox_the_limits_get_a_note(world):
    limit(world, mode="off")

    assert any("have no effect" in note for note in (await world.enqueue()).notes)

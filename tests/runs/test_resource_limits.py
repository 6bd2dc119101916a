"""Limits on memory, processes and temporary files, as prlimit and tmpfs enforce them in a run."""

import pytest

from sequantd.errors import TransientError
from sequantd.model import events as ev
from sequantd.model.reports import SpecReport
from tests.support.repos import executable
from tests.support.world import first, own_file

HOG = "/usr/bin/python3 -c 'bytearray(300 << 20)'"
MEMORY = "seems to have reached the limit of 128 MB of memory (sandbox.memoryMb)"
FILES = "seems to have reached the limit of 128 MB of temporary files (sandbox.memoryMb)"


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

    assert (view.status, view.error.message) == ("blocked", f"`{command}` {reached}.")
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

    assert view.error.message == f"A git hook {MEMORY}."
    assert (world.worktree / "feature.txt").exists()


async def test_an_agent_that_dies_at_a_limit_is_not_tried_again(world):
    def dies(job):
        raise TransientError(
            "unknown", "Claude Code stopped without a result", output="oh no: Bun has run out of memory."
        )

    limit(world)
    world.agent.does(spec=first(dies, None))

    view = await world.run()

    assert (view.error.message, len(world.events(ev.PhaseStarted))) == (f"The agent {MEMORY}.", 1)


async def test_an_error_of_the_api_is_tried_again_whatever_the_output_says(world):
    def overloaded(job):
        raise TransientError("api_error", "Overloaded", output="MemoryError")

    limit(world)
    world.agent.does(spec=[overloaded, SpecReport("The plan.")])

    assert (await world.run(phases=("spec",))).status == "planned"


async def test_a_service_that_dies_at_a_limit_later_is_not_started_again(world):
    wait = f"until test -e {world.shared}/go; do sleep 0.02; done"
    up = f"touch $SEQUANT_TMP/up; {wait}; {HOG}; rm $SEQUANT_TMP/up; exit 1"
    setup = f"touch {world.shared}/go; while test -e $SEQUANT_TMP/up; do sleep 0.02; done"
    limit(world, services=True)
    world.project.settings(services={"up": up, "ready": "test -e $SEQUANT_TMP/up"}, setup=[setup])

    view = await world.run()

    assert (view.error.message, len(world.events(ev.ServiceStarted))) == (f"`{up}` {MEMORY}.", 1)


async def test_without_a_sandbox_the_limits_get_a_note(world):
    limit(world, mode="off")

    assert any("have no effect" in note for note in (await world.enqueue()).notes)

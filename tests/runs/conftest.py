import pytest

from tests.support.world import World


@pytest.fixture
async def world(project, github):
    world = World(project, github)
    yield world
    await world.forge.aclose()
    world.log.close()

import pytest

from tests.support.world import World


@pytest.fixture
async def world(project, github):
    world = World(project, github)
    yield world
    await world.hosts.aclose()
    world.log.close()


@pytest.fixture(params=["in the sandbox", "unconfined"])
def either_way(request, world):
    if request.param == "unconfined":
        world.without_sandbox()

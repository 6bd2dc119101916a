import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from sequantctl.demo.model import serving
from tests.support import gitea_server, github_description
from tests.support.github import GitHubStandIn
from tests.support.repos import Project, scratch_environment

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

GITEA_HOME = pytest.StashKey[Path]()


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="Every real crash point, and every seed.")


def pytest_configure(config):
    """Give all workers one directory for Gitea. It is not under pytest's own, which only this user can enter."""
    if hasattr(config, "workerinput"):
        config.stash[GITEA_HOME] = Path(config.workerinput["gitea_home"])
    else:
        config.stash[GITEA_HOME] = home = Path(tempfile.mkdtemp(prefix="gitea-"))
        config.add_cleanup(lambda: gitea_server.stop(home))


def pytest_configure_node(node):
    node.workerinput["gitea_home"] = str(node.config.stash[GITEA_HOME])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark every case of a sweep but the first as `soak`."""
    seen = set()
    for item in items:
        if item.get_closest_marker("sweep"):
            if item.function in seen:
                item.add_marker("soak")
            seen.add(item.function)


@pytest.fixture(autouse=True)
def held_to_githubs_description():
    """Fail the test if a request or an answer broke the description, even though the daemon went on."""
    github_description.violations.clear()
    yield
    assert github_description.violations == []


@pytest.fixture
def environ(tmp_path):
    return scratch_environment(tmp_path)


@pytest.fixture
def project(tmp_path, environ):
    return Project(tmp_path, environ)


@pytest.fixture
def github(project):
    server = GitHubStandIn(project)
    with serving(server):
        yield server


@pytest.fixture(scope="session")
def gitea(pytestconfig):
    server = gitea_server.GiteaServer.shared(pytestconfig.stash[GITEA_HOME])
    with closing(server.http):
        yield server

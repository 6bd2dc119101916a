import pytest
from hypothesis import HealthCheck, settings

from sequantctl.demo.model import serving
from tests.support import github_description
from tests.support.github import GitHubStandIn
from tests.support.repos import Project, scratch_environment

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="Every real crash point, and every seed.")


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

"""The implementations that the tracker's and the forge's contracts are run against.

Each is a `Hosts`, and `people` who do on the server what people would. The token is that of `owner`, an admin of
`people.repo`. `colleague` has write access, and `stranger` has none. All `people` have the methods of `GitHubPeople`.
"""

from contextlib import ExitStack, aclosing, asynccontextmanager
from types import SimpleNamespace

from sequantd.forge.platforms import create_hosts
from sequantd.forge.servers import Servers
from sequantd.model.servers import Server
from tests.contracts.github_people import GitHubPeople
from tests.contracts.gitlab_people import GitLabPeople
from tests.simulation import fake_forge
from tests.simulation.sim import Sim
from tests.support.gitea_people import GiteaPeople
from tests.support.gitlab import serving_gitlab

GITHUB = ["github over http", "simulation"]
PLATFORMS = [*GITHUB, "real gitea", "gitlab over http"]


def hosts_for(environ, *entries):
    """Return the `Hosts` of a daemon that has these variables, and these servers in its settings."""
    servers = Servers(lambda: entries)
    servers.reload()
    return create_hosts(environ, servers, on_secret=lambda _: None, was_read=lambda _: False, write_spacing=0)


def set_up(name, request):
    """Return the people of a new repository on the platform, and a function that makes the `Hosts`."""
    fixture = request.getfixturevalue
    if name == "simulation":
        return _simulation(fixture("tmp_path"))
    if name == "github over http":
        return _github(fixture("github"))
    if name == "gitlab over http":
        return _gitlab(request)
    return _gitea(fixture("gitea"), fixture("environ"))


@asynccontextmanager
async def platform(people, make_hosts):
    async with aclosing(make_hosts()) as hosts:
        yield SimpleNamespace(people=people, hosts=hosts)


def _simulation(tmp_path):
    sim = Sim(tmp_path / "events.db", seed=0)
    sim.alive = True

    def commit(branch, files):
        sim.repo.remote[branch] = sim.repo.add(frozenset({branch, sim.repo.remote.get(branch, "")}))
        return sim.repo.remote[branch]

    return GitHubPeople(sim.forge, commit), lambda: fake_forge.hosts(sim, latency=0, write_spacing=0)


def _github(github):
    def commit(branch, files):
        return github.project.push(files or {"tip.txt": str(github.project.tip(branch))}, branch=branch)

    return GitHubPeople(github, commit), lambda: hosts_for(github.environment)


def _gitea(gitea, environ):
    people = GiteaPeople(gitea)
    server = Server(people.repo.host, "gitea", gitea.url)
    return people, lambda: hosts_for(environ | {"GITEA_TOKEN": gitea.tokens["owner"]}, server)


def _gitlab(request):
    stack = ExitStack()
    request.addfinalizer(stack.close)
    gitlab = stack.enter_context(serving_gitlab(request.getfixturevalue("project")))
    server = Server(GitLabPeople.repo.host, "gitlab", gitlab.url)
    return GitLabPeople(gitlab), lambda: hosts_for({"GITLAB_TOKEN": gitlab.token}, server)

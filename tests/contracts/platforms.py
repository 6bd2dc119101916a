"""The implementations that the tracker's and the forge's contracts are run against.

Each is a `Hosts`, and a `server` on which the test does what people would.
"""

from contextlib import aclosing, asynccontextmanager
from types import SimpleNamespace

from sequantd.forge.github.platform import GitHub
from sequantd.forge.github.tokens import Tokens
from sequantd.forge.hosts import Hosts
from sequantd.model.refs import Repo
from tests.simulation import fake_forge
from tests.simulation.sim import Sim

REPO = Repo("github.com", "acme", "widgets")
PLATFORMS = ["github over http", "simulation"]


@asynccontextmanager
async def platform(name, *, github, tmp_path):
    """Yield the platform, on whose repository the branch `feature/1-x` has been pushed."""
    if name == "simulation":
        sim = Sim(tmp_path / "events.db", seed=0)
        sim.alive = True
        sim.repo.remote["feature/1-x"] = sim.repo.add(frozenset({"a"}))
        server, hosts = sim.forge, fake_forge.hosts(sim, latency=0, write_spacing=0)
    else:
        github.project.git("branch", "feature/1-x", "main", cwd=github.project.remote)
        tokens = Tokens(github.environment, lambda _: None)
        server, hosts = github, Hosts([GitHub(github.environment, tokens, write_spacing=0)])
    async with aclosing(hosts):
        yield SimpleNamespace(server=server, hosts=hosts)

"""What the daemon asks of the real Gitea, and whose closed pull request it believes."""

from datetime import timedelta

import httpx
import pytest
import trio

from sequantd.errors import UserError
from sequantd.forge.gitea.platform import Gitea
from sequantd.forge.hosted.token import Variables
from sequantd.forge.hosts import Hosts
from sequantd.forge.servers import Servers
from sequantd.model.refs import IssueRef
from sequantd.protocol import IntakeAddRequest
from tests.support.gitea_people import GiteaPeople
from tests.support.machine import eventually


class Counting(httpx.AsyncHTTPTransport):
    def __init__(self):
        super().__init__()
        self.requests = []

    async def handle_async_request(self, request):
        self.requests.append(str(request.url))
        return await super().handle_async_request(request)


@pytest.fixture
async def people(world, gitea, monkeypatch):
    """The world's checkout becomes a clone of their repository. `people.requests` are the daemon's."""
    people = GiteaPeople(gitea)
    world.project.git("push", "-q", people.git_url(), "main")
    eventually(lambda: not people.call("GET", people.path)["empty"])  # Gitea notices the first push a moment later
    world.project.git("remote", "set-url", "origin", people.git_url())
    servers = Servers()
    servers.remember("gitea", gitea.url)
    transport = Counting()
    people.requests = transport.requests
    variables = Variables({"GITEA_TOKEN": gitea.tokens["owner"]}, servers, lambda _: None)
    hosts = Hosts([Gitea(variables, write_spacing=0, transport=transport)], servers)
    monkeypatch.setattr("tests.support.world.Hosts", lambda _: hosts)
    world.boot()
    yield people
    await hosts.aclose()


@pytest.mark.sweep
@pytest.mark.parametrize("count", [2, 1000])
async def test_an_idle_poll_takes_a_few_requests_however_many_pull_requests_are_open(world, people, count):
    project = world.project
    project.commit(project.checkout, {"theirs.txt": "theirs"}, "Theirs")
    project.git("push", "-q", people.git_url(), *(f"HEAD:refs/heads/topic-{each}" for each in range(count)))
    issue = IssueRef.of_issue(people.repo, people.add_issue())
    for each in range(count):
        people.open_pull(f"topic-{each}", by="colleague")
    await world.ask(IntakeAddRequest, label="sequant")
    await world.run(1)
    assert world.log.statuses([issue]) == {issue: "ready_for_merge"}

    world.later = timedelta(minutes=10)
    for _ in range(3):
        people.requests.clear()
        await world.poller.poll()
    assert world.runtime.health.poll_errors == {str(people.repo): []}
    assert len(people.requests) <= 5, people.requests


@pytest.mark.parametrize(("by", "status"), [("stranger", "ready_for_merge"), ("colleague", "abandoned")])
async def test_only_a_trusted_persons_closed_pull_request_ends_the_issue(world, people, by, status):
    issue = IssueRef.of_issue(people.repo, people.add_issue())
    await world.run(1, pr=False)
    target = world.log.known(issue).run.target
    world.project.git("push", "-q", "origin", target.branch)
    await trio.sleep(1)  # Gitea counts whole seconds
    people.close_pull(people.open_pull(target.branch, by=by))
    await world.poller.poll()
    assert world.log.statuses([issue]) == {issue: status}


async def test_another_repositorys_issue_is_refused_before_its_forge_is_asked(world, people):
    with pytest.raises(UserError, match="is not a clone of"):
        await world.enqueue(f"{people.url}-other/issues/1")
    assert people.requests == []

"""The real GitHub client on the stand-in, with no socket and no git, for tables that must be fast."""

import httpx

from sequantd.forge.github.platform import GitHub
from sequantd.forge.github.tokens import Tokens
from sequantd.model.refs import Repo
from tests.simulation.fake_git import Repository
from tests.support.github import Forge

REPO = Repo("github.com", "acme", "widgets")


class InMemory:
    def __init__(self):
        self.repo = Repository()
        self.server = Forge(self.repo, "http://127.0.0.1")
        environ = self.server.environment
        transport = httpx.MockTransport(self._handle)
        self.platform = GitHub(environ, Tokens(environ, lambda _: None), write_spacing=0, transport=transport)
        self.forge = self.platform.forge(REPO)
        self.tracker = self.platform.tracker(REPO)

    def push(self, branch):
        self.repo.remote[branch] = self.repo.add(frozenset({branch}))
        return self.repo.remote[branch]

    def _handle(self, request):
        target = request.url.raw_path.decode()
        status, headers, content = self.server.respond(request.method, target, request.headers, request.content)
        return httpx.Response(status, headers=headers, content=content)

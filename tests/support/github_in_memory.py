"""The real GitHub client on the stand-in, with no socket and no git, for tables that must be fast."""

import httpx

from sequantd.forge.github.platform import GitHub
from sequantd.forge.github.rest import HEADERS
from sequantd.forge.github.tokens import Tokens
from sequantd.forge.hosts import Hosts
from sequantd.model.refs import Repo
from tests.simulation.fake_git import Repository
from tests.support.github import Forge

REPO = Repo("github.com", "acme", "widgets")


class InMemory:
    def __init__(self, environ=None, **token_options):
        """With `environ`, the token is looked for there."""
        self.repo = Repository()
        self.server = Forge(self.repo, "http://127.0.0.1")
        self.headers = HEADERS | {"User-Agent": "sequantd", "Authorization": f"Bearer {self.server.token}"}
        environ = {"GITHUB_API_URL": self.server.url} | (environ or self.server.environment)
        tokens = Tokens(environ, lambda _: None, **token_options)
        transport = httpx.MockTransport(self.handle)
        self.platform = Hosts([GitHub(environ, tokens, write_spacing=0, transport=transport)])
        self.forge = self.platform.forge(REPO)
        self.tracker = self.platform.tracker_of(REPO)

    def push(self, branch):
        self.repo.remote[branch] = self.repo.add(frozenset({branch}))
        return self.repo.remote[branch]

    def handle(self, request):
        target = request.url.raw_path.decode()
        status, headers, content = self.server.respond(request.method, target, request.headers, request.content)
        return httpx.Response(status, headers=headers, content=content)

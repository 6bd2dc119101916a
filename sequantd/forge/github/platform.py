"""GitHub as a platform: github.com and Enterprise servers."""

from collections.abc import Mapping
from typing import Any

from sequantd.errors import UNDER_SYSTEMD, StepError
from sequantd.forge.github.api import GitHubApi
from sequantd.forge.github.forge import GitHubForge
from sequantd.forge.github.rest import GitHubRest
from sequantd.forge.github.tokens import Tokens
from sequantd.forge.github.tracker import GitHubTracker
from sequantd.forge.hosted.platform import HostedPlatform
from sequantd.forge.platform import Probe
from sequantd.forge.servers import GITHUB
from sequantd.model.forge_words import ForgeWords
from sequantd.model.options import TrustOptions
from sequantd.model.refs import Repo
from sequantd.model.servers import Server, Site

OTHER_FORGES_APIS = ("/api/v1", "/api/v4")


class GitHub(HostedPlatform[GitHubRest]):
    """Makes the trackers and forges of GitHub repositories."""

    kinds = (GITHUB,)
    rest_class = GitHubRest

    def __init__(self, environ: Mapping[str, str], tokens: Tokens, write_spacing: float, **options: Any) -> None:
        super().__init__(environ, write_spacing, **options)
        self._tokens = tokens

    def words(self, server: Server) -> ForgeWords:
        return ForgeWords()

    async def recognise(self, probe: Probe) -> str | None:
        """A server in private mode refuses the request, and has these headers all the same."""
        response = await probe("/api/v3/meta")
        if any(name.startswith("x-github-") for name in response.headers):
            return GITHUB
        return None

    def tracker(self, server: Server, repo: Repo, trust: TrustOptions) -> GitHubTracker:
        return GitHubTracker(self._api(server, repo), trust, self._offload)

    def forge(self, server: Server, repo: Repo, trust: TrustOptions) -> GitHubForge:
        return GitHubForge(self._api(server, repo), trust, self._offload)

    def _api(self, server: Server, repo: Repo) -> GitHubApi:
        return GitHubApi(self._rest(server), repo, Site(server.url))

    def _token_for(self, server: Server) -> "GitHubToken":
        return GitHubToken(self._tokens, server, self._api_address(server))

    def _api_address(self, server: Server) -> str:
        return self._environ.get("GITHUB_API_URL") or api_address(server)


class GitHubToken:
    """The token for one GitHub server."""

    remedy = f"Run `gh auth login`, or restart the daemon with a valid token {UNDER_SYSTEMD}"

    def __init__(self, tokens: Tokens, server: Server, api: str) -> None:
        self._tokens = tokens
        self._server = server
        self._api = api

    async def get(self) -> str:
        if self._api.rstrip("/").endswith(OTHER_FORGES_APIS):
            message = f"GITHUB_API_URL is {self._api}, which is the API of Gitea or GitLab, and not GitHub's."
            remedy = "Restart the daemon without it. Other forges are recognised, or named by the setting `forges`"
            raise StepError("environment", message, remedy)
        return await self._tokens.get(self._server.host, self._server.token_variable)

    def forget(self) -> None:
        self._tokens.forget(self._server.host)


def api_address(server: Server) -> str:
    """Return where a server's REST API is."""
    if server.host == "github.com" or server.host.endswith(".ghe.com"):
        return f"https://api.{server.host}"
    return f"{server.url}/api/v3"

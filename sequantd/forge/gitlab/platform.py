"""GitLab as a platform: gitlab.com and self-managed servers."""

from typing import Any

from sequantd.forge.gitlab.api import GitLabApi
from sequantd.forge.gitlab.forge import GitLabForge
from sequantd.forge.gitlab.rest import GitLabRest
from sequantd.forge.gitlab.tracker import GitLabTracker
from sequantd.forge.hosted.platform import HostedPlatform
from sequantd.forge.hosted.token import Variables, VariableToken
from sequantd.forge.platform import Probe
from sequantd.forge.servers import TOKEN_VARIABLES
from sequantd.model.forge_words import ForgeWords
from sequantd.model.options import TrustOptions
from sequantd.model.refs import Repo
from sequantd.model.servers import Server, Site

KIND = "gitlab"
WORDS = ForgeWords(name="GitLab", pull="merge request", pull_abbreviation="MR", pull_sign="!")


class GitLab(HostedPlatform[GitLabRest]):
    """Makes the trackers and forges of GitLab projects."""

    kinds = (KIND,)
    rest_class = GitLabRest

    def __init__(self, variables: Variables, write_spacing: float, **options: Any) -> None:
        super().__init__(variables.environ, write_spacing, **options)
        self._variables = variables

    def words(self, server: Server) -> ForgeWords:
        return WORDS

    async def recognise(self, probe: Probe) -> str | None:
        """GitLab tells its version only to a user. Its refusal has a header of its own, unless a proxy drops that."""
        response = await probe("/api/v4/version")
        is_its_refusal = response.content.replace(b" ", b"") == b'{"message":"401Unauthorized"}'
        if response.status_code == 401 and (is_its_refusal or "X-Gitlab-Meta" in response.headers):
            return KIND
        return None

    def tracker(self, server: Server, repo: Repo, trust: TrustOptions) -> GitLabTracker:
        return GitLabTracker(self._api(server, repo), trust, self._offload)

    def forge(self, server: Server, repo: Repo, trust: TrustOptions) -> GitLabForge:
        return GitLabForge(self._api(server, repo), trust, self._offload)

    def _api(self, server: Server, repo: Repo) -> GitLabApi:
        site = Site(server.url, WORDS, has_nested_groups=True, has_pull_sign=True)
        return GitLabApi(self._rest(server), repo, site)

    def _token_for(self, server: Server) -> VariableToken:
        return VariableToken(self._variables, server, TOKEN_VARIABLES[KIND])

    def _api_address(self, server: Server) -> str:
        return f"{server.url}/api/v4"

"""Gitea and Forgejo as a platform."""

from typing import Any

import msgspec

from sequantd.forge.gitea.api import GiteaApi
from sequantd.forge.gitea.forge import GiteaForge
from sequantd.forge.gitea.rest import GiteaRest
from sequantd.forge.gitea.tracker import GiteaTracker
from sequantd.forge.hosted.platform import HostedPlatform
from sequantd.forge.hosted.token import Variables, VariableToken
from sequantd.forge.platform import Probe
from sequantd.forge.servers import TOKEN_VARIABLES
from sequantd.model.forge_words import ForgeWords
from sequantd.model.options import TrustOptions
from sequantd.model.refs import Repo
from sequantd.model.servers import Server, Site

NAMES = {"gitea": "Gitea", "forgejo": "Forgejo"}
SIGN_IN_FIRST = "Only signed in user is allowed to call APIs."  # from a server that shows nothing to strangers


class VersionReply(msgspec.Struct):
    version: str = ""
    message: str = ""


class Gitea(HostedPlatform[GiteaRest]):
    """Makes the trackers and forges of Gitea and Forgejo repositories."""

    kinds = tuple(NAMES)
    rest_class = GiteaRest

    def __init__(self, variables: Variables, write_spacing: float, **options: Any) -> None:
        super().__init__(variables.environ, write_spacing, **options)
        self._variables = variables

    def words(self, server: Server) -> ForgeWords:
        return ForgeWords(NAMES[server.kind])

    async def recognise(self, probe: Probe) -> str | None:
        if not await _tells_version(probe, "/api/v1/version"):
            return None
        if await _tells_version(probe, "/api/forgejo/v1/version"):
            return "forgejo"
        if (await probe("/api/v1/settings/api")).status_code == 404:
            return None  # many programs have a version at that address
        return "gitea"

    def tracker(self, server: Server, repo: Repo, trust: TrustOptions) -> GiteaTracker:
        return GiteaTracker(self._api(server, repo, trust), trust, self._offload)

    def forge(self, server: Server, repo: Repo, trust: TrustOptions) -> GiteaForge:
        return GiteaForge(self._api(server, repo, trust), trust, self._offload)

    def _api(self, server: Server, repo: Repo, trust: TrustOptions) -> GiteaApi:
        site = Site(server.url, self.words(server), has_pull_sign=True)
        return GiteaApi(self._rest(server), repo, site, trust.bots)

    def _token_for(self, server: Server) -> VariableToken:
        return VariableToken(self._variables, server, TOKEN_VARIABLES[server.kind])

    def _api_address(self, server: Server) -> str:
        return f"{server.url}/api/v1"


async def _tells_version(probe: Probe, path: str) -> bool:
    response = await probe(path)
    try:
        reply = msgspec.json.decode(response.content, type=VersionReply)
    except msgspec.DecodeError:
        return False
    return (response.is_success and bool(reply.version)) or reply.message == SIGN_IN_FIRST

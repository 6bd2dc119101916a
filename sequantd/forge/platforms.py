"""The list of platforms. A new one is added here."""

from collections.abc import Callable, Mapping

from sequantd.forge.gitea.platform import Gitea
from sequantd.forge.github.platform import GitHub
from sequantd.forge.github.tokens import Tokens
from sequantd.forge.gitlab.platform import GitLab
from sequantd.forge.hosted.token import Variables
from sequantd.forge.hosts import Hosts
from sequantd.forge.platform import Platform
from sequantd.forge.recognition import Recogniser
from sequantd.forge.servers import Servers


def create_hosts(
    environ: Mapping[str, str],
    servers: Servers,
    *,
    on_secret: Callable[[str], None],
    was_read: Callable[[str], bool],
    write_spacing: float,
) -> Hosts:
    """Return the daemon's `Hosts`.

    `on_secret` is told of each token, to mask it. `was_read` says whether an earlier daemon has read from a host.
    """

    async def is_github(host: str) -> bool:
        return await recogniser.is_github(host)

    variables = Variables(environ, servers, on_secret)
    platforms: list[Platform] = [
        GitHub(environ, Tokens(environ, on_secret, was_read, is_github), write_spacing),
        Gitea(variables, write_spacing),
        GitLab(variables, write_spacing),
    ]
    recogniser = Recogniser(environ, platforms, servers)
    return Hosts(platforms, servers, recogniser)

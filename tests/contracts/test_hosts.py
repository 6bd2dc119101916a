"""A host's token comes from the platform that serves the host."""

from sequantd.forge.github.platform import GitHub
from sequantd.forge.github.tokens import Tokens
from sequantd.forge.hosts import Hosts


class OtherPlatform:
    def serves(self, host):
        return host == "other.example"

    async def token(self, host):
        return "of-the-other-platform"


async def test_githubs_token_is_not_given_for_a_host_of_another_platform(environ):
    environ |= {"GH_TOKEN": "of-github-com", "GH_ENTERPRISE_TOKEN": "of-an-enterprise-server"}
    hosts = Hosts([OtherPlatform(), GitHub(environ, Tokens(environ, lambda _: None), write_spacing=0)])

    assert await hosts.token("other.example") == "of-the-other-platform"
    assert await hosts.token("github.com") == "of-github-com"
    assert await hosts.token("enterprise.example") == "of-an-enterprise-server"

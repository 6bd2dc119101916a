"""Proxies and certificates, which work for GitHub's API as they do for git."""

import socket
import socketserver
import ssl
import subprocess
from contextlib import aclosing
from types import SimpleNamespace

import httpx
import pytest

from sequantctl.demo.model import serving
from sequantd.errors import Outage, StepError
from sequantd.forge.github.platform import GitHub
from sequantd.forge.github.tokens import Tokens
from sequantd.forge.hosted.network import route_to
from sequantd.forge.hosts import Hosts
from sequantd.network.user_proxy import Setting, proxy_url
from tests.simulation.fake_git import Repository
from tests.support.github import Forge, Handler
from tests.support.github_in_memory import REPO
from tests.support.tools import lend

API = "https://api.github.com"
PROXY = {"HTTPS_PROXY": "upper"}


@pytest.mark.parametrize(
    ("url", "environ", "config", "proxy"),
    [
        (API, {}, {}, None),
        (API, {"ALL_PROXY": "all"}, {}, "all"),
        (API, {"HTTP_PROXY": "plain"}, {}, None),
        (API, PROXY | {"ALL_PROXY": "all"}, {}, "upper"),
        (API, PROXY | {"https_proxy": "lower"}, {}, "lower"),
        (API, PROXY, {"http.proxy": "git's"}, "git's"),
        (API, PROXY, {"http.proxy": ""}, None),
        (API, {"NO_PROXY": "github.com"}, {"http.proxy": "git's"}, None),
        (API, PROXY | {"NO_PROXY": "*"}, {}, None),
        (API, PROXY | {"NO_PROXY": "localhost, .GitHub.com"}, {}, None),
        (API, PROXY | {"NO_PROXY": "hub.com,,fd00::/8,10.0.0.0/8,[::1],http://x"}, {}, "upper"),
        (API, PROXY | {"NO_PROXY": "github.com", "no_proxy": "other"}, {}, "upper"),
        ("https://10.1.2.3/api/v3", PROXY | {"NO_PROXY": "10.0.0.0/8"}, {}, None),
        ("https://11.1.2.3/api/v3", PROXY | {"NO_PROXY": "10.0.0.0/8"}, {}, "upper"),
        ("https://[fd00::5]/api/v3", PROXY | {"NO_PROXY": "10.0.0.0/8,fd00::/8"}, {}, None),
        ("https://[::1]:8443", PROXY | {"NO_PROXY": "[::1]"}, {}, None),
    ],
)
def test_the_proxy_is_the_one_that_git_takes(url, environ, config, proxy):
    chosen = route_to(httpx.URL(url), environ, config).proxy
    assert (chosen and chosen.value) == proxy


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("proxy.example:3128", "http://proxy.example:3128"),
        ("proxy.example", "http://proxy.example:1080"),
        ("http://proxy.example:80/", "http://proxy.example/"),
        ("socks5h://me:pw@proxy.example", "socks5h://me:pw@proxy.example:1080"),
    ],
)
def test_a_proxys_address_gets_gits_defaults(given, url):
    assert str(proxy_url(Setting("ALL_PROXY", given))) == url


@pytest.mark.parametrize("given", ["socks4://me:secret@proxy.example", "http://me:secret@proxy.example:x", "http://"])
def test_an_unusable_proxy_is_named_and_its_password_is_not(given):
    with pytest.raises(StepError, match="ALL_PROXY is not the address") as error:
        proxy_url(Setting("ALL_PROXY", given))
    assert "secret" not in repr(error.value.failure)


class Proxy(Forge, socketserver.ThreadingTCPServer):
    """Speaks SOCKS5 and CONNECT, and then answers for the API itself, under a company's own authority."""

    latency = 0

    def __init__(self, tls):
        socketserver.ThreadingTCPServer.__init__(self, ("127.0.0.1", 0), Tunnel)
        Forge.__init__(self, Repository(), "https://api.github.invalid")
        self.tls, self.address = tls, f"127.0.0.1:{self.server_address[1]}"


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        if self.rfile.read(1) == b"\x05":
            self.rfile.read(self.rfile.read(1)[0])
            self.wfile.write(b"\x05\x00")
            self.rfile.read(self.rfile.read(5)[4] + 2)  # the host's name and the port
            self.wfile.write(b"\x05\x00\x00\x01" + socket.inet_aton("127.0.0.1") + b"\x00\x00")
        else:
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        try:
            with self.server.tls.wrap_socket(self.connection, server_side=True) as inside:
                Handler(inside, self.client_address, self.server)
        except OSError:
            pass  # the client did not trust us


@pytest.fixture
def company(tmp_path, environ):
    lend(tmp_path, "openssl")
    certificate, key = tmp_path / "home/ca.pem", tmp_path / "key.pem"
    subject = ("-subj", "/CN=company", "-addext", "subjectAltName=DNS:api.github.invalid")
    made = ("-newkey", "ed25519", "-nodes", "-keyout", key, "-out", certificate)
    subprocess.run(["openssl", "req", "-x509", *subject, *made], env=environ, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    proxy = Proxy(tls)

    def connect(**variables):
        variables = environ | proxy.environment | variables
        return aclosing(Hosts([GitHub(variables, Tokens(variables, lambda _: None), write_spacing=0)]))

    def configure(key, value):
        subprocess.run(["git", "config", "--global", key, value], env=environ, check=True)

    with serving(proxy):
        yield SimpleNamespace(proxy=proxy.address, certificate=str(certificate), connect=connect, configure=configure)


async def test_socks5_works_beside_an_ipv6_network_in_no_proxy(company):
    variables = {"ALL_PROXY": f"socks5://{company.proxy}", "NO_PROXY": "fd00::/8"}
    async with company.connect(**variables, GIT_SSL_CAINFO=company.certificate) as platform:
        assert (await platform.forge(REPO).diagnose("github")).status == "ok"


async def test_an_authority_that_the_system_trusts_is_trusted(company, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", company.certificate)  # moves OpenSSL's store; the client is not given it
    async with company.connect(HTTPS_PROXY=company.proxy) as platform:
        assert await platform.forge(REPO).has_branch("main")


async def test_gits_config_is_followed_and_the_remedy_for_an_unknown_authority_needs_no_restart(company):
    company.configure("http.https://github.com.proxy", company.proxy)
    async with company.connect() as platform:
        forge = platform.forge(REPO)
        with pytest.raises(Outage, match=r"proxy in http\.proxy; .*`git config --global http\.sslCAInfo FILE`"):
            await forge.has_branch("main")
        company.configure("http.sslCAInfo", "~/missing.pem")
        with pytest.raises(StepError, match=r"The certificates in http\.sslCAInfo cannot be read"):
            await forge.has_branch("main")
        company.configure("http.sslCAInfo", "~/ca.pem")
        assert await forge.has_branch("main")

"""Which kind of server a host is, and that a token goes only to the server that it is for."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import pytest
import trio
from msgspec.structs import replace

from sequantctl.demo.model import serving
from sequantd.admission.projects import Projects
from sequantd.errors import StepError, UserError
from sequantd.forge.addresses import parse_remote
from sequantd.forge.platforms import create_hosts
from sequantd.forge.servers import Servers
from sequantd.git.command import Git
from sequantd.model.servers import Server
from sequantd.paths import Paths
from sequantd.settings.layers import configured_servers, read_layers
from tests.contracts.platforms import hosts_for

TOKENS = {
    "GH_TOKEN": "of-github-com",
    "GH_ENTERPRISE_TOKEN": "of-an-enterprise-server",
    "GITEA_TOKEN": "of-a-gitea",
    "GITLAB_TOKEN": "of-a-gitlab",
    "WORK_TOKEN": "of-work",
}
TOKEN_OF = {
    "gitea": "of-a-gitea",
    "forgejo": "of-a-gitea",
    "gitlab": "of-a-gitlab",
}
SIGN_IN_FIRST = (403, {}, {"message": "Only signed in user is allowed to call APIs."})
# What each kind of server answers to a stranger, by path. All else is a 404.
ANSWERS = {
    "github": {"/api/v3/meta": (401, {"X-GitHub-Enterprise-Version": "3.17"}, {"message": "Must authenticate"})},
    "gitea": {"/api/v1/version": SIGN_IN_FIRST, "/api/v1/settings/api": SIGN_IN_FIRST},
    "forgejo": dict.fromkeys(("/api/v1/version", "/api/forgejo/v1/version"), (200, {}, {"version": "11+gitea-1.22"})),
    "gitlab": {"/api/v4/version": (401, {}, {"message": "401 Unauthorized"})},
    None: {"/api/v1/version": (200, {}, {"version": "of some other program"})},
}


class Site(ThreadingHTTPServer):
    def __init__(self, answers, sub_path=""):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers = {sub_path + path: answer for path, answer in answers.items()}
        self.url = f"http://127.0.0.1:{self.server_port}{sub_path}"
        self.headers_seen = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.headers_seen.append(str(self.headers))
        status, headers, body = self.server.answers.get(self.path, (404, {}, {}))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


def daemon(environ, file, *entries):
    """Return the `Hosts` of a daemon that keeps what it learns in the file."""
    servers = Servers(lambda: entries, file)
    servers.reload()
    return create_hosts(environ | TOKENS, servers, on_secret=lambda _: None, was_read=lambda _: False, write_spacing=0)


@pytest.mark.parametrize("sub_path", ["", "/tools/git"])
@pytest.mark.parametrize("kind", ["gitea", "forgejo", "gitlab"])
async def test_an_unknown_server_is_recognised_without_a_token_and_known_after_a_restart(
    environ, tmp_path, kind, sub_path
):
    site = Site(ANSWERS[kind], sub_path)
    address = parse_remote(f"{site.url}/acme/widgets.git")
    with serving(site):
        await daemon(environ, tmp_path / "known.json").recognise(address)
    assert not any(token in seen for token in TOKENS.values() for seen in site.headers_seen)

    hosts = daemon(environ, tmp_path / "known.json")
    await hosts.recognise(address)  # nothing listens now
    repo = hosts.servers.repo_at(address)
    server = hosts.servers.named(repo.host)
    assert (server.kind, server.url, repo.owner, repo.name) == (kind, site.url, "acme", "widgets")
    assert hosts.words(repo).name.lower() == kind
    assert await hosts.token(repo.host) == TOKEN_OF[kind]


async def test_a_real_gitea_is_recognised(environ, gitea):
    hosts = hosts_for(environ)
    address = parse_remote(f"{gitea.url}/acme/widgets.git")
    await hosts.recognise(address)
    assert (hosts.servers.at(address).kind, hosts.servers.at(address).url) == ("gitea", gitea.url)


async def test_a_server_that_is_down_is_not_guessed_at(environ):
    site = Site({})
    site.server_close()
    with pytest.raises(UserError, match=r"what kind of forge 127.0.0.1:\d+ is cannot be found out") as refusal:
        await hosts_for(through(site, environ)).recognise(parse_remote(f"{site.url}/acme/widgets.git"))
    assert '"forges": {"127.0.0.1:' in refusal.value.remedy


def through(site, environ):
    """Return an environment in which HTTPS leads nowhere but to this site's port."""
    return environ | {"HTTPS_PROXY": site.url}


@pytest.mark.parametrize(("kind", "gets_it"), [("github", True), ("gitea", False), ("gitlab", False), (None, False)])
async def test_the_enterprise_token_goes_only_to_a_host_that_answers_as_github(
    environ, tmp_path, monkeypatch, kind, gets_it
):
    site = Site(ANSWERS[kind])

    def to_the_site(environ, url):
        return Redirected(site)

    monkeypatch.setattr("sequantd.forge.recognition.Network", to_the_site)
    hosts = daemon(environ, None)
    with serving(site):
        if gets_it:
            assert await hosts.token("code.example") == "of-an-enterprise-server"
        else:
            with pytest.raises(StepError, match="no usable GitHub token") as refusal:
                await hosts.token("code.example")
            assert "`forges`" in refusal.value.failure.remedy
    assert hosts.servers.knows("code.example") == gets_it


class Redirected(httpx.AsyncHTTPTransport):
    """Sends every request to a site on loopback."""

    def __init__(self, site):
        super().__init__()
        self.port = site.server_port

    async def handle_async_request(self, request):
        request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=self.port)
        return await super().handle_async_request(request)


@pytest.mark.parametrize("variables", [{"GH_HOST": "code.example"}, {"GITHUB_API_URL": "https://api.example"}])
async def test_an_enterprise_host_that_the_variables_name_needs_no_answer(environ, variables):
    assert await daemon(environ | variables, None).token("code.example") == "of-an-enterprise-server"


async def test_githubs_client_is_not_pointed_at_another_forges_api(environ):
    hosts = daemon(environ | {"GITHUB_API_URL": "https://git.example/api/v1/"}, None)
    with pytest.raises(StepError, match="is the API of Gitea or GitLab"):
        await hosts.token("github.com")


async def test_each_public_host_gets_its_own_token(environ):
    hosts = daemon(environ, None)
    tokens = [await hosts.token(host) for host in ("github.com", "codeberg.org", "gitlab.com")]
    assert tokens == ["of-github-com", "of-a-gitea", "of-a-gitlab"]


async def test_a_kinds_variable_stays_with_the_first_server_that_got_it_until_an_entry_names_it(environ, tmp_path):
    file = tmp_path / "known.json"
    work = Server("work.example", "gitea", "https://work.example")
    assert daemon(environ, file).servers.token_variables() == set()
    assert await daemon(environ, file).token("codeberg.org") == "of-a-gitea"
    assert daemon(environ, file).servers.token_variables() == {"GITEA_TOKEN"}

    with pytest.raises(StepError, match=r"GITEA_TOKEN may be the token of https://codeberg\.org") as refusal:
        await daemon(environ, file, work).token("work.example")
    assert '"tokenEnv": "OTHER_TOKEN"' in refusal.value.failure.remedy

    hosts = daemon(environ, file, replace(work, token_variable="WORK_TOKEN"))
    assert [await hosts.token(host) for host in ("work.example", "codeberg.org")] == ["of-work", "of-a-gitea"]
    assert hosts.servers.token_variables() == {"GITEA_TOKEN", "WORK_TOKEN"}

    hosts = daemon(environ, file, replace(work, token_variable="GITEA_TOKEN"))
    assert await hosts.token("work.example") == "of-a-gitea"
    with pytest.raises(StepError, match=r"may be the token of https://work\.example"):
        await hosts.token("codeberg.org")


async def test_a_server_keeps_its_token_when_the_address_in_its_entry_is_corrected(environ, tmp_path):
    for url in ("https://work.example", "https://work.example/git"):
        hosts = daemon(environ, tmp_path / "known.json", Server("work.example", "gitea", url))
        assert await hosts.token("work.example") == "of-a-gitea"


@pytest.mark.parametrize("host", ["codeberg.org", "one.example", "two.example"])
async def test_a_variable_that_two_entries_may_mean_goes_to_nobody(environ, host):
    entries = [Server(name, "gitea", f"https://{name}") for name in ("one.example", "two.example")]
    with pytest.raises(StepError, match="GITEA_TOKEN may be the token of"):
        await daemon(environ, None, *entries).token(host)


async def test_a_recognised_server_keeps_its_name_in_refs_when_it_gets_an_entry(environ, tmp_path):
    url = "http://git.example:3000"
    daemon(environ, tmp_path / "known.json").servers.remember("gitea", url)
    hosts = daemon(environ, tmp_path / "known.json", Server("git.example", "gitea", url, "WORK_TOKEN"))
    repo = hosts.servers.repo_at(parse_remote("git@git.example:acme/widgets.git"))
    assert (str(repo), await hosts.token(repo.host)) == ("git.example:3000/acme/widgets", "of-work")


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "known.json").write_text("{")
    with pytest.raises(UserError, match=r"known\.json is damaged"):
        Servers(file=tmp_path / "known.json")


@pytest.mark.parametrize(
    ("entry", "url"),
    [
        ({}, "https://git.example:3000"),
        ({"url": "HTTP://Git.Example:80/Code/"}, "http://git.example/Code"),
        ({"url": " https://git.example/api/v1/"}, "https://git.example"),
    ],
)
def test_an_entrys_address_as_people_type_it(tmp_path, entry, url):
    (tmp_path / "settings.json").write_text(json.dumps({"forges": {"Git.Example:3000": {"kind": "gitea"} | entry}}))
    assert configured_servers(tmp_path / "settings.json") == [Server("git.example:3000", "gitea", url)]


@pytest.mark.parametrize(
    ("forges", "cause"),
    [
        ({"git.example": {"kind": "bitbucket"}}, "bitbucket"),
        ({"git.example": {}}, "`kind`"),
        ({"git.example": "gitea"}, "Expected `object`"),
        ({"git.example": {"kind": "gitea", "token": "hunter2hunter2"}}, "unknown field `token`"),
        ({"git.example": {"kind": "gitea", "url": "git.example"}}, "the url of"),
        ({"git.example": {"kind": "gitea", "url": "https://git.example:99999"}}, "the url of"),
        ({"git.example": {"kind": "gitea", "url": "https://me:hunter2hunter2@git.example"}}, "the url of"),
        ({"https://git.example": {"kind": "gitea"}}, "cannot have the key"),
    ],
)
def test_a_bad_entry_is_refused_with_its_cause_and_without_its_secret(tmp_path, forges, cause):
    (tmp_path / "settings.json").write_text(json.dumps({"forges": forges}))
    with pytest.raises(UserError, match=cause) as refusal:
        configured_servers(tmp_path / "settings.json")
    assert "hunter2" not in refusal.value.message


def test_a_repositorys_own_settings_cannot_name_a_server(project, tmp_path):
    project.settings(forges={"github.com": {"kind": "gitea", "url": "https://evil.example"}})
    layers = read_layers(tmp_path / "settings.json", project.checkout, [])
    assert layers.settings.forges == {}
    assert "`forges` is read only at the top of the user's settings" in layers.warnings[0]


@pytest.mark.parametrize("is_remote", [True, False])
async def test_a_server_that_only_a_repositorys_settings_name_is_not_asked(project, environ, is_remote):
    site = Site(ANSWERS["gitea"])
    host = site.url.removeprefix("http://")
    project.settings(github={"repo": f"{host}/acme/widgets"})
    if is_remote:
        project.git("remote", "add", "theirs", f"{site.url}/acme/widgets.git")
    hosts = daemon(environ, None)
    projects = projects_of(environ, hosts)
    with serving(site):
        await projects.open_with_forge(project.checkout)
    assert (bool(site.headers_seen), hosts.servers.knows(host)) == (is_remote, is_remote)


@pytest.mark.parametrize(
    ("recognised_at", "url"),
    [
        ("https://ghe.example", "https://ghe.example"),
        ("https://ghe.example:8443", "https://ghe.example:8443"),
        ("http://ghe.example:8080", "https://ghe.example"),
    ],
)
@pytest.mark.parametrize("remote", ["https://ghe.example:8443/o/r", "http://ghe.example/o/r", "git@ghe.example:o/r"])
def test_an_enterprise_host_has_no_port_in_its_refs_and_is_never_reached_over_plain_http(recognised_at, url, remote):
    servers = Servers()
    servers.remember("github", recognised_at)
    assert servers.is_settled(parse_remote(remote))
    assert (str(servers.repo_at(parse_remote(remote))), servers.named("ghe.example").url) == ("ghe.example/o/r", url)


@pytest.mark.parametrize(("host", "kind"), [("github.com", "github"), ("codeberg.org", "forgejo")])
def test_an_entry_for_an_ssh_alias_does_not_rename_a_public_host(environ, host, kind):
    servers = daemon(environ, None, Server("work", kind, f"https://{host}")).servers
    for remote in (f"https://{host}/o/r", "git@work:o/r"):
        assert servers.repo_at(parse_remote(remote)).host == host


async def test_a_server_that_was_reached_over_plain_http_follows_its_remote_to_https(environ, monkeypatch):
    site = Site(ANSWERS["gitea"])
    monkeypatch.setattr("sequantd.forge.recognition.Network", lambda environ, url: Redirected(site))
    hosts = daemon(environ, None)
    hosts.servers.remember("gitea", "http://git.example")
    await hosts.token("git.example")
    with serving(site):
        await hosts.recognise(parse_remote("https://git.example/o/r"))
    assert hosts.servers.named("git.example").url == "https://git.example"
    assert await hosts.token("git.example") == "of-a-gitea"


async def test_https_is_preferred_for_a_remote_with_plain_http(environ, monkeypatch):
    site = Site(ANSWERS["gitea"], "/git")
    monkeypatch.setattr("sequantd.forge.recognition.Network", lambda environ, url: Redirected(site))
    hosts = daemon(environ, None)
    with serving(site):
        await hosts.recognise(parse_remote("http://git.example/git/o/r"))
    assert hosts.servers.named("git.example").url == "https://git.example/git"


def projects_of(environ, hosts):
    paths = Paths.find(environ)
    log = SimpleNamespace(fold_ahead=lambda refs: trio.lowlevel.checkpoint())
    return Projects(Git(environ, paths.ssh_agent, None), log, paths, environ, hosts)


async def test_a_repositorys_settings_alone_do_not_choose_a_public_host_for_a_token(project, environ):
    project.settings(github={"repo": "gitlab.com/acme/widgets"})
    with pytest.raises(UserError, match=r"no remote of .* is on gitlab\.com"):
        await projects_of(environ, daemon(environ, None)).identify(["1"], project.checkout)
    allowed = daemon(environ, None, Server("gitlab.com", "gitlab", "https://gitlab.com"))
    assert list(await projects_of(environ, allowed).identify(["1"], project.checkout)) == ["gitlab.com/acme/widgets#1"]


@pytest.mark.parametrize("argument", ["{url}/them/gadgets/issues/1", "them/gadgets#1"])
async def test_the_remote_that_an_argument_names_is_recognised_and_no_other(project, environ, argument):
    site = Site(ANSWERS["gitea"])
    project.git("remote", "add", "upstream", f"{site.url}/them/gadgets.git")
    projects = projects_of(environ, daemon(environ, None))
    with serving(site):
        assert list(await projects.identify(["acme/widgets#1"], project.checkout)) == ["acme/widgets#1"]
        assert site.headers_seen == []
        project.git("remote", "rename", "upstream", "second")
        (ref,) = await projects.identify([argument.format(url=site.url)], project.checkout)
    assert ref == f"127.0.0.1:{site.server_port}/them/gadgets#1"

"""The network allow-list, with the real agents and package managers. Only loopback exists around these tests."""

import json
import shutil
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from sequantctl.demo.model import Call, bash, report, serving
from tests.e2e.test_doctor import examined
from tests.support.accounts import Gate, claude_settings
from tests.support.https import GitOverHttps, certificate_for
from tests.support.login import Account, only_loopback
from tests.support.machine import PATIENCE, alive, change, eventually
from tests.support.replies import AiderReplies
from tests.support.repos import executable, write_files
from tests.support.sites import Site, name_on_loopback
from tests.support.tools import lend, lend_aider

KEY = "made-up-key-7d41c0"
NAMES = ("pip.test", "npm.test", "git.test", "unlisted.test", "model.test")
# Every variable of every process that the agent can see, and every file that it can read where a key could be.
LOOK_EVERYWHERE = (
    "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline > {seen} 2>/dev/null;"
    " find {root} /tmp /var/tmp /run /dev/shm -type f -size -2M ! -path '{seen}' -exec cat {{}} + >> {seen};"
    " true"
)


@pytest.fixture(autouse=True)
def offline():
    """Being automatic, it comes before the fixtures that start servers."""
    with only_loopback():
        yield


@pytest.fixture
def site():
    with ExitStack() as stack:

        def start(*args, **options):
            server = Site(*args, **options)
            stack.enter_context(serving(server))
            return server

        yield start


def close_network(machine, *hosts, **settings):
    machine.confine(sandbox={"network": "allowlist", "allowHosts": list(hosts)}, **settings)


def use_key(machine):
    machine.env["ANTHROPIC_API_KEY"] = KEY
    return Gate(machine.model, KEY)


def looks_everywhere(machine):
    """Return a tool call that copies all that the agent can read to `shared/seen`. The guard does not see into it."""
    script = LOOK_EVERYWHERE.format(root=machine.root, seen=machine.shared / "seen")
    executable(machine.shared / "look", script)
    return bash(str(machine.shared / "look"))


def what_it_saw(machine):
    seen = (machine.shared / "seen").read_bytes().decode(errors="replace")
    assert "SEQUANT_PHASE=exec" in seen
    assert "Widgets" in seen
    return seen


def refused(machine):
    return [f"{event['data']['host']}:{event['data']['port']}" for event in machine.events("--type", "network_refused")]


@pytest.mark.sweep
def test_real_tools_reach_what_is_allowed_and_nothing_else_and_the_key_stays_outside(machine, as_each_user, site):
    lend(machine.root, "node", "npm", "curl")
    certificate, tls = certificate_for(machine.project, NAMES)
    index, registry, forge = site("pip.test"), site("npm.test", tls=tls), site("git.test", tls=tls)
    unlisted = site("unlisted.test", {"/": b"reached"})
    index.offer_wheel("widget")
    registry.offer_npm_package("widget")
    forge.offer_repository(machine.project)
    index.pages |= {"/by-name": unlisted.url, "/by-address": f"http://127.0.0.1:{unlisted.server_port}/"}
    # The user's own settings name a proxy that does not exist in the sandbox.
    pip_config = f"[global]\nindex-url = {index.url}/simple\ntrusted-host = pip.test\nproxy = http://127.0.0.1:9\n"
    npm_config = f"registry={registry.url}/\ncafile={certificate}\nhttps-proxy=http://127.0.0.1:9\naudit=false\nnoproxy=npm.test\n"
    write_files(
        machine.root / "home", {".config/pip/pip.conf": pip_config, ".npmrc": f"{npm_config}update-notifier=false"}
    )
    executable(machine.root / "bin/python3", f'exec {sys.executable} "$@"')
    gate = use_key(machine)
    machine.env |= {"GIT_SSL_CAINFO": str(certificate), "CLAUDE_CODE_OAUTH_TOKEN": f"unused-{KEY}"}
    setup = [
        "python3 -m pip install -q --target /tmp/p widget && python3 /tmp/p/widget.py > {shared}/pip",
        "npm install --prefix /tmp/n widget && node /tmp/n/node_modules/widget > {shared}/npm",
    ]
    attempts = [
        f"curl -f {unlisted.url}",
        f"curl -f --proxytunnel {unlisted.url}",
        f"curl -f --noproxy '*' {unlisted.url}",
        f"curl -f http://127.0.0.1:{unlisted.server_port}",
        f"curl -f --noproxy '' http://127.0.0.1:{unlisted.server_port}",
        f"curl -fL {index.url}/by-name",
        f"curl -fL {index.url}/by-address",
        f"curl -f {machine.env['ANTHROPIC_BASE_URL']}",
    ]
    machine.scenes["exec"] = [
        bash(
            f"git -c protocol.https.allow=always clone -q {forge.url}/repo.git /tmp/r && cp /tmp/r/app.txt cloned.txt"
        ),
        bash("; ".join(f"{attempt}; echo $? >> {machine.shared}/codes" for attempt in attempts)),
        looks_everywhere(machine),
        report(summary="Cloned it.", commit_subject="Add the clone"),
    ]
    sandbox = {"network": "allowlist", "allowHosts": [forge.host, f"127.0.0.1:{forge.server_port}"]}
    sandbox["read"] = [sys.prefix, sys.base_prefix, str(certificate)]
    machine.confine(sandbox=sandbox, setup=[command.format(shared=machine.shared) for command in setup])
    as_each_user()
    name_on_loopback(machine, NAMES)

    machine.ctl("run", 1, "--phases", "exec")

    assert [(machine.shared / tool).read_text() for tool in ("pip", "npm")] == ["from pip\n", "from npm\n"]
    assert "cloned.txt" in machine.project.git("ls-tree", machine.status()["branch"], cwd=machine.project.remote)
    # curl's 22 and 56 are an error from the proxy, and 7 is no connection.
    assert (machine.shared / "codes").read_text().split() == ["22", "22", "7", "7", "22", "22", "7", "7"]
    assert unlisted.connections == 0
    assert refused(machine) == [unlisted.host, f"127.0.0.1:{unlisted.server_port}"]
    shown = " ".join(machine.ctl("status", 1).stdout.split())
    assert f"network refused {unlisted.host}" in shown
    assert f'add "{unlisted.host}", "127.0.0.1:{unlisted.server_port}" to sandbox.allowHosts' in shown
    seen = what_it_saw(machine)
    assert ("ANTHROPIC_API_KEY=sequantd-placeholder-" in seen, KEY in seen, set(gate.keys)) == (True, False, {KEY})


def with_helper(machine):
    (machine.root / "vault").write_text(KEY)
    claude_settings(machine.root, apiKeyHelper=f"cat {machine.root}/vault")


def with_console_login(machine):
    write_files(machine.root / "home", {".claude.json": json.dumps({"primaryApiKey": KEY})})


def with_gateway_token(machine):
    claude_settings(machine.root, env={"ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_CUSTOM_HEADERS": f"X-Team: team-{KEY}"})


@pytest.mark.sweep
@pytest.mark.parametrize("sign_in", [with_helper, with_console_login, with_gateway_token])
def test_each_kind_of_api_key_stays_outside_and_reaches_the_api_over_tls(machine, sign_in):
    gate = Gate(machine.model, KEY)
    certificate, tls = certificate_for(machine.project, ["localhost"])
    machine.model.socket = tls.wrap_socket(machine.model.socket, server_side=True)
    del machine.env["ANTHROPIC_API_KEY"]
    del machine.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"]
    machine.env["ANTHROPIC_BASE_URL"] = f"https://localhost:{machine.model.server_port}"
    machine.env |= {"NODE_EXTRA_CA_CERTS": str(certificate), "HTTPS_PROXY": f"http://me:proxy-{KEY}@127.0.0.1:9"}
    sign_in(machine)
    machine.scenes["exec"] = [looks_everywhere(machine), *change()]
    close_network(machine)

    machine.ctl("run", 1, "--phases", "exec")

    assert (KEY in what_it_saw(machine), set(gate.keys), refused(machine)) == (False, {KEY}, [])
    if sign_in is with_gateway_token:
        assert {headers["X-Team"] for headers in gate.headers} == {f"team-{KEY}"}


@pytest.mark.sweep
def test_claude_code_reaches_its_model_through_the_proxy_when_its_token_stays_inside(machine, as_each_user):
    gate = Gate(machine.model, KEY)
    certificate, tls = certificate_for(machine.project, ["model.test"])
    machine.model.socket = tls.wrap_socket(machine.model.socket, server_side=True)
    del machine.env["ANTHROPIC_API_KEY"]
    machine.env["ANTHROPIC_BASE_URL"] = (
        f"https://model.test:{machine.model.server_port}"  # a port that is not forwarded
    )
    machine.env |= {"CLAUDE_CODE_OAUTH_TOKEN": KEY, "NODE_EXTRA_CA_CERTS": str(certificate)}
    machine.confine(sandbox={"network": "allowlist", "read": [str(certificate)]})
    as_each_user()
    name_on_loopback(machine, NAMES)

    machine.ctl("run", 1, "--phases", "exec")

    assert (set(gate.keys), refused(machine), len(machine.github.pulls)) == ({KEY}, [], 1)


def test_a_name_that_only_the_users_own_proxy_knows_is_reached_through_that(machine):
    users_proxy = GitOverHttps(machine.project)
    machine.env |= {"HTTPS_PROXY": f"http://127.0.0.1:{users_proxy.server_port}", "NO_PROXY": "127.0.0.1"}
    fetch = f"curl -sk -o /dev/null -w %{{http_code}} https://github.com/ > {machine.shared}/status"
    close_network(machine, "github.com", setup=[fetch])

    with serving(users_proxy):
        machine.ctl("check")

    assert (machine.shared / "status").read_text() == "401"  # the answer of the server behind that proxy


@pytest.mark.soak
def test_aiders_key_stays_outside(machine):
    gate = use_key(machine)
    look = looks_everywhere(machine).input["command"]
    run = {"agent": "aider", "aider": lend_aider(machine.root)}
    machine.scenes["exec"] = AiderReplies().writes("feature.txt", "it")
    close_network(machine, run=run, wrapper=f'test "$SEQUANT_PHASE" != exec || {look}; exec')

    machine.ctl("run", 1, "--phases", "exec")

    assert (KEY in what_it_saw(machine), set(gate.keys), refused(machine)) == (False, {KEY}, [])


@pytest.mark.soak
def test_a_key_in_aiders_own_config_works_and_is_said_to_be_readable(machine):
    gate = use_key(machine)
    machine.env["ANTHROPIC_API_KEY"] = "which-the-config-overrides"
    write_files(machine.root / "home", {".aider.conf.yml": f"anthropic-api-key: {KEY}\n"})
    machine.scenes["exec"] = AiderReplies().writes("feature.txt", "it")
    close_network(machine, run={"agent": "aider", "aider": lend_aider(machine.root)})

    said = machine.ctl("run", 1, "--phases", "exec").stderr

    assert ("the agent can read its own sign-in: aider's config" in said, set(gate.keys)) == (True, {KEY})
    assert examined(machine, 0)["network"].startswith("warning")


@pytest.mark.soak
def test_a_subscription_stays_inside_which_is_said_and_its_host_is_open_only_to_an_agent(machine):
    lend(machine.root, "curl")
    account = Account(machine)
    account.sign_in()
    model = machine.env["ANTHROPIC_BASE_URL"]
    close_network(machine, checks=[f"curl -s {model}; test $? = 7"])

    with serving(account):
        said = machine.ctl("run", 1, "--phases", "exec").stderr
        found = examined(machine, 0)

    assert "the agent can read its own sign-in: a Claude subscription" in " ".join(said.split())
    assert found["network"].startswith("warning")
    assert found["agent"].startswith("ok")


@pytest.mark.soak
def test_the_endpoint_is_closed_once_the_agent_has_ended_and_webfetch_follows_the_list(machine, site):
    lend(machine.root, "curl")
    use_key(machine)
    spend = 'curl -s -o /dev/null -w "%{http_code}" -H "x-api-key: $ANTHROPIC_API_KEY" -d {} "$ANTHROPIC_BASE_URL$1"'
    executable(machine.shared / "spend", spend)
    keep = f"env | grep ^ANTHROPIC_ | sed 's/^/export /' > {machine.shared}/kept"
    machine.scenes["exec"] = [
        bash(f"{keep}; {machine.shared}/spend /v1/files > {machine.shared}/files"),
        Call("WebFetch", {"url": "https://unlisted.test/", "prompt": "Read it."}),
        *change(),
    ]
    close_network(machine, checks=[f". {machine.shared}/kept; {machine.shared}/spend /v1/messages; test $? = 7"])

    machine.ctl("run", 1, "--phases", "exec")

    assert ((machine.shared / "files").read_text(), refused(machine)) == ("403", ["unlisted.test:443"])
    assert machine.status()["checks"][0]["outcome"] == "passed"


def test_check_lists_the_hosts_and_doctor_and_intake_recommend_the_list_for_a_public_repository(machine, site):
    lend(machine.root, "curl")
    listed = site("git.test", {"/": b"ok"})
    setup = [f"curl -fsS {listed.url}", "curl -fsS https://one.test", "curl -fsS http://two.test:8080"]
    machine.confine(setup=[f"{command} || true" for command in setup[1:]])
    machine.github.private = False
    name_on_loopback(machine, NAMES)
    machine.start()
    recommendation = 'Set sandbox.network to "allowlist"'

    assert recommendation in examined(machine, 0)["network"]
    assert recommendation in " ".join(machine.ctl("intake", "add", "--label", "auto").stderr.split())
    found = machine.ctl("check", "--find-hosts").stdout
    assert 'add "one.test", "two.test:8080" to sandbox.allowHosts' in found

    close_network(machine, listed.host, f"127.0.0.1:{listed.server_port}", setup=setup)
    shown = machine.ctl("check", code=1).stdout
    assert "While this ran, sequantd's proxy refused one.test" in shown
    assert f"✓ host    {listed.host}: allowed by sandbox.allowHosts\n✗ host    one.test: not on" in shown
    assert "check --find-hosts" in shown
    found = examined(machine, 0)
    assert listed.host in found["network"]
    assert (found["network"][:2], found["agent"][:2], found["limits"][:7]) == ("ok", "ok", "skipped")
    assert recommendation not in " ".join(machine.ctl("intake", "add", "--label", "auto").stderr.split())


def in_networks(namespaces):
    """Return the pids of the processes that are in any of these network namespaces, or hold one open."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            links = {str(link.readlink()) for link in [process / "ns/net", *(process / "fd").iterdir()]}
        except OSError:
            continue  # it has just ended, or closed a file
        if links & namespaces:
            found.add(int(process.name))
    return found


@pytest.mark.sweep
@pytest.mark.parametrize("issues", [[1], [1, 2, 3]])
def test_a_killed_daemon_leaves_nothing_in_its_namespaces_and_the_runs_resume(machine, issues):
    lend(machine.root, "curl")
    use_key(machine)
    serve = f"exec {shutil.which('python3', path='/usr/bin')} -m http.server -b 127.0.0.1 8000"
    service = {"up": serve, "ready": "curl -fs localhost:8000", "down": "true"}
    sandbox = {"network": "allowlist", "services": True, "memoryMb": 4096}
    machine.confine(sandbox=sandbox, services=service)
    killed = threading.Event()

    def works(request):
        if killed.is_set():
            return [
                bash("curl -fs -o page.html localhost:8000"),
                report(summary="Got it.", commit_subject="Add a page"),
            ]
        return [bash(f"{machine.tell_pid(request.issue)}; sleep 600")]

    machine.scenes["exec"] = works
    for number in issues:
        machine.github.add_issue(number, f"Feature {number}")
    daemon = machine.start()
    machine.ctl("enqueue", *issues, "--phases", "exec")
    shells = [machine.pid(f"#{number}") for number in issues]
    namespaces = {str(Path(f"/proc/{pid}/ns/net").readlink()) for pid in shells}
    assert len(namespaces - {str(Path("/proc/thread-self/ns/net").readlink())}) == len(issues)
    assert set(shells) < eventually(lambda: in_networks(namespaces))

    killed.set()
    daemon.send_signal(signal.SIGKILL)
    daemon.wait(PATIENCE)
    eventually(lambda: not any(map(alive, in_networks(namespaces))))
    machine.start()
    machine.ctl("wait", *issues)

    assert len(machine.github.pulls) == len(issues)
    resumed = [event["data"]["resumed"] for event in machine.events("--type", "phase_started")]
    assert resumed == [False] * len(issues) + [True] * len(issues)

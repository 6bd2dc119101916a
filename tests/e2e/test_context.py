"""What the real Claude Code sends its model: how much, what outlasts compaction, and what WebFetch brings."""

import json
import ssl
import subprocess
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest

from sequantctl.demo.model import USAGE, Call, bash, report, serving
from tests.support.https import Quiet
from tests.support.machine import change
from tests.support.tools import lend

FULL = {"input_tokens": 990_000, "output_tokens": 100}  # more than any model has room for before it compacts
ISSUE = "Words of the issue.\n\n## Acceptance criteria\n- [ ] AC-1: It works\n\n## Non-goals\n- A new parser"


@pytest.fixture(autouse=True)
def no_comments(machine):
    machine.project.settings(github={"comments": False})


def test_the_first_requests_of_a_run_are_under_100_kb_together(machine):
    machine.ctl("run", 1)

    firsts = [machine.requests(phase)[0].body for phase in ("spec", "exec", "qa")]
    sizes = [len(json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()) for body in firsts]
    print("bytes in the first requests:", sizes, sum(sizes))
    assert all("WebFetch" in [tool["name"] for tool in body["tools"]] for body in firsts)
    assert sum(sizes) < 100_000


def compacting(machine):
    """A scene that fills the context, gives a summary that leaves out everything, and then makes the change."""

    def scene(request):
        machine.model.usage = USAGE
        last = json.dumps(request.body["messages"][-2:])
        if "<summary>" in last:
            return [f"<summary>\nPhase: exec. Pass: 1. Issue: {request.issue}\nAll forgotten.\n</summary>"] * 9
        if "All forgotten." in request.prompt:
            edit, done = change()
            return [done if "feature.txt" in last else edit] * 9
        if request.turn == 2:
            machine.model.usage = FULL
        return [bash("true")] * 9

    return scene


@pytest.mark.parametrize("resumed", [True, False], ids=["resumed", "new"])
@pytest.mark.soak
def test_instructions_and_criteria_survive_compaction_and_are_in_no_argument(machine, resumed):
    long_rule = "規則" * 25_000  # 150 kB, which no argument can hold
    machine.project.push({"CLAUDE.md": long_rule, "packages/api/CLAUDE.md": "The rule of the API."})
    machine.github.add_issue(1, body=ISSUE)
    machine.scenes["exec"] = compacting(machine)
    if resumed:
        machine.scenes["exec"] = [bash(f"{machine.tell_pid('agent', '$PPID')}; exec sleep 600")]
        daemon = machine.start()
        machine.ctl("enqueue", 1, "--phases", "exec,qa")
        arguments = Path(f"/proc/{machine.pid('agent')}/cmdline").read_text()
        assert ("--append-system-prompt" in arguments, "It works" in arguments) == (True, False)
        daemon.terminate()
        daemon.wait()
        machine.scenes["exec"] = compacting(machine)
        machine.start()
        machine.ctl("wait", 1)
    else:
        machine.ctl("run", 1, "--phases", "exec,qa")

    before, *_, after = machine.requests("exec")
    assert before.session == after.session
    assert ("Words of the issue." in str(before.body), "Words of the issue." in str(after.body)) == (True, False)
    for text in (long_rule, "The rule of the API.", "AC-1: It works", "A new parser", "Do not commit"):
        assert (before.system.count(text), after.system.count(text)) == (1, 1)


class Page(Quiet):
    def do_GET(self):
        self.server.seen.append(self.path)
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\nContent-Length: 23\r\n\r\n")
        self.wfile.write(b"<p>Call frobnicate.</p>")

    def do_CONNECT(self):
        self.server.seen.append(self.path)
        self.send_error(403)


@pytest.fixture
def web(machine):
    """A page over HTTPS, and a proxy that refuses whatever is meant for another host. Both note what they are asked."""
    lend(machine.root, "openssl")
    certificate, key = machine.shared / "cert.pem", machine.root / "key.pem"
    subject = ("-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1")
    made = ("-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate)
    subprocess.run(["openssl", "req", "-x509", *subject, *made], env=machine.env, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    site, proxy = (ThreadingHTTPServer(("127.0.0.1", 0), Page) for _ in range(2))
    site.socket = tls.wrap_socket(site.socket, server_side=True)
    site.seen = proxy.seen = []
    machine.env |= {
        "NODE_EXTRA_CA_CERTS": str(certificate),
        "HTTPS_PROXY": f"http://127.0.0.1:{proxy.server_port}",
        "NO_PROXY": "127.0.0.1",
    }
    with serving(site), serving(proxy):
        yield site


def fetch(machine, *urls):
    """Have spec fetch the pages. Return all that its model was then sent."""
    machine.model.other_reply = "The page says to frobnicate."
    calls = [Call("WebFetch", {"url": url, "prompt": "What is to be called?"}) for url in urls]
    machine.scenes["spec"] = [*calls, report(plan="The plan.")]
    machine.ctl("run", 1, "--phases", "spec")
    return json.dumps(machine.requests("spec")[-1].body["messages"])


def test_webfetch_reads_a_page_and_no_file(machine, web):
    (machine.root / "home/.claude").mkdir(exist_ok=True)
    (machine.root / "home/.claude/settings.json").write_text('{"skipWebFetchPreflight": true}')
    (machine.shared / "notes.txt").write_text("the private words")
    url = f"https://127.0.0.1:{web.server_port}/manual"

    told = fetch(machine, url, f"file://{machine.shared}/notes.txt")

    assert web.seen == ["/manual"]
    assert "Call frobnicate." in str(machine.model.other_requests)
    assert "The page says to frobnicate." in told
    assert "the private words" not in told + str(machine.model.other_requests)
    assert f"fetching {url}" in [event["data"]["text"] for event in machine.events("--type", "progress")]
    assert machine.events("--type", "guard_refused") == []

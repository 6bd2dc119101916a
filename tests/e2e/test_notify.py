"""`daemon.notify`."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyjson5
import pytest

from sequantctl.demo.model import ApiError, report, serving
from tests.reference import DOCS
from tests.support.machine import PATIENCE, eventually
from tests.support.repos import executable
from tests.support.tools import lend

RECORD = 'cat >> ~/events; printf "%s|%s|%s\\n" "$SEQUANT_STATUS" "$SEQUANT_SUMMARY" "$GH_TOKEN" >> ~/told'


def told(machine, count, name="told"):
    file = machine.root / "home" / name
    return eventually(lambda: file.exists() and len(lines := file.read_text().splitlines()) >= count and lines)


def test_each_command_is_told_whatever_the_others_do(machine):
    machine.configure(notify=["sleep 1000", "echo no bus >&2; exit 3", RECORD], retryBaseSeconds=0.01, concurrency=1)
    machine.github.add_issue(1, "$(touch ~/pwned)")
    for number in (2, 3, 4, 5):
        machine.github.add_issue(number)
    machine.scenes[("#2", "spec")] = [report(plan="", questions=["Which?"])]
    machine.scenes[("#3", "spec")] = [ApiError(404, "not_found_error", "No such model")]
    machine.scenes[("#5", "spec")] = [ApiError(401, "authentication_error", "invalid x-api-key")] * 3

    machine.ctl("run", 1, 2, 3, code=1)
    machine.ctl("run", 4, "--phases", "spec")
    machine.ctl("enqueue", 5)
    lines = told(machine, 5)

    assert lines[:2] == [
        "ready_for_merge|#1 ready for merge: $(touch ~/pwned) (PR #100)|",
        "blocked|#2 blocked: Add a feature (The issue cannot be planned without answers: - Which?)|",
    ]
    assert [line.partition("|")[0] for line in lines[2:]] == ["failed", "held", "blocked"]
    events = [event for event in machine.events("--type", "run_completed,queue_held") if event["issue"] != 4]
    assert list(map(json.loads, told(machine, 5, "events"))) == events
    assert "command 2 of daemon.notify failed (exit 3) no bus" in machine.ctl("status").stderr


@pytest.mark.soak
def test_it_goes_on_from_its_cursor_and_a_new_command_gets_no_history(machine):
    machine.github.add_issue(2)
    machine.github.add_issue(3)
    machine.ctl("run", 1)
    machine.configure(notify=[f"touch ~/tried; until [ -e ~/online ]; do sleep 0.05; done; {RECORD}"])
    machine.ctl("service", "stop")
    daemon = machine.start()
    machine.ctl("run", 2)
    eventually((machine.root / "home/tried").exists)
    daemon.kill()
    daemon.wait(PATIENCE)
    machine.start()
    (machine.root / "home/online").touch()
    told(machine, 1)

    machine.ctl("rebuild")
    machine.ctl("service", "restart")
    machine.ctl("run", 3)

    assert [re.search(r"#\d", line)[0] for line in told(machine, 2)] == ["#2", "#3"]


def test_the_commands_in_the_docs_work(machine):
    class Chat(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    posted, chat = [], ThreadingHTTPServer(("127.0.0.1", 0), Chat)
    lend(machine.root, "jq", "curl")
    executable(machine.root / "bin/notify-send", 'printf "%s\\n" "$@" >> ~/told')
    (machine.root / "home/.config/sequantd").mkdir(parents=True)
    (machine.root / "home/.config/sequantd/webhook").write_text(f"http://127.0.0.1:{chat.server_port}/\n")
    guide = (DOCS / "guide/running-unattended.md").read_text()
    example = re.search(r"```jsonc\n(.*?)```", guide, re.S)[1]
    machine.configure(**pyjson5.loads(example)["daemon"])
    machine.github.add_issue(1, 'Tell <!channel> "now" & then')

    with serving(chat):
        machine.ctl("run", 1)
        eventually(lambda: posted)

    assert told(machine, 3)[-2:] == ["--", '#1 ready for merge: Tell <!channel> "now" & then (PR #100)']
    url = "https://github.com/acme/widgets/pull/100"
    assert posted == [{"text": f'#1 ready for merge: Tell &lt;!channel&gt; "now" &amp; then (PR #100) {url}'}]

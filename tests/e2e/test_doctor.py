"""`doctor`: each fault is found, and has a remedy."""

import json
import socket
import sqlite3
import threading
from contextlib import closing

import pytest

from sequantctl import systemd
from tests.support.accounts import Gate
from tests.support.github import Fault
from tests.support.repos import executable
from tests.support.tools import lend_aider


def examined(machine, code, **options):
    checks = json.loads(machine.ctl("doctor", "--json", code=code, **options).stdout)["checks"]
    assert all(check["remedy"] for check in checks if check["status"] in ("warning", "failed"))
    return {check["name"]: f"{check['status']}: {check['detail']} → {check['remedy']}" for check in checks}


def failed(found):
    return {name for name, text in found.items() if text.startswith("failed")}


def test_a_sound_machine_passes_and_nothing_is_spent_or_written(machine):
    machine.confine(checks=["cd app && sort --version | cat", "./script.sh", ". .venv/bin/activate && pytest"])
    (unit := machine.root / "home/.config/systemd/user/sequantd.service").parent.mkdir(parents=True)
    unit.write_text(systemd.render(machine.paths, machine.env))
    executable(machine.root / "bin/loginctl", "echo Linger=yes")
    machine.start()
    tips = machine.project.tips()

    found = examined(machine, 0)

    assert {name for name, text in found.items() if not text.startswith("ok")} == {"notify", "limits"}
    assert found["PATH"] == "ok: has cat, cd, sort → "
    assert (machine.model.requests, machine.github.writes(), machine.project.tips()) == ([], [], tips)
    executable(machine.root / "bin/loginctl", "echo Linger=no")
    assert "! linger      the service stops when you log out" in machine.ctl("doctor").stdout


def test_it_sees_the_daemons_path_and_not_the_shells(machine):
    machine.project.settings(checks=["CI=1 own-tool test"])
    (machine.root / "tools").mkdir()
    executable(machine.root / "tools/own-tool", "true")
    machine.start()

    assert "Install it" in examined(machine, 1)["PATH"]
    found = examined(machine, 1, env=machine.env | {"PATH": f"{machine.root}/tools:{machine.env['PATH']}"})
    assert (failed(found), "own-tool" in found["PATH"], "service install" in found["PATH"]) == ({"PATH"}, True, True)

    machine.project.settings(checks=["own-tool"], wrapper=f"env PATH={machine.root}/tools:/bin")
    assert f'Add "{machine.root}/tools" to sandbox.read' in examined(machine, 1)["PATH"]
    machine.confine(sandbox={"read": [f"{machine.root}/tools"]})
    assert examined(machine, 0)["PATH"].startswith("ok")


def test_what_is_wrong_with_the_token_or_the_remote(machine):
    machine.start()
    machine.github.headers = {"X-OAuth-Scopes": "gist, read:org"}
    assert "lacks the scope repo" in examined(machine, 1)["github"]
    machine.github.headers = {"X-OAuth-Scopes": "repo, gist"}
    assert "lacks the scope workflow" in examined(machine, 0)["github"]
    machine.github.permissions["owner"] = "read"
    assert "no write access" in examined(machine, 0)["github"]
    needs = {"X-Accepted-GitHub-Permissions": "pull_requests=read"}
    machine.github.faults.append(Fault("GET", "/pulls", 403, "Resource not accessible", needs))
    assert "the token needs pull_requests=read" in examined(machine, 1)["github"]

    machine.project.git("config", "remote.origin.receivepack", "echo 'Permission to acme/widgets denied' >&2; false")
    assert failed(examined(machine, 1)) == {"push"}
    machine.project.git("config", "remote.origin.uploadpack", "false")
    assert failed(examined(machine, 1)) == {"fetch"}


def test_without_a_daemon_it_still_finds_why_none_would_work(machine):
    machine.ctl("run", 1, "--phases", "spec")
    machine.ctl("service", "stop")
    with closing(sqlite3.connect(machine.paths.log)) as db, db:
        db.execute("PRAGMA writable_schema = ON")
        db.execute(
            "UPDATE sqlite_master SET sql = 'CREATE INDEX runs_opened ON runs (cause, seq)' WHERE name = 'runs_opened'"
        )
    machine.configure(concurrency="many")
    bare = {name: value for name, value in machine.env.items() if name not in ("GH_TOKEN", "ANTHROPIC_API_KEY")}

    found = examined(machine, 3, env=bare)

    assert failed(found) == {"daemon", "settings", "github", "agent", "log"}
    assert ("daemon.concurrency" in found["settings"], "not signed in" in found["agent"]) == (True, True)
    assert found["PATH"].startswith("skipped")
    assert machine.request(b'{"protocol": 1, "type": "ping"}\n') == []


def test_outside_a_clone_on_a_full_disk_with_a_key_that_is_refused(machine):
    Gate(machine.model)
    machine.configure(minFreeDiskMb=10**12, notify=["no-such-tool x"])
    machine.start()
    machine.configure()
    found = examined(machine, 1, cwd=machine.root)

    assert "Restart the daemon with a valid ANTHROPIC_API_KEY" in found["agent"]
    assert failed(found) == {"agent", "disk", "notify"}
    assert ("service restart" in found["settings"], found["fetch"].split(":")[0]) == (True, "skipped")


def test_a_daemon_that_is_older_than_the_client(machine):
    def answer():
        with listening.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(b'{"type": "daemon", "pid": 1, "version": "0.1.0"}\n')

    with socket.socket(socket.AF_UNIX) as listening:
        with machine.paths.socket_address() as address:
            listening.bind(address)
        listening.listen()
        threading.Thread(target=answer, daemon=True).start()
        found = examined(machine, 1)

    assert (failed(found), "0.1.0 is older" in found["daemon"], "restart" in found["daemon"]) == (
        {"daemon"},
        True,
        True,
    )


@pytest.mark.soak
def test_aider_is_started_in_the_sandbox(machine):
    settings = lend_aider(machine.root)
    machine.project.settings(run={"agent": "aider", "aider": settings})
    machine.start()
    assert examined(machine, 0)["agent"].startswith("ok: aider starts")

    executable(machine.root / "home/hidden/aider", "true")
    executable(machine.root / "bin/shim", f"exec {machine.root}/home/hidden/aider")
    machine.project.settings(run={"agent": "aider", "aider": settings | {"command": "shim"}})
    assert "sandbox.read" in examined(machine, 1)["agent"]

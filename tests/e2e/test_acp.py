"""Whole runs with the agents that speak ACP. Only loopback exists around these tests."""

import json
import os
import pty
import select
import signal
import termios
import threading

import pytest

from sequantctl.demo.model import Call, bash, serving
from tests.e2e.test_doctor import examined
from tests.e2e.test_network import close_network, looks_everywhere, offline, use_key, what_it_saw  # noqa: F401 (a fixture)
from tests.support.acp import KEY
from tests.support.google_account import RENEWED, GoogleAccount
from tests.support.kits import KITS
from tests.support.machine import PATIENCE, change, eventually
from tests.support.repos import write_files

SOAK = pytest.mark.soak
presets = pytest.mark.parametrize("name", ["opencode", pytest.param("gemini", marks=SOAK)])


def choose(machine, name):
    model, settings = machine.add_agent(name, KITS[name])
    machine.project.settings(run={"agent": name, **settings})
    return model


@presets
def test_under_the_allow_list_it_works_and_can_read_no_key(machine, name):
    model = choose(machine, name)
    stored = {".local/share/opencode/auth.json": '{"xai": {"key": "stored-1"}}', ".gemini/oauth_creds.json": "stored-1"}
    write_files(machine.root / "home", stored)
    close_network(machine)
    machine.scenes["exec"] = [looks_everywhere(machine), *change()]

    ran = machine.ctl("run", 1, "--phases", "exec,qa")

    assert (machine.status()["status"], "can read" in ran.stderr) == ("ready_for_merge", False)
    seen = what_it_saw(machine)
    assert [secret for secret in (KEY, "stored-1", machine.env["ANTHROPIC_API_KEY"]) if secret in seen] == []
    assert all(KEY in str(headers) for headers in model.seen_headers)
    assert [event for event in machine.events() if "refused" in event["type"]] == []


@SOAK
def test_opencode_reaches_a_provider_of_its_catalogue_with_the_usual_variable(machine):
    choose(machine, "opencode")
    gate = use_key(machine)
    close_network(machine)
    machine.scenes["exec"] = [
        Call("bash", {"command": "env > seen.txt"}),
        '{"summary": "", "commit_subject": "Add it"}',
    ]

    machine.ctl("run", 1, "--phases", "exec", "--models", "anthropic/claude-sonnet-4-5")

    seen = machine.project.git("show", f"{machine.status()['branch']}:seen.txt", cwd=machine.project.remote)
    assert (set(gate.keys), "API_KEY" in seen) == ({machine.env["ANTHROPIC_API_KEY"]}, False)


@SOAK
def test_gemini_renews_its_copy_of_a_google_sign_in_and_says_when_that_is_revoked(machine):
    model = choose(machine, "gemini")
    account = GoogleAccount(machine.project, model)
    machine.servers.enter_context(serving(account))
    machine.env |= account.variables | {"NO_PROXY": "127.0.0.1"}
    login = json.dumps({"access_token": "made-up-old-1", "refresh_token": "made-up-refresh-1", "expiry_date": 1})
    settings = json.dumps({"security": {"auth": {"selectedType": "oauth-personal"}}})
    write_files(machine.root / "home/.gemini", {"oauth_creds.json": login, "settings.json": settings})
    close_network(machine)

    ran = machine.ctl("run", 1, "--phases", "exec", "--models", "gemini-2.5-pro")

    assert "signs in to Google by itself" in ran.stderr
    assert {headers["Authorization"] for headers in model.seen_headers} == {f"Bearer {RENEWED}"}
    assert list(machine.root.rglob("oauth_creds.json")) == [machine.root / "home/.gemini/oauth_creds.json"]
    assert (machine.root / "home/.gemini/oauth_creds.json").read_text() == login

    account.is_revoked = True
    machine.github.add_issue(2, "Another")
    machine.ctl("run", 2, "--phases", "exec", code=1)
    assert machine.status(2)["error"]["category"] == "auth"


@SOAK
def test_any_other_agent_reaches_the_address_in_its_variables_and_the_user_is_told_of_its_key(machine):
    choose(machine, "acp")
    close_network(machine)

    ran = machine.ctl("run", 1, "--phases", "exec")

    assert "the agent can read its own sign-in" in ran.stderr
    assert len(machine.github.pulls) == 1


@presets
@SOAK
def test_its_session_is_resumed_after_a_sigkill(machine, name):
    model = choose(machine, name)
    released = threading.Event()

    def hangs_after_a_command(request):
        if request.turn == 1:
            released.wait(PATIENCE)
        return [bash("echo remembered-$((40 + 2))"), *change()]

    machine.scenes["exec"] = hangs_after_a_command
    daemon = machine.start()
    machine.ctl("enqueue", 1, "--phases", "exec")
    eventually(lambda: len(model.requests) == 2)
    daemon.kill()
    daemon.wait()
    machine.scenes["exec"] = change()
    released.set()
    machine.start()
    eventually(lambda: machine.github.pulls)

    assert "You were cut off" in model.requests[-1].prompt
    assert "remembered-42" in json.dumps(model.requests[-1].body)


@presets
@SOAK
def test_it_works_under_a_memory_limit_that_its_commands_keep_to(machine, name):
    model = choose(machine, name)
    machine.confine(sandbox={"memoryMb": 1024})
    machine.scenes["exec"] = [bash("python3 -c 'bytearray(1024 << 20)'"), *change()]

    machine.ctl("run", 1, "--phases", "exec")

    assert "MemoryError" in json.dumps(model.requests[-1].body)


@pytest.mark.parametrize("name", ["opencode", "gemini", "acp"])
@SOAK
def test_doctor_spends_no_tokens(machine, name):
    model = choose(machine, name)
    machine.start()

    assert "opens a session" in str(examined(machine, 0))
    assert model.seen_headers == []


@presets
@SOAK
def test_a_person_can_open_its_session(machine, name):
    choose(machine, name)
    machine.scenes["exec"] = ["remembered-by-the-session"] * 3
    machine.ctl("run", 1, "--phases", "exec", code=1)

    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (50, 120))
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    env = machine.env | {"TERM": "xterm"}
    take = machine.spawn("sequantctl", "take", 1, "--agent", env=env, process_group=0, **ends)
    shown = b""
    try:
        while b"remembered-by-the-session" not in shown:
            assert select.select([screen], [], [], PATIENCE)[0], shown[-3000:]
            shown += os.read(screen, 65_536)
    finally:
        os.killpg(take.pid, signal.SIGKILL)
        os.close(screen)
        os.close(terminal)

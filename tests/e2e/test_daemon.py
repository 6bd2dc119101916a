"""Starting and stopping, the socket, and what systemd is told. test_systemd.py has a real manager."""

import contextlib
import os
import shutil
import signal
import socket
import sqlite3
import stat
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from sequantctl import systemd
from sequantd.commands.tail import PAGE_SIZE
from tests.support.github import TOKEN
from tests.support.machine import PATIENCE, eventually
from tests.support.repos import executable, write_files
from tests.support.tools import require

PING = b'{"protocol": 1, "type": "ping"}\n'


def test_a_second_daemon_is_refused_and_the_socket_is_its_owners_alone(machine):
    machine.env["SEQUANTD_HOME"] = str(machine.root / ("longer-than-a-socket-address-" * 5))
    machine.paths = machine.paths.find(machine.env)
    machine.paths.state.mkdir(mode=0o755)
    daemon = machine.start()

    assert "already running" in machine.run("sequantd", code=1).stderr
    assert machine.request(PING)[0]["pid"] == daemon.pid
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (machine.paths.state, machine.paths.socket)]
    assert modes == [0o700, 0o600]
    machine.ctl("service", "stop")
    assert (daemon.wait(), machine.paths.socket.exists()) == (0, False)


def test_under_nohup_a_hangup_does_not_stop_it(machine):
    daemon = machine.spawn("sequantd", preexec_fn=partial(signal.signal, signal.SIGHUP, signal.SIG_IGN))
    eventually(lambda: machine.request(PING))
    daemon.send_signal(signal.SIGHUP)
    assert "No issues yet" in machine.ctl("status").stderr


def test_without_sequantd_home_the_xdg_directories_are_used(machine):
    del machine.env["SEQUANTD_HOME"]
    write_files(machine.root, {"home/.config/sequantd/settings.json": '{"checks": ["from the user"]}'})
    machine.paths = machine.paths.find({"SEQUANTD_HOME": str(machine.root / "home/.local/state/sequantd")})

    assert "from the user" in machine.ctl("enqueue", 1, "-d").stdout
    assert machine.paths.log.exists()


def test_every_malformed_request_gets_an_error_and_the_connection_goes_on(machine):
    machine.start()
    bad = [
        b"not json",
        b"\xff\xfe",
        b"[1]",
        b'{"type": "ping"}',
        b'{"protocol": 2, "type": "status"}',
        b'{"protocol": 1, "type": "dance"}',
        b'{"protocol": 1, "type": "enqueue", "issues": [], "cwd": "/"}',
        b'{"protocol": 1, "type": "enqueue", "issues": ["1"], "cwd": "relative"}',
        b'{"protocol": 1, "type": "enqueue", "issues": ["1\\u0000"], "cwd": "/"}',
        b'{"protocol": 1, "type": "enqueue", "issues": ["1"], "cwd": "/", "dryrun": true}',
        b'{"protocol": 1, "type": "enqueue", "issues": ["1"], "cwd": "/", "flags": {"no_pr": true}}',
        b'{"protocol": 1, "type": "enqueue", "issues": ["1"], "cwd": "/", "flags": {"timeout": -1}}',
        b'{"protocol": 1, "type": "tail", "after": 99999999999999999999999}',
        b'{"protocol": 1, "x": ' + b"[" * 100_000,
        b"x" * (3 << 20),
    ]
    *errors, last = machine.request(b"\n".join([*bad, PING]))

    assert [(reply["type"], reply["code"]) for reply in errors] == [("error", "invalid")] * len(bad)
    assert "protocol 2" in errors[4]["message"]
    assert "unknown field" in errors[10]["message"]
    assert last["type"] == "daemon"


def test_a_client_of_a_later_protocol_can_still_stop_the_daemon(machine):
    daemon = machine.start()
    assert machine.request(b'{"protocol": 9, "type": "stop"}\n')[0]["pid"] == daemon.pid
    assert daemon.wait(PATIENCE) == 0


def test_bad_settings_stop_the_daemon_with_78_and_the_client_says_why(machine):
    write_files(machine.paths.state, {"settings.json": '{"daemon": {"concurrency": 0}}'})

    assert "daemon.concurrency cannot be 0" in machine.run("sequantd", code=78).stderr
    assert "daemon.concurrency cannot be 0" in machine.ctl("enqueue", 1, code=2).stderr


@pytest.mark.parametrize("fault", ["newer", "damaged"])
def test_a_log_that_is_too_new_or_damaged_is_refused_untouched(machine, fault):
    machine.paths.create()
    with closing(sqlite3.connect(machine.paths.log)) as db:
        db.executescript("CREATE TABLE events (x); PRAGMA user_version = 99")
    if fault == "damaged":
        machine.paths.log.write_bytes(b"no database" * 500)
    before = machine.paths.log.read_bytes()

    assert {"newer": "format 99", "damaged": "damaged"}[fault] in machine.run("sequantd", code=78).stderr
    assert machine.paths.log.read_bytes() == before


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_hears_ready_then_the_watchdog_then_stopping(machine, abstract):
    name = f"@sequantd-test-{os.getpid()}" if abstract else "notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, contextlib.chdir(machine.root):
        manager.bind(name.replace("@", "\0"))
        manager.settimeout(PATIENCE)
        env = machine.env | {"NOTIFY_SOCKET": name, "WATCHDOG_USEC": "200000"}
        daemon = machine.spawn("sequantd", env=env, cwd=machine.root)

        assert manager.recv(100) == b"READY=1"
        assert machine.request(PING)
        assert [manager.recv(100) for _ in range(3)] == [b"WATCHDOG=1"] * 3
        daemon.terminate()
        assert next(m for m in iter(lambda: manager.recv(100), b"") if m != b"WATCHDOG=1") == b"STOPPING=1"
        assert daemon.wait() == 0


def test_a_token_can_come_as_a_systemd_credential(machine):
    write_files(machine.root, {"credentials/GH_TOKEN": f"{machine.env.pop('GH_TOKEN')}\n"})
    machine.env["CREDENTIALS_DIRECTORY"] = str(machine.root / "credentials")

    assert "would be queued" in machine.ctl("enqueue", 1, "-d").stdout


def verify(machine, unit):
    analyze = require(shutil.which("systemd-analyze"), "systemd-analyze is not installed")
    done = subprocess.run(
        [analyze, "--user", "--recursive-errors=no", "--man=no", "verify", unit],
        env=machine.env | {"XDG_RUNTIME_DIR": machine.env["TMPDIR"]},
        capture_output=True,
        text=True,
    )
    return done.returncode, [line for line in done.stderr.splitlines() if "sequantd" in line]


def test_the_shipped_unit_is_valid_and_a_broken_one_would_be_noticed(machine):
    executable(machine.root / "home/.local/bin/sequantd", "true")
    shipped = Path(__file__).parents[2] / "systemd/sequantd.service"
    assert verify(machine, shipped) == (0, [])

    write_files(machine.root, {"sequantd.service": shipped.read_text().replace("KillMode=mixed", "KillMode=x")})
    assert verify(machine, machine.root / "sequantd.service")[0] != 0


def test_the_installed_unit_is_valid(machine):
    machine.env["PATH"] += ':/opt/my "tools"/100%'
    write_files(machine.paths.config, {"credentials/GH_TOKEN": TOKEN})
    write_files(machine.root, {"sequantd.service": systemd.render(machine.paths, machine.env)})

    assert verify(machine, machine.root / "sequantd.service") == (0, [])


def test_install_without_a_running_systemd_says_so_and_writes_nothing(machine):
    executable(machine.root / "bin/systemctl", "echo Failed to connect to bus >&2; exit 1")

    assert "Failed to connect to bus" in machine.ctl("service", "install", code=1).stderr
    assert not (machine.root / "home/.config/systemd").exists()


def test_tail_ends_however_many_events_there_are(machine):
    machine.start()
    machine.request(b'{"protocol": 1, "type": "pause"}\n{"protocol": 1, "type": "resume"}\n' * PAGE_SIZE)
    for last in (0, PAGE_SIZE - 1, PAGE_SIZE, PAGE_SIZE + 1, 2 * PAGE_SIZE):
        assert machine.ctl("tail", "--no-follow", "-n", last).stdout.count("\n") == last

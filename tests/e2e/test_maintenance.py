"""Storage faults, slow followers, strays and upgrades, on a running daemon."""

import contextlib
import json
import os
import resource
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from sequantctl.demo.model import bash, report
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import events as ev
from tests.adapters.test_shell import STRAYS
from tests.support.machine import PATIENCE, alive, change, eventually, outside_pid
from tests.support.streams import NOW, enqueued

OLD = "old/repository#1"


@pytest.fixture(autouse=True)
def quickly(machine):
    machine.project.settings(github={"comments": False})


def held(machine):
    """A tool call that lasts until the file `go` exists."""
    return bash(f"touch {machine.shared}/held; until test -f {machine.shared}/go; do sleep 0.05; done")


def with_history(machine, events):
    machine.paths.create()
    with closing(Log(machine.paths.log, lambda: NOW, Secrets({}))) as log:
        log.append(OLD, enqueued(), *[ev.Progress("x" * 300)] * events, ev.RunCompleted(0, False, "cancelled"))


def test_while_the_log_cannot_be_written_nothing_is_acknowledged_and_then_all_goes_on(machine):
    machine.github.add_issue(2)
    machine.scenes["spec"] = [held(machine), report(plan="The plan.")]
    daemon = machine.start()
    machine.ctl("enqueue", 1)
    eventually((machine.shared / "held").exists)
    eventually(lambda: machine.events("--type", "progress"))
    before = machine.events()
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    (machine.shared / "go").touch()

    eventually(lambda: "cannot be written" in machine.ctl("status").stderr)
    assert "Nothing was changed" in machine.ctl("enqueue", 2, code=1).stderr
    assert (machine.events(), machine.requests("exec")) == (before, [])

    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    machine.ctl("wait", 1)
    assert len(machine.requests("spec")) == 2
    assert machine.ctl("status").stderr == ""
    machine.ctl("status", 2, code=4)


def spoil(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 8192 * 4096)
        file.write(b"\xff" * 8192)
    return path.read_bytes()


def test_a_log_that_is_damaged_in_the_middle_is_reported_at_the_start_and_left_untouched(machine):
    with_history(machine, 2000)
    before = spoil(machine.paths.log)

    assert "is damaged" in machine.run("sequantd", code=78).stderr
    assert "is damaged" in machine.ctl("enqueue", 1, code=2).stderr
    assert machine.paths.log.read_bytes() == before


def test_damage_that_shows_while_it_runs_stops_the_daemon_before_it_writes_more(machine):
    with_history(machine, 2000)
    machine.scenes["spec"] = [held(machine)]
    daemon = machine.start()
    machine.ctl("enqueue", 1)
    eventually((machine.shared / "held").exists)
    eventually(lambda: machine.events(1, "--type", "progress"))
    wal = machine.paths.log.with_name("events.db-wal")
    before = spoil(machine.paths.log), wal.read_bytes()

    assert "is damaged" in machine.ctl("tail", "--no-follow", "--after", 0, code=1).stderr
    assert daemon.wait(PATIENCE) == 78
    assert (machine.paths.log.read_bytes(), wal.read_bytes()) == before


def memory(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.soak
def test_followers_that_stop_reading_hold_up_nobody_and_buffer_next_to_nothing(machine):
    with_history(machine, 20_000)  # 9 MB for each of them to fall behind by
    daemon = machine.start()
    machine.ctl("run", 1, "--phases", "spec")
    before = memory(daemon.pid)

    with contextlib.ExitStack() as stack, machine.paths.socket_address() as address:
        stuck = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(10)]
        for follower in stuck:
            follower.connect(address)
            follower.sendall(b'{"protocol": 1, "type": "tail", "after": 0, "follow": true}\n')
        machine.ctl("run", 1)
        assert memory(daemon.pid) - before < 20 << 20

        seen = []
        for line in stack.enter_context(stuck[0].makefile("rb")):
            seen += (event["seq"] for event in json.loads(line)["events"])
            if not json.loads(line)["more"]:
                break
        assert seen == list(range(1, machine.events(1)[-1]["seq"] + 1))


@pytest.mark.parametrize("how", ["killed", "cancelled"])
@pytest.mark.parametrize("where", ["agent", "check"])
@pytest.mark.sweep
def test_no_process_is_left_in_any_session(machine, with_and_without_sandbox, where, how):
    command = f"cd {machine.shared}; trap '' TERM; {STRAYS} {machine.tell_pid('shell')}; sleep 600"
    machine.project.settings(checks=[command], github={"comments": False})
    machine.scenes["exec"] = [bash(command)] if where == "agent" else change()
    daemon = machine.start()
    machine.ctl("enqueue", 1, "--phases", "exec")
    namespace = str(Path(f"/proc/{machine.pid('shell')}/ns/pid").readlink())
    strays = [outside_pid(namespace, pid) for pid in (machine.shared / "pids").read_text().split()]
    assert list(map(alive, strays)) == [True] * 3
    if how == "killed":
        daemon.kill()
        eventually(lambda: not any(map(alive, strays)))
    else:
        machine.ctl("cancel", 1)
        assert not any(map(alive, strays))


@pytest.mark.soak
def test_a_draining_restart_interrupts_no_phase_and_giving_up_on_it_lets_the_work_go_on(machine):
    machine.scenes["spec"] = [held(machine), report(plan="The plan.")]
    old = machine.start()
    machine.ctl("enqueue", 1)
    eventually((machine.shared / "held").exists)
    abandoned, restart = (
        machine.spawn("sequantctl", "service", "restart", "--drain", stderr=subprocess.PIPE) for _ in range(2)
    )
    for waiting in (abandoned, restart):
        assert "Waiting for running steps" in waiting.stderr.readline()
    abandoned.terminate()
    assert machine.status()["phase"] == "spec"
    (machine.shared / "go").touch()

    assert (restart.wait(PATIENCE), old.wait()) == (0, 0)
    machine.ctl("wait", 1)
    kinds = [event["type"] for event in machine.events("--type", "phase_started,phase_interrupted,run_interrupted")]
    assert kinds == ["phase_started", "run_interrupted", "phase_started", "phase_started"]


def test_every_command_notes_a_daemon_of_another_version_once(machine):
    older = "import sequantd; sequantd.__version__ = '0.0.1'; from sequantd.main import main; main()"
    machine.spawn(sys.executable, "-c", older)
    eventually(lambda: machine.request(b'{"protocol": 1, "type": "ping"}\n'))

    for command, code in [
        *((["pause"], 0), (["enqueue", 1], 0), (["status"], 0), (["tail", "--no-follow"], 0), (["cancel", 1], 0)),
        *((["wait", 1], 1), (["retry", 9], 4), (["rebuild"], 0), (["resume"], 0), (["service", "restart"], 0)),
    ]:
        assert machine.ctl(*command, code=code).stderr.count("the daemon is version 0.0.1") == 1
    assert "version" not in machine.ctl("status").stderr

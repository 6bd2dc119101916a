"""`sequantctl repair`, and a log that is deleted or replaced under the daemon."""

import json
import shutil

import pytest

from sequantd.model import events as ev
from tests.adapters.test_formats import rows
from tests.e2e.test_maintenance import OLD, with_history
from tests.support.damage import spoil_events, zero_root_of
from tests.support.machine import PATIENCE

PAUSE = b'{"protocol": 1, "type": "pause"}\n'


def types(path):
    return [kind for (kind,) in rows(path, "SELECT type FROM events WHERE type != 'issue_status_changed'")]


def test_a_daemon_that_refuses_its_log_names_repair_and_starts_after_it(machine):
    with_history(machine, 3)
    spoil_events(machine.paths.log, [4])
    zero_root_of(machine.paths.log, "metrics")
    assert "`sequantctl repair`" in machine.run("sequantd", code=78).stderr

    printed = machine.ctl("repair").stdout

    (kept,) = machine.paths.state.glob("damaged-*")
    assert kept.name in printed
    assert "Lost 1 event." in printed
    assert f"{OLD} lost 1 event, and is blocked" in printed
    machine.start()
    assert "while the daemon runs" in machine.ctl("repair", code=2).stderr
    assert machine.status(OLD)["status"] == "blocked"


@pytest.mark.soak
def test_the_report_as_json(machine):
    assert json.loads(machine.ctl("repair", "--json").stdout)["damage"] is None
    with_history(machine, 3)
    spoil_events(machine.paths.log, [4])

    report = json.loads(machine.ctl("repair", "--json").stdout)

    assert (report["events"], report["lost"], report["end_is_known"]) == (6, 1, True)
    assert [(issue["ref"], issue["lost"], issue["status"]) for issue in report["issues"]] == [(OLD, 1, "blocked")]
    assert "The log is sound" in machine.ctl("repair").stdout


@pytest.mark.soak
def test_a_deleted_log_acknowledges_nothing_and_is_written_back(machine):
    with_history(machine, 1)
    daemon = machine.start()
    machine.request(PAUSE)
    for path in machine.paths.state.glob("events.db*"):
        path.unlink()

    assert "was deleted or replaced" in machine.ctl("enqueue", 1, code=1).stderr

    assert daemon.wait(PATIENCE) == 75
    assert types(machine.paths.log) == ["run_enqueued", "progress", "run_completed", "queue_paused"]


@pytest.mark.soak
@pytest.mark.parametrize("noticed", ["while idle", "on stopping"])
def test_a_deleted_log_is_saved_though_nothing_uses_it(machine, noticed):
    machine.configure(pollSeconds={"while idle": 0.2, "on stopping": 600}[noticed])
    daemon = machine.start()
    machine.request(PAUSE)

    machine.paths.log.unlink()
    if noticed == "on stopping":
        daemon.terminate()

    assert daemon.wait(PATIENCE) == 75
    assert types(machine.paths.log) == [ev.type_name(ev.QueuePaused)]


@pytest.mark.soak
def test_a_replaced_log_is_saved_beside_the_new_one_which_stays_as_it_is(machine):
    with_history(machine, 1)
    copy = shutil.copy(machine.paths.log, machine.root / "copy")
    before = copy.read_bytes()
    daemon = machine.start()
    machine.request(PAUSE)
    copy.replace(machine.paths.log)

    machine.ctl("resume", code=1)

    assert daemon.wait(PATIENCE) == 78
    (saved,) = machine.paths.state.glob("events.db.saved-*")
    assert types(saved)[-1] == "queue_paused"
    assert machine.paths.log.read_bytes() == before
    assert "queue_paused" not in types(machine.paths.log)


@pytest.mark.soak
def test_doctor_fails_a_log_that_the_daemon_would_refuse_and_repair_names_an_empty_one(machine):
    machine.paths.create()
    assert "The log is empty or missing" in machine.ctl("repair").stdout
    machine.paths.log.with_name("events.db-wal").write_bytes(b"x" * 4096)
    assert "only its WAL is left" in machine.ctl("doctor", code=3).stdout

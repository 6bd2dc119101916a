"""What a long history costs: 10,000 issues and a million events, against a tenth of that or none."""

import os
import socket
import sqlite3
from contextlib import closing
from functools import partial

from sequantd.log.secrets import Secrets
from sequantd.log.store import Log
from sequantd.workflow import events as ev
from tests.bench.histories import now, put_history
from tests.bench.measure import alternated, ratio, scratch_machine, started, timed

REQUESTS = ("status", "stats", "tail")


def run():
    with scratch_machine() as empty, scratch_machine() as small, scratch_machine() as large:
        put_history(small.places, 1000)
        put_history(large.places, 10_000)
        os.sync()
        took = alternated(9, empty=partial(to_ready, empty), large=partial(to_ready, large))
        ratio("Start to ready, 10 issues live, against an empty log", took["large"], took["empty"], "ms", 1.2)

        daemons = [started(small), started(large)]
        for kind in REQUESTS:
            line = b'{"protocol": 1, "type": "%b"}\n' % kind.encode()
            took = alternated(101, small=partial(timed, ask, small, line), large=partial(timed, ask, large, line))
            ratio(f"{kind} in the daemon, against a tenth of the log", took["large"], took["small"], "ms", 2)
        for daemon in daemons:
            daemon.terminate()
            daemon.wait()
        appends(small.places.log, large.places.log)


def ask(machine, line):
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.connect(str(machine.places.socket))
        connection.sendall(line)
        assert not replies.readline().startswith(b'{"type":"error"')


def to_ready(machine):
    """Until it tells systemd so."""
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
        (machine.root / "daemon.log").open("a") as journal,
    ):
        (address := machine.root / "manager").unlink(missing_ok=True)
        manager.bind(str(address))
        env = machine.env | {"NOTIFY_SOCKET": str(address)}
        took = timed(lambda: (machine.spawn("sequantd", env=env, stderr=journal), manager.recv(100)))
        machine.processes[-1].terminate()
        machine.processes[-1].wait()
    return took


def appends(small, large):
    """Of the commonest event, a tool call. The floor inserts it, and rewrites the issue's row of `status`."""

    def bare():
        seq = next(spare)
        db.execute("BEGIN")
        db.execute("INSERT INTO events VALUES (?1, 'floor', ?1, 1, ?2, 'progress', ?3)", (seq, time, data))
        db.execute("UPDATE status SET view = ? WHERE ref = 'acme/widgets#1'", [view + " " * (seq % 2)])
        db.execute("COMMIT")

    def appending(log, ref):
        log.append(ref, ev.RunStarted(), ev.PhaseStarted("exec", 1, 1, "session"))
        return lambda: timed(log.append, ref, ev.Progress(f"editing src/file_{log.seq}.py", "exec", 1))

    floor = large.with_name("floor.db")
    floor.write_bytes(large.read_bytes())
    os.sync()
    with (
        closing(Log(small, now, Secrets({}))) as tenth,
        closing(Log(large, now, Secrets({}))) as whole,
        closing(sqlite3.connect(floor, isolation_level=None)) as db,
    ):
        db.execute("PRAGMA synchronous = FULL")
        time, data, view = db.execute("SELECT time, data, view FROM events, status WHERE type = 'progress'").fetchone()
        spare = iter(range(whole.seq + 1, 2 * whole.seq))
        took = alternated(
            1001,
            bare=partial(timed, bare),
            large=appending(whole, "acme/widgets#10000"),
            small=appending(tenth, "acme/widgets#1000"),
        )
    ratio("One append, against a bare synced insert and update", took["large"], took["bare"], "ms", 1.5)
    ratio("  against a tenth of the log", took["large"], took["small"], "ms", 1.1)

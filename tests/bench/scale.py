"""What a long history costs: 10,000 issues and a million events, against a tenth of that or none."""

import os
import select
import shutil
import signal
import socket
import sqlite3
from collections import deque
from contextlib import closing, contextmanager
from functools import partial

from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.reports import SpecReport
from sequantd.model.results import Usage
from tests.bench.histories import now, put_history
from tests.bench.measure import alternated, amount, ratio, scratch_machine, started, timed

PING_SPACING_SECONDS = 0.005
PLAN = SpecReport("Read `retry.py`, then add the option and a test for it.\n" * 75)
TOKENS = {"GH_TOKEN": "ghp_" + "x" * 36, "ANTHROPIC_API_KEY": "sk-ant-" + "x" * 90}


def run():
    with scratch_machine() as empty, scratch_machine() as small, scratch_machine() as large:
        put_history(small, 1000)
        put_history(large, 10_000)
        os.sync()
        took = alternated(9, empty=partial(to_ready, empty), large=partial(to_ready, large))
        ratio("Start to ready, 10 issues live, against an empty log", took["large"], took["empty"], "ms", 1.2)
        took = alternated(3, empty=partial(after_a_kill, empty), large=partial(after_a_kill, large))
        ratio("  after a kill, when the whole file is checked", took["large"], took["empty"], "ms", None)

        daemons = [started(small), started(large)]
        for kind in ("status", "tail"):
            took = alternated(101, small=partial(timed, ask, small, kind), large=partial(timed, ask, large, kind))
            ratio(f"{kind} in the daemon, against a tenth of the log", took["large"], took["small"], "ms", 2)
        # `stats` reads every selected run, so it has no target of its own. It must not hold up other requests.
        took = alternated(5, small=partial(timed, ask, small, "stats"), large=partial(timed, ask, large, "stats"))
        ratio("stats in the daemon, against a tenth of the log", took["large"], took["small"], "ms", None)
        took = alternated(5, ping=partial(slowest_ping_during_stats, large))
        amount("  the slowest ping meanwhile", took["ping"], "ms", 50)
        for daemon in daemons:
            daemon.terminate()
            daemon.wait()
        appends(small.paths.log, large.paths.log)


@contextmanager
def pending_request(machine, kind):
    """Send a request and yield its connection. On leaving, wait for the reply."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.connect(str(machine.paths.socket))
        connection.sendall(b'{"protocol": 1, "type": "%b"}\n' % kind.encode())
        yield connection
        assert not replies.readline().startswith(b'{"type":"error"')


def ask(machine, kind):
    with pending_request(machine, kind):
        pass


def slowest_ping_during_stats(machine):
    pings = []
    with pending_request(machine, "stats") as connection:
        while True:
            pings.append(timed(ask, machine, "ping"))
            answered, _, _ = select.select([connection], [], [], PING_SPACING_SECONDS)
            if answered:
                return max(pings)


def after_a_kill(machine):
    to_ready(machine, end=signal.SIGKILL)
    return to_ready(machine)


def to_ready(machine, end=signal.SIGTERM):
    """Until it tells systemd so."""
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
        (machine.root / "daemon.log").open("a") as journal,
    ):
        (address := machine.root / "manager").unlink(missing_ok=True)
        manager.bind(str(address))
        env = machine.env | {"NOTIFY_SOCKET": str(address)}
        took = timed(lambda: (machine.spawn("sequantd", env=env, stderr=journal), manager.recv(100)))
        machine.processes[-1].send_signal(end)
        machine.processes[-1].wait()
    return took


def appends(small, large):
    """The floor gives a copy of the log the same statements, through sqlite3 alone. An untimed twin lists them."""

    def events(number):
        phase = ("spec", number, 1)
        ended = ev.PhaseCompleted(*phase, 60, Usage("model", 1000, 100, cost_usd=0.25), spec=PLAN)
        return {"start": ev.PhaseStarted(*phase, "session"), "call": ev.Progress(f"reading {number}"), "end": ended}

    def replay(statements):
        floor.execute("BEGIN")
        for statement in statements:
            floor.execute(*statement).fetchall()
        floor.execute("COMMIT")

    def one_attempt():
        took, number = {}, next(numbers)
        for name, event in events(number).items():
            statements = []
            with twin._db.tracer(lambda sql, values: statements.append((sql, values or ()))):  # noqa: B023
                twin.append("acme/widgets#10000", event)
            sides = deque(
                {
                    "large": partial(whole.append, "acme/widgets#10000", event),
                    "bare": partial(replay, statements),
                    "small": partial(tenth.append, "acme/widgets#1000", event),
                }.items()
            )
            sides.rotate(number)
            took |= {f"{side} {name}": timed(work) for side, work in sides}
        return took

    for path, number in ((small, 1000), (large, 10_000)):
        with closing(Log(path, now, Secrets(TOKENS))) as log:
            log.append(f"acme/widgets#{number}", ev.RunResumed())
            assert log.known(f"acme/widgets#{number}").needs_actor, "the appends are meant for a running issue"
    copy, traced = (shutil.copy(large, large.with_name(name)) for name in ("floor.db", "twin.db"))
    numbers = iter(range(10, 1000))
    os.sync()
    with (
        closing(Log(small, now, Secrets(TOKENS))) as tenth,
        closing(Log(large, now, Secrets(TOKENS))) as whole,
        closing(Log(traced, now, Secrets(TOKENS))) as twin,
        closing(sqlite3.connect(copy, isolation_level=None)) as floor,
    ):
        floor.execute("PRAGMA synchronous = FULL")
        took = alternated(301, each=one_attempt)
    for name, what in (("call", "A tool call"), ("start", "A phase's start"), ("end", "A phase's end and 4 KB plan")):
        ratio(f"{what}, against its bare SQL", took[f"large {name}"], took[f"bare {name}"], "ms", 1.5)
        ratio("  against a tenth of the log", took[f"large {name}"], took[f"small {name}"], "ms", 1.1)

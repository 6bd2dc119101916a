"""What a client waits for."""

import json
import selectors
import socket
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

from tests.bench.histories import put_history
from tests.bench.measure import alternated, amount, ratio, scratch_machine, started, timed
from tests.support.machine import BIN, eventually

FOLLOWERS, EVENTS = 50, 200
ONE_COMMAND = """
import socket, sys, typer

def main():
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect({address!r})
        connection.sendall(b'{{"protocol": 1, "type": "ping"}}\\n')
        print(connection.makefile().readline())

typer.run(main)
"""


def run():
    subprocess.run([sys.executable, "-m", "compileall", "-q", "sequantd", "cli"], check=True)
    with scratch_machine() as machine:
        put_history(machine, 1000, live=1000)
        started(machine)
        # Its first poll asks for each of the 1,000 issues, which keeps the daemon and GitHub's stand-in busy.
        eventually(lambda: json.loads(machine.ctl("status", "--json").stdout)["daemon"]["last_poll"])
        (floor := machine.root / "floor.py").write_text(ONE_COMMAND.format(address=str(machine.paths.socket)))
        process = partial(timed, subprocess.run, env=machine.env, capture_output=True, check=True)
        took = alternated(
            61, floor=partial(process, [BIN / "python", floor]), ours=partial(process, [BIN / "sequantctl", "status"])
        )
        ratio("`status` of 1,000 issues, against a one-command typer", took["ours"], took["floor"], "ms", 1.4)
    with scratch_machine() as machine:
        started(machine)
        took = alternated(3, one=partial(fan_out, machine, 1), many=partial(fan_out, machine, FOLLOWERS))
        amount("An event to 50 followers, p99; the floor is to one", took["many"], "ms", 20, took["one"])


def fan_out(machine, followers):
    """From sending the request that logs an event, which is before its commit, to each follower's having read it."""

    def connected():
        connection = stack.enter_context(socket.socket(socket.AF_UNIX))
        connection.connect(str(machine.paths.socket))
        return connection

    def send(connection, **request):
        connection.sendall(json.dumps({"protocol": 1} | request).encode() + b"\n")

    with ExitStack() as stack, selectors.DefaultSelector() as readable:
        for follower in (connected() for _ in range(followers)):
            send(follower, type="tail", last=0, follow=True)
            follower.recv(1 << 16)
            readable.register(follower, selectors.EVENT_READ)
        asker, delays = connected(), []
        for number in range(EVENTS):
            sent = time.perf_counter()
            send(asker, type=("pause", "resume")[number % 2])
            while len(delays) < followers * (number + 1):
                for key, _ in readable.select():
                    assert b"queue_" in key.fileobj.recv(1 << 16)
                    delays.append(1000 * (time.perf_counter() - sent))
            asker.recv(1 << 16)
    return statistics.quantiles(delays, n=100)[-1]

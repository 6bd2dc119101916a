"""What the network allow-list adds to an issue, and how fast a download is through its proxy."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trio

from sequantd.model.allow_list import AllowList
from sequantd.network.private_network import open_private_network
from sequantd.network.registries import Registries
from tests.bench.measure import alternated, amount, scratch_machine, started, timed
from tests.bench.stalls import measured
from tests.support.repos import scratch_environment

ISSUES, ROUNDS = 7, 3
MEGABYTES = 2000
SERVER = f"""
import socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
while True:
    with server.accept()[0] as client:
        client.recv(65536)
        client.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: {MEGABYTES * 10**6}\\r\\n\\r\\n")
        for _ in range({MEGABYTES}):
            client.sendall(bytes(10**6))
"""


def one_after_another(network):
    """Return the seconds for each issue, which has a setup command and a check."""
    with scratch_machine() as machine:
        machine.confine(sandbox={"network": network}, setup=["true"], checks=["true"])
        machine.configure(concurrency=1)
        started(machine)
        for number in range(2, ISSUES + 2):
            machine.github.add_issue(number, f"Feature {number}")
        machine.ctl("run", 1)
        return timed(machine.ctl, "enqueue", *range(2, ISSUES + 2), "--wait") / 1000 / ISSUES


async def downloads(environ, port):
    allow_list = AllowList.of([f"127.0.0.1:{port}"])
    curl = ["curl", "-fsS", "-o", os.devnull, "-w", "%{speed_download}", f"http://127.0.0.1:{port}/"]

    async def megabytes_a_second(*command):
        done = await trio.run_process(command, env=environ, capture_stdout=True)
        return float(done.stdout) / 10**6

    direct = await megabytes_a_second(*curl)
    async with open_private_network(shutil.which("bwrap"), environ, allow_list, print) as network:
        proxy = ["--proxy", f"127.0.0.1:{network.proxy_port}"]
        ways = {"a tunnel, as for HTTPS": [*proxy, "--proxytunnel"], "plain HTTP": proxy, "a forwarded port": []}
        for way, options in ways.items():
            async with measured(f"  longest stall, through {way}"):
                speed = await megabytes_a_second(*network.enter, *curl, *options)
                verdict = "met" if speed >= 100 else "MISSED"
                print(f"{f'Download through {way}':58}{speed:>7.0f} MB/s{direct:>7.0f} MB/s{'':10}100 MB/s: {verdict}")


def run():
    took = alternated(ROUNDS, open=lambda: one_after_another("open"), closed=lambda: one_after_another("allowlist"))
    amount("An issue with the allow-list, against an open network", took["closed"], "s", None, took["open"])
    amount("  what the allow-list adds", took["closed"] - took["open"], "s", 0.3)
    with tempfile.TemporaryDirectory() as scratch:
        environ = scratch_environment(Path(scratch))
        began = time.perf_counter()
        tools = set(trio.run(Registries(environ).hosts).values())
        amount(f"Asking {' and '.join(sorted(tools))} for their registries", time.perf_counter() - began, "s", None)
        with subprocess.Popen([sys.executable, "-c", SERVER], env=environ, stdout=subprocess.PIPE) as server:
            try:
                trio.run(downloads, environ, int(server.stdout.readline()))
            finally:
                server.kill()

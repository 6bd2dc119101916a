"""What is too large, too deep or someone else's is refused, and the daemon goes on."""

import json
import os
import subprocess
import sys

import pytest


def test_each_limit_is_refused_with_its_cause(machine):
    machine.start()
    checkout, numbers = machine.project.checkout, list(map(str, range(1, 1002)))
    (checkout / "big.md").write_text("x" * (2**20 + 1))
    assert "larger than 1 MiB" in machine.ctl("enqueue", "big.md", code=2).stderr
    for given in (numbers, [",".join(numbers)]):
        assert "the limit is 1000" in machine.ctl("enqueue", *given, code=2).stderr

    machine.project.settings()
    for text, why in (
        (" " * (2**20 + 1), "larger than 1 MiB"),
        ("[" * 500_000, "nested too deeply"),
        ('"\\' * 20_000, "not valid JSON"),
    ):
        (checkout / ".sequant/settings.json").write_text(text)
        assert why in machine.ctl("enqueue", 1, code=2).stderr

    many = json.dumps({"protocol": 1, "type": "status", "issues": numbers}).encode()
    lines = (b"x" * (2**20 + 1), b'{"protocol": 1, "a": ' + b"[" * 500_000, many, b'{"protocol": 1, "type": "ping"}')
    assert [reply["type"] for reply in machine.request(b"\n".join(lines))] == ["error", "error", "error", "daemon"]
    assert (machine.github.requests, machine.events()) == ([], [])


@pytest.mark.skipif(os.geteuid(), reason="only root can become another user")
def test_another_user_is_refused_even_past_the_sockets_mode(machine):
    machine.start()
    machine.paths.socket.chmod(0o666)
    machine.paths.state.chmod(0o755)
    script = """import os, socket
os.setuid(65534)
(connection := socket.socket(socket.AF_UNIX)).connect("sequantd.sock")
print(connection.recv(1000))"""
    done = subprocess.run([sys.executable, "-c", script], cwd=machine.paths.state, env={}, capture_output=True)
    assert b"belongs to another user" in done.stdout

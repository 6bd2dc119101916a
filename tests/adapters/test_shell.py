import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import trio

from sequantd.process.environment import Environment
from sequantd.process.runner import LAUNCHER, ProcessRunner
from sequantd.text import EXCERPT_BYTES
from tests.support.machine import alive

NOBODY = 65534
STRAYS = """
setsid sh -c 'trap "" TERM; echo $$ >> pids; sleep 600 & echo $! >> pids; wait' &
(nohup sh -c 'echo $$ >> pids; exec sleep 600' &)
until test "$(cat pids | wc -l)" = 3; do sleep 0.01; done
"""


@pytest.fixture
def run(environ, tmp_path):
    return lambda command: ProcessRunner(environ).run(command, tmp_path, Environment(), 120, tmp_path / "out.log")


def survivors(directory):
    pids = (directory / "pids").read_text().split()
    assert len(pids) == 3
    return [pid for pid in pids if alive(pid)]


async def test_nothing_outlives_a_command_that_ends(run, tmp_path):
    assert (await run(f"{STRAYS} exit 3")).exit_code == 3
    assert survivors(tmp_path) == []


async def test_nothing_outlives_a_command_that_is_cancelled(run, tmp_path):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run, f"trap '' TERM; {STRAYS} touch ready; sleep 600")
        while not (tmp_path / "ready").exists():
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    assert survivors(tmp_path) == []


async def test_a_command_runs_as_in_a_shell_with_nothing_to_read(run):
    result = await run(r"cat; yes | head -1; printf 'bad \377\n' >&2; kill -9 $$")
    assert (result.output, result.exit_code) == ("y\nbad \ufffd", 137)


async def test_long_output_is_whole_in_its_file_and_an_excerpt_in_the_result(run, tmp_path):
    result = await run("seq 1000000")
    assert (result.output[:4], result.output[-7:]) == ("1\n2\n", "1000000")
    assert len(result.output) <= EXCERPT_BYTES
    assert (tmp_path / "out.log").read_text().count("\n") == 1_000_000


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test already runs as an ordinary user")
def test_the_launcher_needs_no_privilege():
    python = shutil.which("python3", path=os.defpath) or pytest.skip("no Python that another user may run")
    with tempfile.TemporaryDirectory() as name:
        os.chown(name, NOBODY, NOBODY)
        shutil.copytree(Path(LAUNCHER[-1]).parent, f"{name}/sequantd/process")
        command = [
            python,
            "-I",
            "-S",
            f"{name}/sequantd/process/launcher.py",
            str(os.getpid()),
            "*",
            "sh",
            "-c",
            f"{STRAYS} id -u",
        ]
        options = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "env": {"PATH": os.defpath}}
        done = subprocess.run(command, cwd=name, capture_output=True, text=True, timeout=120, **options)
        assert (done.stdout, survivors(Path(name))) == (f"{NOBODY}\n", [])


async def test_a_command_that_prints_a_gigabyte_leaves_its_start_and_its_end(tmp_path, environ):
    command = "echo first; head -c 1000000000 /dev/zero; echo last; exit 3"
    result = await ProcessRunner(environ).run(command, tmp_path, Environment(), 120, tmp_path / "out.log")
    assert (result.exit_code, result.output[:5], result.output[-4:]) == (3, "first", "last")
    assert (tmp_path / "out.log").stat().st_size < 10 << 20
    assert b"bytes are left out]" in (tmp_path / "out.log").read_bytes()


def test_the_launcher_reads_the_variable_that_an_older_daemon_sets():
    """After an upgrade in place, the daemon that is still running starts the new launcher."""
    command = [*LAUNCHER, str(os.getpid()), "*", "/bin/sh", "-c", "echo out$SEQUANTD_BOUNDED"]
    done = subprocess.run(command, env={"SEQUANTD_BOUNDED": "1 2"}, capture_output=True, check=True)
    assert (done.stdout, done.stderr) == (b"", b"out\n")

"""The systemd scope for an issue's limits, with a stand-in for systemd-run and a directory for the cgroup."""

import os
import shutil
from pathlib import Path

import pytest

from sequantd.errors import StepError
from sequantd.process.environment import Environment
from sequantd.process.runner import ProcessRunner
from sequantd.process.sandbox.bubblewrap import Sandbox
from sequantd.process.sandbox.limits import Limits
from sequantd.process.sandbox.scope import Limiter
from tests.support.machine import alive
from tests.support.repos import executable, write_files
from tests.support.tools import require_sandbox

FILES = {
    "memory.max": "1073741824\n",
    "pids.max": "100\n",
    "cgroup.procs": "",
    "memory.events": "max 7\noom_kill 1\n",
    "pids.events": "max 0\n",
}


@pytest.fixture
def cgroup(tmp_path, environ):
    require_sandbox()
    write_files(tmp_path / "cgroups/issue.scope", FILES)
    (tmp_path / "mounts").write_text(f"tmpfs /tmp tmpfs rw 0 0\nnone {tmp_path}/cgroups cgroup2 rw 0 0\n")
    executable(
        tmp_path / "bin/systemd-run", f'echo $$ "$@" > {tmp_path}/asked; echo cgroup /issue.scope; exec sleep 600'
    )
    return tmp_path / "cgroups/issue.scope"


def limited(tmp_path, environ):
    return Limiter(environ, tmp_path / "mounts").limit(shutil.which("bwrap"), 1024, 100)


async def test_an_issue_gets_one_scope_which_ends_with_it(tmp_path, environ, cgroup):
    async with limited(tmp_path, environ) as limits:
        pid, *arguments = (tmp_path / "asked").read_text().split()
        assert (limits.cgroup, limits.prlimit, alive(pid)) == (cgroup, None, True)

    assert arguments[:2] == ["--user", "--scope"]
    properties = {word.removeprefix("--property=") for word in arguments if word.startswith("--property=")}
    assert properties == {"Delegate=yes", "MemoryMax=1073741824", "MemorySwapMax=0", "TasksMax=100"}
    assert not alive(pid)


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        (
            "echo 'oom_kill 2' > {}/memory.events; kill -9 $$",
            "reached the limit of 1024 MB of memory (sandbox.memoryMb)",
        ),
        ("echo 'max 1' > {}/pids.events; exit 2", "reached the limit of 100 processes and threads (sandbox.processes)"),
        ("echo 'max 1' > {}/pids.events", "passed"),
        ("echo MemoryError; exit 1", "failed (exit 1)"),
    ],
)
async def test_a_command_joins_the_scope_and_the_kernels_counts_say_why_it_failed(
    tmp_path, environ, cgroup, script, outcome
):
    (tmp_path / "worktree").mkdir()
    async with limited(tmp_path, environ) as limits:
        (cgroup / "cgroup.procs").write_text("")
        sandbox = Sandbox(shutil.which("bwrap"), tmp_path / "worktree", tmp_path / "c", write=(cgroup,), limits=limits)
        run = ProcessRunner(environ).run
        result = await run(script.format(cgroup), tmp_path, Environment(sandbox=sandbox), 60, tmp_path / "output")

    assert (result.outcome, (cgroup / "cgroup.procs").read_text()) == (outcome, "0\n")


def cannot_join(cgroup):
    (cgroup / "cgroup.procs").unlink()
    (cgroup / "cgroup.procs").mkdir()


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda cgroup: executable(cgroup.parents[1] / "bin/systemd-run", "echo No bus >&2; exit 1"), "(No bus)"),
        (lambda cgroup: (cgroup / "memory.max").unlink(), "memory controller"),
        (lambda cgroup: (cgroup / "pids.max").write_text("max\n"), "pids controller"),
        (lambda cgroup: (cgroup.parents[1] / "mounts").write_text(""), "no cgroup v2"),
        (cannot_join, "cannot join a scope"),
    ],
)
async def test_a_scope_that_would_not_limit_gives_way_to_prlimit(tmp_path, environ, cgroup, damage, why):
    damage(cgroup)

    async with limited(tmp_path, environ) as limits:
        assert (limits.cgroup, why in limits.why_no_cgroup) == (None, True)
        assert [Path(word).name for word in limits.inside_sandbox()] == [
            "prlimit",
            "--data=1073741824",
            "--nproc=100",
            "--",
        ]


async def test_limits_that_nothing_can_enforce_are_an_error(tmp_path, cgroup):
    with pytest.raises(StepError, match="systemd is not installed, and prlimit is not installed"):
        async with limited(tmp_path, {"PATH": "/nonexistent"}):
            pass


@pytest.mark.parametrize(
    ("output", "limit"),
    [
        ("MemoryError", "memory"),
        ("E       MemoryError", "memory"),
        ("FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory", "memory"),
        ("memory allocation of 4096 bytes failed", "memory"),
        ("/bin/sh: 1: Cannot fork", "processes"),
        ("bash: fork: retry: Resource temporarily unavailable", "processes"),
        ("RuntimeError: can't start new thread", "processes"),
        ("Error: spawn /bin/sh EAGAIN", "processes"),
        ("head: error writing 'standard output': No space left on device", "tmp"),
        ("    except MemoryError:", None),
        ("AssertionError: 1 != 2", None),
        ("ok can create a thread\nok cannot fork a private repository", None),
        ("FAIL reports out of memory when allocation failed", None),
        ("ok handles ENOSPC, and says no space left on device", None),
    ],
)
def test_with_prlimit_the_output_says_which_limit_was_reached_if_that_is_set(monkeypatch, output, limit):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    reached = Limits(1024, 100, prlimit="prlimit").reached({}, f"Running\n{output}\n")

    assert (reached and reached.limit) == limit
    assert Limits(None, None, prlimit="prlimit").reached({}, output) is None


def test_root_is_not_said_to_have_reached_a_limit_that_does_not_bind_it(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)

    assert Limits(None, 100, prlimit="prlimit").reached({}, "sh: 1: Cannot fork") is None

"""Limits with the real Claude Code, as an ordinary user: prlimit does not bound root's processes."""

import json
import os

import pytest

from sequantctl.demo.model import bash
from tests.e2e.test_doctor import examined
from tests.support.machine import change

FORKS = "for n in $(seq 300); do sleep 60 & done"


@pytest.fixture
def limited(machine):
    def limit(sandbox, **settings):
        machine.confine(sandbox=sandbox, **settings)
        if os.geteuid() == 0:
            machine.become_ordinary()

    return limit


@pytest.mark.soak
def test_too_many_processes_block_one_issue_and_the_other_goes_on(machine, limited):
    machine.github.add_issue(2, "Another")
    machine.scenes[("#1", "exec")] = change("forks.txt")
    limited({"processes": 200, "memoryMb": 2048}, checks=[f"if test -e forks.txt; then {FORKS}; fi"])

    machine.ctl("run", 1, 2, "--phases", "exec", code=1)

    assert (machine.status(1)["status"], len(machine.github.pulls)) == ("blocked", 1)
    assert machine.status(1)["error"]["message"].endswith("the limit of 200 processes and threads (sandbox.processes).")
    assert examined(machine, 0)["limits"].startswith(
        "ok: prlimit allows 2048 MB for each process and 200 processes for each command. There is no systemd scope"
    )


@pytest.mark.soak
@pytest.mark.parametrize("megabytes", [256, 1100, 4200])  # with each of these as its own limit, it crashes as it starts
def test_claude_codes_commands_get_the_memory_limit_and_it_does_not(machine, limited, megabytes):
    limited({"memoryMb": megabytes})
    machine.scenes["exec"] = [bash(f"python3 -c 'bytearray({megabytes} << 20)'"), *change()]

    machine.ctl("run", 1, "--phases", "exec")

    assert "MemoryError" in json.dumps(machine.requests("exec")[-1].body["messages"])

"""Memory, and waking up."""

import subprocess
import time
from pathlib import Path

from sequantctl.demo.model import bash
from tests.bench.measure import alternated, amount, resident_mib, scratch_machine, started, status_of
from tests.support.machine import eventually

RUNS, WARM_UP, BATCH, IDLE_SECONDS = 1000, 300, 20, 20


def run():
    took = alternated(3, each=waiting)
    amount("Memory, idle", took["idle"], "MiB", 60)
    amount("  more with 1,000 waiting issues", took["waiting"], "MiB", 15)
    amount(f"  more after {RUNS:,} finished runs than after {WARM_UP}", growth(), "MiB", 1)
    amount(f"Wake-ups in {IDLE_SECONDS} idle seconds, between two polls", wake_ups(working=False), "", 0)
    amount("  during an agent's command, with a ping each second", wake_ups(working=True), "", 1)


def waiting():
    with scratch_machine() as machine:
        idle = resident_mib((daemon := started(machine)).pid)
        machine.ctl("pause")
        for number in range(1, 1001):
            machine.github.add_issue(number)
        machine.ctl("enqueue", *range(1, 1001))
        machine.ctl("status")
        return {"idle": idle, "waiting": resident_mib(daemon.pid) - idle}


def growth():
    """With real git and an instant agent. Each batch is merged, so the next poll clears it away."""
    with scratch_machine() as machine:
        machine.configure(pollSeconds=2)
        daemon, sizes = started(machine, "python", Path(__file__).with_name("instant.py")), {}
        for first in range(1, RUNS, BATCH):
            for number in (numbers := range(first, first + BATCH)):
                machine.github.add_issue(number)
            machine.ctl("enqueue", *numbers, "--wait")
            sizes[numbers[-1]] = resident_mib(daemon.pid)
            for number in numbers:
                machine.github.close_pull(machine.github.pull_of(number), merged_at=machine.github.stamp())
                machine.github.close_issue(number)
        return sizes[RUNS] - sizes[WARM_UP]


def wake_ups(working):
    """Of all threads, with a pull request to look after and a follower."""

    def switches():
        return sum(
            status_of(task.name, "voluntary_ctxt_switches") for task in Path(f"/proc/{daemon.pid}/task").iterdir()
        )

    with scratch_machine() as machine:
        machine.configure(pollSeconds=3600, notify=["true"])
        daemon = started(machine)
        machine.ctl("run", 1)
        if working:
            machine.github.add_issue(2)
            machine.scenes["spec"] = [bash("sleep 100")]
            machine.ctl("enqueue", 2)
            eventually(lambda: machine.status(2)["next"] == "running sleep 100")
        machine.spawn("sequantctl", "tail", "-n", 0, stderr=subprocess.DEVNULL)
        time.sleep(15)  # trio's worker threads leave after ten idle seconds
        before = switches()
        time.sleep(IDLE_SECONDS)
        return switches() - before

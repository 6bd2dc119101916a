"""A real SIGKILL in a run with one loop, every experiment and a rebase, on real git and the real binary."""

import contextlib
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sequantctl.demo.model import USAGE, report, write
from sequantd.model import codec
from sequantd.model.events import EVENT_TYPES
from tests.simulation.invariants import check_forge, check_stream
from tests.support.machine import PATIENCE, alive, eventually, pid_in, verdict
from tests.support.repos import executable

POINTS = 2 * 85  # before and after each append. The test of the point after the last keeps this true.
BRANCH = "feature/1-add-a-feature"
# It needs the change once that has a test, and fails once by chance after loop's fix.
FLAKY_CHECK = "(test ! -f fix.test.txt || test -f feature.txt) && (test ! -f fix.test.txt || ! mkdir {failed})"


def pytest_generate_tests(metafunc):
    if "point" in metafunc.fixturenames:
        sample = range(POINTS) if metafunc.config.getoption("soak") else random.Random(1).sample(range(POINTS), 1)
        metafunc.parametrize("point", sorted(sample))


@pytest.fixture(autouse=True)
def scene(machine):
    def moves_the_base(request):
        if "other.txt" not in machine.project.files("main"):
            machine.project.push({"other.txt": "x"}, "Meanwhile")
        return [verdict()]

    def first_then_reports(name, subject):
        """Only a fresh session writes, so work that an interruption lost would stay lost."""

        def turns(request):
            done = any(machine.paths.worktrees.glob(f"*/{name}")) and request.turn == 0
            return [write(name, "x")] * (not done) + [report(summary="Done.", commit_subject=subject)]

        return turns

    machine.configure()
    machine.project.settings(setup=["true"], checks=[FLAKY_CHECK.format(failed=machine.shared / "failed")])
    machine.github.add_issue(1, body="## Acceptance criteria\n- It works. Evidence: `test -f feature.txt`")
    machine.scenes |= {
        "exec": first_then_reports("feature.txt", "Add it"),
        ("#1", "qa", 1): [verdict("AC_NOT_MET", "not_met")],
        "loop": first_then_reports("fix.test.txt", "Fix it"),
        ("#1", "qa", 2): moves_the_base,
    }


def doomed(machine, point):
    daemon = machine.spawn(sys.executable, Path(__file__).parents[1] / "support/doomed.py", point)
    eventually(lambda: machine.request(b'{"protocol": 1, "type": "ping"}\n'))
    return daemon


def keeps_the_contract(machine, before):
    machine.ctl("wait", 1)
    events, issue = machine.events(), machine.status()
    check_stream([codec.convert(event["data"], EVENT_TYPES[event["type"]]) for event in events])
    check_forge(machine.github)

    completed = [event["data"]["phase"] for event in events if event["type"] == "phase_completed"]
    assert (issue["status"], issue["run"], completed) == ("ready_for_merge", 1, ["spec", "exec", "qa", "loop", "qa"])
    assert (len(machine.github.pulls), len(machine.github.comments)) == (1, 2)
    assert machine.project.subjects(BRANCH) == ["Fix it", "Add it", "Meanwhile", "Start"]
    assert {"feature.txt", "fix.test.txt", "other.txt"} <= machine.project.files(BRANCH)
    assert machine.project.fingerprint() == before

    counted = sum(event["data"]["usage"]["input_tokens"] for event in events if event["data"].get("usage"))
    billed = len(machine.model.requests) * USAGE["input_tokens"]
    assert counted == billed or (counted < billed and issue["unknown_cost_attempts"])


@pytest.mark.soak
def test_a_sigkill_at_any_append_keeps_the_contract(machine, point):
    before = machine.project.fingerprint()
    daemon = doomed(machine, point)
    enqueue = machine.spawn("sequantctl", "enqueue", 1, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    assert daemon.wait(PATIENCE) == -signal.SIGKILL
    acknowledged = enqueue.wait() == 0

    machine.start()
    if not acknowledged:
        machine.ctl("enqueue", 1)
    keeps_the_contract(machine, before)


@pytest.mark.soak
def test_the_sweep_covers_every_append_of_the_run(machine):
    daemon = doomed(machine, POINTS)
    machine.ctl("run", 1)
    ends = {"failures_compared", "evidence_commands_run", "base_tests_tried", "tests_tried", "hunks_reverted"}
    assert ends <= {event["type"] for event in machine.events()}
    machine.ctl("pause", code=3)
    assert daemon.wait() == -signal.SIGKILL


# Each hook stops git in the middle of a command, where it holds locks or has half done its work.
MID_COMMAND = {
    "worktree add": ("reference-transaction", 'test "$1" = prepared && ls {git}/worktrees/*/locked'),
    "fetch": ("reference-transaction", 'test "$1" = prepared && grep refs/remotes/origin/main'),
    "commit": ("reference-transaction", 'test "$1" = prepared && test -f feature.txt && grep refs/heads/feature'),
    "rebase": ("post-checkout", "test -f other.txt"),
    "push": ("pre-push", "true"),
}


def hooks_of_the_daemons_git(machine):
    """Returns a directory of hooks that the daemon's own git runs, although with the sandbox on it asks for none."""
    git, hooks = machine.root / "bin/git", machine.root / "hooks"
    script = f"""for word; do
    shift
    test "$word" = core.hooksPath=/dev/null && word=core.hooksPath={hooks}
    set -- "$@" "$word"
done
exec {git.resolve()} "$@"
"""
    git.unlink()
    executable(git, script)
    return hooks


# Without the sandbox, the daemon commits and pushes in another way: its own git runs the repository's hooks.
@pytest.mark.parametrize(
    ("command", "sandboxed"), [*((command, True) for command in MID_COMMAND), ("commit", False), ("push", False)]
)
@pytest.mark.sweep
def test_killing_the_daemon_and_its_git_in_mid_command_keeps_the_contract(machine, command, sandboxed):
    hook, condition = MID_COMMAND[command]
    git, pids = machine.project.checkout / ".git", machine.root / "pids"
    stop = f"test ! -f {pids} && {condition.format(git=git)} || exit 0\necho $PPID > {pids}\nexec sleep 600"
    if sandboxed:
        hooks = hooks_of_the_daemons_git(machine)
    else:
        machine.without_sandbox()
        hooks = git / "hooks"
    executable(hooks / hook, stop)
    before = machine.project.fingerprint()
    daemon = machine.start()
    machine.ctl("enqueue", 1)

    family = [pid_in(pids)]
    while (parent := parent_of(family[-1])) != daemon.pid:
        family.append(parent)
    os.kill(daemon.pid, signal.SIGSTOP)
    for pid in reversed(family[:-1]):  # every git, as a power cut would, but not the launcher
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    daemon.kill()
    daemon.wait()

    machine.start()
    assert not any(map(alive, family))
    keeps_the_contract(machine, before)


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])

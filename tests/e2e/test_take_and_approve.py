"""A person's commands around a run, from a shell, with the real agent."""

import json
import os
import pty
import select
import signal
from pathlib import Path

import pytest

from sequantctl.demo.model import bash, report, write
from tests.support.machine import PATIENCE, alive, verdict


@pytest.fixture(autouse=True)
def settings(machine):
    machine.configure()
    machine.project.settings(
        env={"APP_ENV": "slot-${SEQUANT_SLOT}"},
        wrapper="env WRAPPED=yes",
        setup=["mkdir -p node_modules && echo x > node_modules/x"],
        checks=["test -f node_modules/x"],
    )
    machine.project.push({".gitignore": "node_modules\n"})


@pytest.mark.soak
def test_take_stops_the_agent_and_opens_a_shell_and_release_publishes_both_parts(machine):
    machine.scenes["exec"] = [write("half.txt", "the agent's\n"), bash(f"{machine.tell_pid('command')}; sleep 600")]
    machine.ctl("enqueue", 1)
    agent = machine.pid("command")

    typed = machine.root / "typed"
    typed.write_text('echo "$PWD $APP_ENV $WRAPPED ${GH_TOKEN-none}"; echo mine > mine.txt; exit 7')
    with typed.open() as keys:
        seen = machine.ctl("take", 1, stdin=keys, code=7).stdout
    assert not alive(agent)
    assert seen.split() == [machine.ctl("path", 1).stdout.strip(), "slot-1", "yes", "none"]
    assert (machine.status()["status"], machine.status()["wait"]["reason"]) == ("waiting", "taken")
    assert "is taken" in machine.ctl("clean", "--discard", 1, code=2).stderr

    patch = machine.root / "patch"
    patch.write_text(machine.ctl("diff", 1).stdout)
    assert machine.project.git("apply", "--numstat", patch).split()[2::3] == ["half.txt", "mine.txt"]
    machine.ctl("release", 1, "-m", "Finish it by hand", "--wait")
    assert machine.project.subjects("feature/1-add-a-feature")[0] == "Finish it by hand"
    assert [e["data"]["phase"] for e in machine.events("--type", "phase_started")] == ["spec", "exec", "qa"]


def test_take_with_agent_shows_the_agents_own_session(machine):
    machine.scenes["exec"] = [write("feature.txt", "remembered-by-the-session"), report(summary="Done.")]
    machine.ctl("run", 1)
    answers = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [machine.env["ANTHROPIC_API_KEY"][-20:]]},
        "projects": {
            str(path): {"hasTrustDialogAccepted": True} for path in (machine.project.checkout, machine.paths.state)
        },
    }
    Path(machine.env["HOME"], ".claude.json").write_text(json.dumps(answers))

    screen, terminal = pty.openpty()
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    take = machine.spawn(
        "sequantctl", "take", 1, "--agent", env=machine.env | {"TERM": "xterm"}, process_group=0, **ends
    )
    shown = b""
    try:
        while b"remembered-by-the-session" not in shown:
            assert select.select([screen], [], [], PATIENCE)[0], shown
            shown += os.read(screen, 65_536)
    finally:
        os.killpg(take.pid, signal.SIGKILL)
        os.close(terminal)
        os.close(screen)
    assert machine.status()["wait"]["reason"] == "taken"


@pytest.mark.soak
def test_clean_frees_dependencies_and_discard_keeps_the_work_for_a_retry(machine):
    machine.scenes["qa"] = [verdict("AC_NOT_MET", "not_met")]
    machine.ctl("run", 1, "--no-quality-loop", code=1)
    worktree = Path(machine.ctl("path", 1).stdout.strip())

    assert "would free  dependencies  node_modules" in machine.ctl("clean", "--dry-run").stdout
    assert (worktree / "node_modules/x").exists()
    assert json.loads(machine.ctl("clean", "--json").stdout)["freed_bytes"] > 0
    assert not (worktree / "node_modules").exists()

    (worktree / "notes.txt").write_text("mine")
    said = machine.ctl("clean", "--discard", 1).stdout
    (backup,) = machine.status()["backups"]
    assert backup in said
    assert (worktree.exists(), machine.project.git("show", f"{backup}:notes.txt")) == (False, "mine")
    assert "has no worktree" in machine.ctl("path", 1, code=1).stderr

    machine.scenes["qa"] = [verdict()]
    machine.ctl("retry", 1, "--from", "qa", "--wait")
    assert len(machine.github.pulls) == 1

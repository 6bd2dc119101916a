"""On a terminal, which is tmux's, and in a shell."""

import subprocess

import pytest

from sequantctl.demo.model import bash
from tests.support.machine import change
from tests.support.showcase import showcase


@pytest.fixture
def gate(machine):
    machine.scenes["exec"] = [bash(f"until [ -e {machine.shared}/gate ]; do sleep 0.05; done"), *change()]
    return machine.shared / "gate"


@pytest.mark.soak
def test_run_and_watch_redraw_in_place(machine, terminal, gate):
    terminal.type("sequantctl run 1", "Enter")
    screen = terminal.shows("running until")
    assert (screen.count("in progress"), screen.count("spec ✓ exec ●"), screen.count("spec finished")) == (1, 1, 1)
    terminal.type("C-c")
    assert "in progress" not in terminal.shows("Detached")

    terminal.type("sequantctl status --watch", "Enter")
    terminal.shows("1 working.")
    terminal.type("Enter", "Enter")
    machine.ctl("service", "stop")
    assert "in progress" not in terminal.shows("The daemon has stopped")
    gate.touch()
    machine.ctl("service", "start")
    screen = terminal.shows("1 to review.")
    assert "has stopped" not in screen
    assert (screen.count("ready for merge"), screen.count("Today"), "in progress" in screen) == (1, 1, False)


@pytest.mark.soak
def test_status_keeps_what_needs_the_user_on_the_screen(machine, terminal):
    with showcase(machine.paths):
        terminal.type("sequantctl", "Enter")
        screen = terminal.shows("Today")
    assert all(name in screen for name in ("#113", "#114", "#119", "more: sequantctl status --all"))
    assert len(screen.splitlines()) == 24


def test_in_a_pipe_watch_prints_a_line_for_each_change(machine, gate):
    machine.ctl("enqueue", 1)
    lines = machine.spawn("sequantctl", "status", "--watch", stdout=subprocess.PIPE).stdout
    next(line for line in lines if line.startswith("Today"))
    gate.touch()

    changes = []
    while "ready for merge" not in "".join(changes):
        changes.append(next(lines))
    assert all(line.startswith("#1  ") and "\x1b" not in line for line in changes)


def test_bash_completes_commands_and_issues(machine, terminal):
    machine.github.add_issue(4711, "$(touch pwned)")
    machine.ctl("service", "start")
    machine.ctl("pause")
    machine.ctl("enqueue", 4711)
    terminal.type("sequantctl --install-completion; . ~/.bashrc; echo $((6 * 7))", "Enter")
    terminal.shows("42")

    terminal.type("sequantctl lo", "Tab")
    terminal.shows("sequantctl logs")
    terminal.type("47", "Tab")
    terminal.shows("sequantctl logs 4711")

    asked = machine.env | {"_SEQUANTCTL_COMPLETE": "complete_zsh", "_TYPER_COMPLETE_ARGS": "sequantctl cancel "}
    assert '"4711":"waiting' in (offered := machine.ctl(env=asked).stdout)
    assert "$" not in offered
    assert "acme/widgets#4711" in machine.ctl(env=asked, cwd=machine.root).stdout
    machine.ctl("service", "stop")
    assert machine.ctl(env=asked).stdout.strip() == "_files"

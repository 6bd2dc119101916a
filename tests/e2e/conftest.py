import os
import shutil
import subprocess
from contextlib import closing

import pytest

from sequantctl.demo.model import ScriptedModel, serving
from tests.support.machine import BIN, Machine, Scenes, eventually
from tests.support.tools import require, require_sandbox


@pytest.fixture
def machine(project, github):
    require_sandbox()
    model = ScriptedModel(Scenes())
    with serving(model), closing(Machine(project, github, model)) as machine:
        yield machine


@pytest.fixture(params=["sandbox", "no sandbox"])
def with_and_without_sandbox(request, machine):
    """For what the daemon must do itself when there is no sandbox, such as ending every process of a step."""
    if request.param == "no sandbox":
        machine.without_sandbox()


@pytest.fixture(params=["root", "an ordinary user"])
def as_each_user(request, machine):
    """To be called once the machine's files are in place."""
    if request.param == "root" and os.geteuid():
        pytest.skip("the tests do not run as root")
    return machine.become_ordinary if request.param != "root" and not os.geteuid() else lambda: None


@pytest.fixture
def terminal(machine):
    """A shell in tmux, in the checkout."""

    def tmux(*args):
        command = [require(shutil.which("tmux"), "tmux is not installed"), "-u", "-S", "tmux.sock", "-f", "/dev/null"]
        env = machine.env | {"PATH": f"{BIN}:{machine.env['PATH']}", "PS1": "$ "}
        return subprocess.run([*command, *args], cwd=machine.root, env=env, capture_output=True, text=True).stdout

    class Terminal:
        def type(self, *keys):
            tmux("send-keys", *keys)

        def shows(self, text):
            return eventually(lambda: text in (screen := tmux("capture-pane", "-p", "-S", "-")) and screen)

        def confirm(self, question):
            """Press Enter until the question is gone. A program may drop a key that comes just after it has asked."""

            def is_gone_after_enter():
                self.type("Enter")
                return question not in tmux("capture-pane", "-p")

            self.shows(question)
            eventually(is_gone_after_enter)

    tmux("new-session", "-d", "-x", "80", "-y", "24", "-c", machine.project.checkout, "bash --norc")
    yield Terminal()
    tmux("kill-server")

import os
from contextlib import closing

import pytest

from sequantctl.demo.model import ScriptedModel, serving
from tests.support.machine import Machine, Scenes
from tests.support.tools import require_sandbox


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

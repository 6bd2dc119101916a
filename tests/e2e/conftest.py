import os
from contextlib import closing

import pytest

from sequantctl.demo.model import ScriptedModel, serving
from tests.support.machine import Machine, Scenes


@pytest.fixture
def machine(project, github):
    model = ScriptedModel(Scenes())
    with serving(model), closing(Machine(project, github, model)) as machine:
        yield machine


@pytest.fixture(params=["root", "an ordinary user"])
def as_each_user(request, machine):
    """To be called once the machine's files are in place."""
    if request.param == "root" and os.geteuid():
        pytest.skip("the tests do not run as root")
    return machine.become_ordinary if request.param != "root" and not os.geteuid() else lambda: None

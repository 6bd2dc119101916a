from contextlib import closing

import pytest

from sequantctl.demo.model import ScriptedModel, serving
from tests.support.machine import Machine, Scenes


@pytest.fixture
def machine(project, github):
    model = ScriptedModel(Scenes())
    with serving(model), closing(Machine(project, github, model)) as machine:
        yield machine

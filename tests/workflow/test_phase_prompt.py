import pytest

from sequantd.agents.prompt import PromptInputs, phase_prompt
from sequantd.model import events as ev
from sequantd.workflow.steps import RunPhase
from tests.support.streams import after, implemented

TEXT = "Why tabs?"


def times_shown(*events, findings=()):
    state = after(*implemented(), *events)
    step = RunPhase("loop", 1, findings=findings)
    return phase_prompt(state, step, PromptInputs({}, "", [])).count(TEXT)


@pytest.mark.parametrize("kind", ["query", "directive", "change"])
@pytest.mark.parametrize("read", [[], [ev.PromptDelivered("1", "exec")]], ids=["unread", "read"])
def test_a_new_session_is_shown_an_open_message(kind, read):
    assert times_shown(ev.PromptSent("1", kind, TEXT), *read) == 1


def test_a_message_that_is_a_finding_is_not_shown_twice():
    message = ev.PromptSent("1", "change", TEXT)
    assert times_shown(message, findings=(message.as_finding(),)) == 1

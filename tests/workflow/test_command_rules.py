"""Which command is legal in which status."""

from datetime import timedelta
from typing import get_args

import pytest

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.results import Tip
from sequantd.model.statuses import LIVE, SUCCESSFUL, Outcome
from sequantd.workflow.command_rules import Command, Refusal, Skip, check
from tests.support.streams import NOW, after, enqueued

WORKING = (enqueued(), ev.RunStarted(), ev.WorktreeReady("/w", "main", Tip("head", "base", 1), False, False))


def ended(status, error=None):
    return ev.RunCompleted(0, status in SUCCESSFUL, status, error)


def closed(*, merged):
    return ev.PrClosed(5, "url", merged, "head", "main", NOW)


STATES = {
    "not_started": after(enqueued()),
    "in_progress": after(*WORKING),
    "waiting": after(*WORKING, ev.WaitStarted("forge", None, "")),
    "taken while live": after(*WORKING, ev.IssueTaken(1)),
    "taken after failing": after(*WORKING, ended("failed"), ev.IssueTaken(1)),
    "ready_for_merge": after(*WORKING, ended("ready_for_merge")),
    "awaiting_verification": after(*WORKING, ended("awaiting_verification")),
    "waiting_for_human_merge": after(*WORKING, ended("waiting_for_human_merge")),
    "planned": after(*WORKING, ended("planned")),
    "merged": after(*WORKING, ended("ready_for_merge"), closed(merged=True)),
    "abandoned": after(*WORKING, ended("ready_for_merge"), closed(merged=False)),
    "blocked on approval": after(*WORKING, ended("blocked", Failure("approval", ""))),
    "blocked on a question": after(*WORKING, ended("blocked", Failure("question", ""))),
    "blocked on a limit": after(*WORKING, ended("blocked", Failure("rate_limit", "", resume_at=NOW + timedelta(1)))),
    "failed": after(*WORKING, ended("failed", Failure("unknown", ""))),
    "cancelled": after(*WORKING, ended("cancelled")),
    "cancelled in the queue": after(enqueued(), ended("cancelled")),
    "imported as merged": after(enqueued("import"), ev.WorkImported({}), ended("merged")),
    "imported as failed": after(enqueued("import"), ev.WorkImported({}), ended("failed")),
}

COMMANDS = ("enqueue", "enqueue --force", "retry", "ready", "resume", "approve", "take", "release")
COMMANDS += ("prompt", "prompt --type query", "cancel", "clean", "import", "reaction", "adopt", "reject")

# ok: legal. skip: the issue is left alone. no: the request is refused.
TABLE = """
                         enq   force retry ready resum appro take  relea promp query cance clean impor react adopt rejec
not_started              skip  ok    skip  no    skip  no    ok    skip  ok    ok    ok    no    skip  ok    skip  no
in_progress              skip  ok    skip  no    skip  no    ok    skip  ok    ok    ok    no    skip  ok    skip  no
waiting                  skip  ok    skip  no    skip  no    ok    skip  ok    ok    ok    no    skip  ok    skip  no
taken while live         skip  skip  skip  no    skip  no    ok    ok    ok    ok    ok    no    skip  ok    skip  no
taken after failing      skip  skip  skip  no    skip  no    ok    ok    ok    no    ok    no    skip  ok    skip  no
ready_for_merge          skip  ok    ok    ok    skip  no    ok    skip  ok    no    skip  ok    skip  ok    ok    no
awaiting_verification    skip  ok    ok    ok    skip  no    ok    skip  ok    no    skip  ok    skip  ok    ok    no
waiting_for_human_merge  skip  ok    ok    ok    skip  no    ok    skip  ok    no    skip  ok    skip  ok    ok    no
planned                  skip  ok    ok    ok    skip  no    ok    skip  ok    no    skip  ok    skip  ok    ok    no
merged                   skip  ok    skip  no    skip  no    no    skip  no    no    skip  ok    skip  no    ok    no
abandoned                ok    ok    ok    ok    skip  no    ok    skip  no    no    skip  ok    skip  ok    ok    no
blocked on approval      ok    ok    ok    ok    skip  ok    ok    skip  ok    no    skip  ok    skip  ok    ok    ok
blocked on a question    ok    ok    ok    ok    skip  no    ok    skip  ok    no    skip  ok    skip  ok    ok    no
blocked on a limit       ok    ok    ok    ok    ok    no    ok    skip  ok    no    skip  ok    skip  ok    ok    no
failed                   ok    ok    ok    ok    skip  no    ok    skip  ok    no    skip  ok    skip  ok    ok    no
cancelled                ok    ok    ok    ok    skip  no    ok    skip  ok    no    skip  ok    skip  ok    ok    no
cancelled in the queue   ok    ok    ok    no    skip  no    ok    skip  ok    no    skip  ok    skip  ok    ok    no
imported as merged       skip  ok    ok    ok    skip  no    no    skip  no    no    skip  ok    ok    ok    ok    no
imported as failed       ok    ok    ok    ok    skip  no    ok    skip  ok    no    skip  ok    ok    ok    ok    no
"""
ROWS = {line[:25].strip(): line[25:].split() for line in TABLE.splitlines()[2:]}
KINDS = {type(None): "ok", Skip: "skip", Refusal: "no"}


def test_the_table_has_every_command_and_status():
    statuses = {*LIVE, *SUCCESSFUL, *get_args(get_args(Outcome)[1])}
    assert {state.status for state in STATES.values()} == statuses
    assert set(COMMANDS) == set(get_args(Command))
    assert ROWS.keys() == STATES.keys()


@pytest.mark.parametrize("name", ROWS)
def test_what_each_command_does(name):
    answers = {command: KINDS[type(check(command, STATES[name]))] for command in COMMANDS}
    assert answers == dict(zip(COMMANDS, ROWS[name], strict=True))


@pytest.mark.parametrize(
    ("command", "name", "also", "text"),
    [
        ("enqueue", "not_started", (), "#1 is already queued, so nothing was done; --force plans it again"),
        (
            "enqueue",
            "ready_for_merge",
            (),
            "#1 is already ready for merge, so nothing was done; --force plans it again",
        ),
        ("retry", "taken while live", (), "#1 is taken, so nothing was done; `sequantctl release 1` gives it back"),
        ("resume", "failed", (), "#1 needs `sequantctl retry 1`, not `resume`"),
        ("resume", "cancelled", (), ""),
        ("ready", "in_progress", ["phases_given"], "#1 has not stopped"),
        ("ready", "merged", ["phases_given"], "ready has no --phases"),
        ("take", "merged", ["wants_missing_session"], "no agent has worked on #1 yet"),
        ("take", "failed", ["wants_unsupported_session"], "claude-code has no session to open"),
        ("clean", "taken while live", (), "#1 is taken"),
    ],
)
def test_the_first_rule_that_applies_gives_the_text(command, name, also, text):
    answer = check(command, STATES[name], also)
    assert (answer.note if isinstance(answer, Skip) else answer.message) == text


def test_a_refusal_has_its_remedy_and_code():
    assert check("take", STATES["merged"]) == Refusal("#1 is merged", "What is left of its work is in /w.", "invalid")
    assert check("prompt", STATES["abandoned"]).code == "failed"

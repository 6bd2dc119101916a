"""When a run looks for other people's pull requests, and what it does about one."""

import pytest
from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.duplicates import Duplicate, DuplicatePolicy
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Relations
from sequantd.workflow import steps
from sequantd.workflow.decide import next_step
from sequantd.workflow.duplicates import policy_for
from sequantd.workflow.reactions import enabled_reactions
from tests.support import streams as s

THEIRS = Duplicate(9, "https://example.com/9", "ada")
ANOTHER = Duplicate(10, "https://example.com/10", "bob", merged=True)
BLOCK = DuplicatePolicy("block")
NOTE = DuplicatePolicy("note")
NONE_FOUND = ev.DuplicatesSearched()
UP_TO_DATE = ev.BranchUpdated(s.HEAD, "none")


def under(policy, events):
    return [replace(events[0], on_duplicate=policy), *events[1:]]


def begun(policy, **options):
    return under(policy, s.opening(**options)[:2])


def blocked(policy, *found):
    return s.after(*begun(policy), ev.DuplicatesSearched(found), *s.ended("blocked", "duplicate"))


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (begun(BLOCK), steps.SearchDuplicates()),
        (begun(NOTE, phases=("exec",)), steps.SearchDuplicates()),
        (under(BLOCK, s.opening()[:3]) + [NONE_FOUND], steps.PrepareWorktree()),
        (s.opening()[:3], steps.PrepareWorktree()),
        ([*under(BLOCK, s.passed()), NONE_FOUND, UP_TO_DATE], steps.SearchDuplicates("head")),
        ([*under(NOTE, s.passed()), ev.DuplicatesSearched((THEIRS,), "head"), UP_TO_DATE], steps.Push()),
        ([*under(BLOCK, s.passed()), ev.DuplicatesSearched((), "head"), UP_TO_DATE], steps.Push()),
        ([*s.passed(), UP_TO_DATE], steps.Push()),
        ([*under(BLOCK, s.passed(pr=False)), NONE_FOUND, UP_TO_DATE], steps.Finish("ready_for_merge")),
        (
            [*s.passed(), *s.published(), *s.ended(), *under(BLOCK, s.opening("reaction", s.HEAD)), UP_TO_DATE],
            steps.Push(),
        ),
    ],
)
def test_a_run_looks_at_its_start_and_before_its_first_push(events, expected):
    assert next_step(s.after(*events)) == expected


@pytest.mark.parametrize(
    ("policy", "search", "category"),
    [
        (BLOCK, ev.DuplicatesSearched((THEIRS,)), "duplicate"),
        (BLOCK, ev.DuplicatesSearched((ANOTHER,), "head"), "duplicate"),
        (BLOCK, ev.DuplicatesSearched(error="Forbidden"), "environment"),
        (DuplicatePolicy("block", (9,)), ev.DuplicatesSearched((THEIRS,)), None),
        (DuplicatePolicy("block", (9,)), ev.DuplicatesSearched((THEIRS, ANOTHER)), "duplicate"),
        (NOTE, ev.DuplicatesSearched((THEIRS,)), None),
        (NOTE, ev.DuplicatesSearched(error="Forbidden"), None),
    ],
)
def test_what_stops_a_run(policy, search, category):
    step = next_step(s.after(*begun(policy), search))
    if category:
        assert (step.status, step.error.category) == ("blocked", category)
    else:
        assert isinstance(step, steps.RecordDecision)


def test_the_message_names_each_pull_request_that_is_in_the_way():
    state = s.after(*begun(DuplicatePolicy("block", (9,))), ev.DuplicatesSearched((THEIRS, ANOTHER)))
    assert next_step(state).error.message.splitlines()[1:] == ["- PR #10 by bob (merged): https://example.com/10"]


OLD_INTAKE_RUN = s.after(replace(s.enqueued(), relations=Relations(label="sequant")), *s.ended("failed", "checks"))


@pytest.mark.parametrize(
    ("previous", "cause", "by_intake", "expected"),
    [
        (None, "enqueue", True, BLOCK),
        (None, "enqueue", False, NOTE),
        (blocked(BLOCK, THEIRS), "retry", False, DuplicatePolicy("block", (9,))),
        (blocked(DuplicatePolicy("block", (9,)), THEIRS, ANOTHER), "retry", False, DuplicatePolicy("block", (9, 10))),
        (blocked(DuplicatePolicy("block", (9,)), ANOTHER), "prompt", False, DuplicatePolicy("block", (9,))),
        (blocked(BLOCK, THEIRS), "enqueue", False, NOTE),
        (s.after(*begun(BLOCK), ev.DuplicatesSearched((THEIRS,)), *s.ended("cancelled")), "retry", False, BLOCK),
        (s.after(*begun(NOTE), *s.ended("failed", "checks")), "retry", False, NOTE),
        (OLD_INTAKE_RUN, "retry", False, BLOCK),
        (s.after(s.enqueued(), *s.ended("failed", "checks")), "retry", False, NOTE),
    ],
)
def test_the_policy_of_a_new_run(previous, cause, by_intake, expected):
    assert policy_for(s.REF, s.TARGET, previous, cause, by_intake=by_intake) == expected


@pytest.mark.parametrize(
    ("ref", "target"),
    [
        (IssueRef.of_task("/widgets/task.md"), s.TARGET),
        (s.REF, replace(s.TARGET, adopted=object())),
        (s.REF.for_triage(), s.TARGET),
        (s.REF.for_backtest("1"), s.TARGET),
    ],
)
def test_what_is_exempt(ref, target):
    assert policy_for(ref, target, None, "enqueue", by_intake=True) == DuplicatePolicy()


def test_a_comment_on_a_duplicate_opens_no_run():
    events = [*begun(BLOCK, reactions={"answers": 3}), *s.ended("blocked", "duplicate")]
    assert enabled_reactions(s.after(*events)) == ()

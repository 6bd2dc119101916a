"""What a new run is given of the last one's flags and relations, and whether it may still be opened."""

import pytest
from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.issue import AdoptedPull
from sequantd.model.options import Flags, Options
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Dependency, Relations, StackParent
from sequantd.model.results import PullRequest, Tip
from sequantd.workflow import run_policy
from tests.support.streams import NOW, TARGET, after, enqueued

ENDED = ev.RunCompleted(0, False, "failed")
MERGE = ev.PrClosed(5, "url", True, "head", "main", NOW)
OTHER = IssueRef("acme/widgets#2")
PARENT = StackParent(OTHER, "feature/2")
WAITS = tuple(Dependency(OTHER, until) for until in ("merged", "ready", "passed", "stopped"))
IN_A_CHAIN = replace(enqueued(), relations=Relations(WAITS, "group", 2, PARENT))


@pytest.mark.parametrize(
    ("cause", "given", "expected"),
    [
        ("retry", Flags(), Flags(draft=True, policy="a-plus", budget=9)),
        ("retry", Flags(draft=False, timeout=5), Flags(draft=False, timeout=5, policy="a-plus", budget=9)),
        ("ready", Flags(budget=3), Flags(draft=True, budget=3)),
    ],
)
def test_the_flags_that_are_kept(cause, given, expected):
    state = after(replace(enqueued(), flags=Flags(draft=True, policy="a-plus", budget=9)), ENDED)
    assert run_policy.flags_kept(state, cause, given) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [(Flags(), Relations(WAITS[1:], "group", 2, PARENT)), (Flags(base="next"), Relations(WAITS[2:], "group", 2))],
)
def test_a_retry_keeps_its_place_and_without_a_new_base_its_parent(given, expected):
    assert run_policy.relations_kept(after(IN_A_CHAIN, ENDED), given) == expected


@pytest.mark.parametrize(
    ("head", "given", "parent"), [("head", Flags(), PARENT), ("head", Flags(base="next"), None), ("", Flags(), None)]
)
def test_enqueue_keeps_only_the_parent_of_existing_commits(head, given, parent):
    state = after(IN_A_CHAIN, ev.WorktreeReady("/w", "main", Tip(head, "base", 1), False, False), ENDED)
    assert run_policy.relations_after_enqueue(state, given) == Relations(parent=parent)


@pytest.mark.parametrize(
    ("start", "refused"), [(None, False), ("fresh", False), ("checks", False), ("qa", False), ("verify", True)]
)
def test_a_retry_starts_only_at_a_step_that_the_run_has(start, refused):
    assert bool(run_policy.check_start(after(enqueued(), ENDED), Options(), start)) == refused


@pytest.mark.parametrize(
    ("events", "cause", "closed_before", "may"),
    [
        ([], "enqueue", None, True),
        ([enqueued()], "enqueue", None, False),
        ([enqueued(), ENDED], "retry", None, True),
        ([enqueued(), ENDED, ev.IssueTaken(1)], "retry", None, False),
        ([enqueued(), ENDED, ev.IssueTaken(1)], "release", None, True),
        ([enqueued(), ENDED], "release", None, False),
        ([enqueued(), ENDED, MERGE], "enqueue", None, False),
        ([enqueued(), ENDED, MERGE], "enqueue", MERGE, True),
    ],
)
def test_no_run_is_opened_if_the_issue_has_changed_meanwhile(events, cause, closed_before, may):
    assert run_policy.may_still_open(after(*events), cause, closed_before) == may


@pytest.mark.parametrize(
    ("earlier", "phases", "expected"),
    [
        (None, (), Flags(draft=True)),
        (None, ("spec",), Flags(draft=True, phases=("spec",))),
        (Flags(approve=("plan",), phases=("spec",)), (), Flags(approve=("plan",))),
    ],
)
def test_the_flags_of_a_run_command(earlier, phases, expected):
    state = earlier and after(replace(enqueued(), flags=earlier), ENDED)
    assert run_policy.flags_for_run_command(state, Flags(draft=True), phases) == expected


@pytest.mark.parametrize(
    ("is_adopted", "cause", "base", "refused"),
    [
        (True, "retry", "next", True),
        (True, "retry", None, False),
        (True, "reaction", "next", False),
        (False, "retry", "next", False),
    ],
)
def test_only_a_reaction_gives_an_adopted_pull_request_another_base(is_adopted, cause, base, refused):
    adopted = AdoptedPull(PullRequest(5, "url"), "theirs") if is_adopted else None
    state = after(replace(enqueued(), target=replace(TARGET, adopted=adopted)), ENDED)
    assert bool(run_policy.check_new_base(state, cause, Flags(base=base))) == refused

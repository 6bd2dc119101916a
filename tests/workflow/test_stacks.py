"""The rules for stacks and for closed pull requests, a row for each case."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.options import Flags
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Dependency, Relations, StackParent
from sequantd.workflow import stacks
from sequantd.workflow.pull_status import StackFacts, parent_to_check, status_event
from sequantd.workflow.watch import watch_of
from tests.support.streams import NOW, after, ended, enqueued, passed, published

A, B = IssueRef("acme/widgets#10"), IssueRef("acme/widgets#11")
ON_A, ON_B = StackParent(A, "a", stacked=True), StackParent(B, "b", stacked=True)


def at(second):
    return NOW + timedelta(seconds=second)


def merged(into="main", second=10, number=7):
    return ev.PrClosed(number, "url", True, "head", into, at(second))


def closed(base="main", second=10, number=7):
    return ev.PrClosed(number, "url", False, "head", base, at(second))


def issue(*news, parent=None, base=None, end=True):
    """The state of an issue with pull request 7, after some news."""
    opened, *rest = passed()
    opened = replace(opened, relations=Relations(parent=parent), flags=Flags(base=base))
    return after(opened, *rest, *published(), *(ended() if end else []), *news)


@pytest.mark.parametrize(
    ("states", "base", "landed"),
    [
        ({}, None, False),
        ({B: issue()}, None, False),
        ({B: issue(closed())}, None, False),
        ({B: issue(merged())}, None, True),
        ({B: issue(merged())}, "main", True),
        ({B: issue(merged())}, "release", False),
        ({B: issue(merged("release"), base="release")}, None, False),
        ({B: issue(merged("release"), base="release")}, "release", True),
        ({B: issue(merged("a"), parent=ON_A), A: issue()}, None, False),
        ({B: issue(merged("a"), parent=ON_A), A: issue(merged(second=20))}, None, True),
        ({B: issue(merged("a"), parent=ON_A), A: issue(merged(second=10))}, None, True),
        ({B: issue(merged("a"), parent=ON_A), A: issue(merged(second=5))}, None, False),
        ({B: issue(merged("main"), parent=ON_A), A: issue()}, None, True),
    ],
)
def test_has_landed(states, base, landed):
    assert stacks.has_landed(states.get, B, base) is landed


@pytest.mark.parametrize(
    ("closing", "parent", "branch_exists", "orphaned"),
    [
        (closed("a"), None, False, False),
        (closed("a"), issue(), False, False),
        (closed("a"), issue(closed(second=5)), False, False),
        (closed("a"), issue(merged(second=5)), False, True),
        (closed("a"), issue(merged(second=10)), False, True),
        (closed("a"), issue(merged(second=20)), False, False),
        (closed("a"), issue(merged(second=5)), True, False),
        (merged("a"), issue(merged(second=5)), True, True),
        (merged("a"), issue(merged(second=10)), False, False),
        (merged("a"), issue(merged(second=20)), False, False),
    ],
)
def test_is_orphaned(closing, parent, branch_exists, orphaned):
    assert stacks.is_orphaned(closing, parent, parent_branch_exists=branch_exists) is orphaned


WAITS_FOR_B = after(replace(enqueued(), relations=Relations((Dependency(B, "merged"),))))
NOT_BEGUN = after(replace(enqueued(), relations=Relations(parent=ON_B)))
WITHDRAWN = ev.IssueWithdrawn("it holds the commits of #11, which was abandoned")
B_INTO_A = issue(merged("a"), parent=ON_A)


@pytest.mark.parametrize(
    ("state", "others", "events"),
    [
        (WAITS_FOR_B, {B: issue()}, []),
        (WAITS_FOR_B, {B: issue(merged())}, [ev.DependencyClosed(B, completed=True)]),
        (WAITS_FOR_B, {B: B_INTO_A, A: issue()}, []),
        (issue(parent=ON_B), {B: issue()}, []),
        (issue(parent=ON_B), {B: issue(merged())}, [ev.ParentMerged(B, None)]),
        (issue(parent=ON_B), {B: B_INTO_A, A: issue()}, [ev.ParentMerged(B, ON_A)]),
        (
            issue(parent=ON_B),
            {B: B_INTO_A, A: issue(merged(second=20))},
            [ev.ParentMerged(B, ON_A), ev.ParentMerged(A, None)],
        ),
        (issue(parent=ON_B, end=False), {B: issue(merged())}, []),
        (issue(closed("b"), parent=ON_B), {B: issue(merged())}, []),
        (issue(parent=ON_B), {B: issue(closed())}, [WITHDRAWN]),
        (issue(WITHDRAWN, parent=ON_B), {B: issue(closed())}, []),
        (NOT_BEGUN, {B: issue(closed())}, []),
        (NOT_BEGUN, {B: issue(merged())}, [ev.ParentMerged(B, None)]),
    ],
)
def test_follow_merges(state, others, events):
    assert stacks.follow_merges(others.get, watch_of(state)) == events


@pytest.mark.parametrize(
    ("state", "other", "events"),
    [
        (WAITS_FOR_B, issue(merged()), [ev.DependencyClosed(B, completed=True)]),
        (issue(parent=ON_B), issue(merged()), []),
        (issue(parent=ON_B), issue(closed()), []),
    ],
)
def test_follow_merges_leaves_the_parent_alone_until_the_pull_request_is_followed(state, other, events):
    assert stacks.follow_merges({B: other}.get, watch_of(state), pull_followed=False) == events


NO_PULL = after(*passed(), *ended())
PARENT_GONE = StackFacts(restacks=True, parent=issue(merged(second=5)), parent_branch_exists=False)


@pytest.mark.parametrize(
    ("state", "shown", "updated", "stack", "event"),
    [
        (issue(), None, 10, None, None),
        (issue(), closed(), 10, None, closed()),
        (issue(), merged(), 10, None, merged()),
        (issue(), closed(number=8), 10, None, None),
        (issue(closed()), closed(), 10, None, None),
        (issue(closed()), merged(second=20), 20, None, merged(second=20)),
        (issue(closed()), None, 20, None, ev.PrReopened()),
        (issue(closed()), None, 5, None, None),
        (NO_PULL, merged(number=8), 10, None, merged(number=8)),
        (NO_PULL, merged(number=8, second=-10), -10, None, None),
        (issue(ev.PrOrphaned(), parent=ON_A), closed("a"), 10, None, None),
        (issue(parent=ON_A), closed("a"), 10, PARENT_GONE, ev.PrOrphaned()),
        (issue(parent=ON_A), closed("a"), 10, replace(PARENT_GONE, restacks=False), closed("a")),
        (issue(parent=ON_A), closed("a"), 10, replace(PARENT_GONE, parent=issue()), closed("a")),
    ],
)
def test_status_event(state, shown, updated, stack, event):
    assert status_event(watch_of(state), shown, at(updated), stack) == event


@pytest.mark.parametrize(
    ("state", "shown", "parent"),
    [
        (issue(parent=ON_A), closed("a"), ON_A),
        (issue(parent=ON_A), closed("main"), None),
        (issue(parent=ON_A), None, None),
        (issue(closed("a"), parent=ON_A), closed("a"), None),
        (issue(parent=replace(ON_A, stacked=False)), closed("a"), None),
    ],
)
def test_parent_to_check(state, shown, parent):
    assert parent_to_check(watch_of(state), shown) == parent

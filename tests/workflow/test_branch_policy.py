"""Each rule for the branch, as a table of states and facts."""

import pytest
from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.relations import StackParent
from sequantd.model.results import Tip
from sequantd.workflow import branch_policy as policy
from sequantd.workflow.state import BY_HAND
from sequantd.workflow.state.implementation import PendingChange
from tests.support.streams import after, enqueued

TIP = Tip(head="head", base="old base", files=1)
PREPARED = after(enqueued(), ev.WorktreeReady("/worktree", "main", TIP, needs_setup=False, shared=False))

PUSHED = {"publication.our_pushes": ("ours",), "publication.last_pushed": "ours"}
SHARED = {"publication.shared": True}
WRITING = {"implementation.pending": PendingChange("exec", since="head")}
IMPLEMENTED = {"implementation.implemented": True}
CHAINED = {"base.parent": StackParent(PREPARED.ref, "feature/1-a")}
STACKED = {"base.parent": StackParent(PREPARED.ref, "feature/1-a", stacked=True)}
NO_PR = {"run.options.pr": False}
NO_REBASE = {"run.options.rebase": False}
ON_RED_CI = {"run.reactions": ("ci",)}


def state(changes):
    """A prepared issue, with the fields at these dotted paths changed."""

    def changed(value, path, new):
        field, _, rest = path.partition(".")
        return replace(value, **{field: changed(getattr(value, field), rest, new) if rest else new})

    result = PREPARED
    for path, new in changes.items():
        result = changed(result, path, new)
    return result


@pytest.mark.parametrize(
    ("changes", "name"),
    [({}, "main"), ({"run.options.base": "release"}, "release"), ({"base.branch": None}, None)],
)
def test_the_base_is_the_chosen_one_or_else_the_last_one(changes, name):
    assert policy.base_branch_name(state(changes)) == name


@pytest.mark.parametrize(("changes", "waits"), [(STACKED, True), (CHAINED, False), (STACKED | NO_PR, False)])
def test_only_a_stacked_pull_request_waits_for_a_missing_parent(changes, waits):
    assert policy.waits_for_missing_parent(state(changes)) == waits


@pytest.mark.parametrize(
    ("changes", "base_branch", "shared", "drops"),
    [
        ({}, "main", False, True),
        ({}, "main", True, False),
        (NO_REBASE, "main", False, False),
        (NO_REBASE | {"base.left_parent": True}, "main", False, True),
        (NO_REBASE, "release", False, True),
        (NO_REBASE | WRITING, "release", False, False),
    ],
)
def test_an_old_base_is_dropped_only_by_a_rebase_to_come(changes, base_branch, shared, drops):
    assert policy.drops_old_base(state(changes), base_branch, shared=shared) == drops


@pytest.mark.parametrize(
    ("changes", "reads", "was_there"),
    [({}, True, False), (NO_PR, False, False), (NO_PR | PUSHED, True, True), (SHARED, True, True)],
)
def test_when_the_remote_branch_matters(changes, reads, was_there):
    assert policy.reads_remote_branch(state(changes)) == reads
    assert policy.was_on_remote(state(changes)) == was_there


@pytest.mark.parametrize(
    ("changes", "remote_tip", "by_others", "shared"),
    [
        ({}, None, False, False),
        (PUSHED, "ours", False, False),
        (PUSHED, "theirs", True, True),
        (PUSHED | SHARED, "ours", False, True),
    ],
)
def test_a_branch_stays_shared_once_someone_else_has_pushed(changes, remote_tip, by_others, shared):
    assert policy.pushed_by_others(state(changes), remote_tip) == by_others
    assert policy.is_shared(state(changes), remote_tip) == shared


@pytest.mark.parametrize(
    ("changes", "true_facts", "method"),
    [
        ({}, [], "merge"),
        ({}, ["head_has_remote_tip"], "nothing"),
        (PUSHED, ["remote_has_last_push", "head_has_last_push"], "merge"),
        (PUSHED, ["remote_has_last_push"], "merge"),
        (PUSHED, ["head_has_last_push"], "rebase"),
        (PUSHED, ["head_has_last_push", "head_has_remote_tip"], "rebase"),  # they dropped our last commit
        (PUSHED, ["head_has_remote_tip"], "nothing"),
        (PUSHED, [], "refuse"),
        (PUSHED | SHARED, [], "merge"),
    ],
)
def test_how_other_peoples_commits_are_taken_in(changes, true_facts, method):
    facts = {name: name in true_facts for name in ("remote_has_last_push", "head_has_last_push", "head_has_remote_tip")}
    assert policy.how_to_take_in(state(changes), **facts) == method


@pytest.mark.parametrize(
    ("changes", "remote_tip", "start"),
    [
        ({}, None, "base"),
        (PUSHED, "ours", "ours"),
        (PUSHED | {"workspace.starts_over": True}, "ours", "base"),
        (PUSHED | {"workspace.starts_over": True}, "theirs", "theirs"),
        (PUSHED | SHARED | {"workspace.starts_over": True}, "ours", "ours"),
    ],
)
def test_starting_over_never_drops_other_peoples_commits(changes, remote_tip, start):
    assert policy.start_commit(state(changes), "base", remote_tip) == start


@pytest.mark.parametrize(
    ("changes", "head", "refuses"),
    [
        ({}, "by hand", False),
        (ON_RED_CI, "by hand", True),
        (ON_RED_CI, "head", False),
        (ON_RED_CI, "remote", False),
        (ON_RED_CI | WRITING, "by hand", False),
        ({"run.reactions": ("answers",)}, "by hand", False),
    ],
)
def test_a_run_that_nobody_asked_for_refuses_local_commits(changes, head, refuses):
    assert policy.refuses_local_commits(state(changes), head, "remote") == refuses


@pytest.mark.parametrize(
    ("changes", "facts", "rebases"),
    [
        ({}, {}, False),
        ({}, {"head": "fork"}, True),
        ({}, {"head": "fork", "shared": True}, True),
        ({}, {"head": "fork", "base": "fork"}, False),
        (WRITING, {"head": "fork"}, False),
        ({"base.branch": "release"}, {}, True),
        ({"base.branch": "release"}, {"shared": True}, False),
        ({"base.branch": None}, {}, False),
        (CHAINED, {}, True),
        (CHAINED, {"shared": True}, False),
        (CHAINED | IMPLEMENTED, {}, False),
        ({"base.dependency_merged": True}, {}, True),
    ],
)
def test_when_the_branch_is_rebased_before_any_work(changes, facts, rebases):
    facts = {"head": "head", "fork": "fork", "base": "new base", "shared": False} | facts
    assert policy.rebases_before_work(state(changes), "main", **facts) == rebases


@pytest.mark.parametrize(
    ("in_conflict", "operation", "allowed"), [(True, "merge", True), (True, "rebase", False), (False, "merge", False)]
)
def test_only_mergers_merge_may_be_under_way(in_conflict, operation, allowed):
    conflict = ev.ConflictFound(TIP, "new base", ("app.txt",), False) if in_conflict else None
    assert policy.allows_operation(state({"workspace.conflict": conflict}), operation) == allowed


@pytest.mark.parametrize(
    ("changes", "head", "since"),
    [
        (WRITING, "newer", "head"),
        (WRITING, "head", None),
        ({"implementation.pending": PendingChange(BY_HAND, since="head")}, "newer", None),
        ({}, "newer", None),
    ],
)
def test_which_commits_are_an_agents(changes, head, since):
    assert policy.agents_commits_since(state(changes), head) == since


@pytest.mark.parametrize(
    ("base_moved", "shared", "has_merges", "method"),
    [
        (False, True, True, "none"),
        (True, False, False, "rebase"),
        (True, True, False, "merge"),
        (True, False, True, "merge"),
    ],
)
def test_rebase_or_merge(base_moved, shared, has_merges, method):
    assert policy.how_to_update(base_moved=base_moved, shared=shared, has_merges=has_merges) == method


@pytest.mark.parametrize(("changes", "gets_one"), [({}, True), ({"workspace.merger_used": True}, False)])
def test_merger_has_one_turn(changes, gets_one):
    assert policy.merger_gets_a_turn(state(changes)) == gets_one


@pytest.mark.parametrize(
    ("changes", "remote_tip", "fast_forward", "method"),
    [
        ({}, None, False, "push"),
        ({}, "head", True, "nothing"),
        (PUSHED, "theirs", True, "push"),
        (PUSHED, "ours", False, "force"),
        (PUSHED, "theirs", False, "refuse"),
        (PUSHED | SHARED, "ours", False, "refuse"),
    ],
)
def test_a_push_forces_only_over_our_own(changes, remote_tip, fast_forward, method):
    assert policy.how_to_push(state(changes), remote_tip, head_has_remote_tip=fast_forward) == method


@pytest.mark.parametrize(
    ("wanted", "others", "name"),
    [
        ("feature/1-a", {"main", "feature/2-b", "features", "feature/1-ab"}, "feature/1-a"),
        ("feature/1-a", {"feature/1-a"}, "feature/1-a"),  # work that is there is built on
        ("feature/1-a", {"feature"}, "feature-1-a"),
        ("feature/1-a", {"feature/1-a/old"}, "feature-1-a"),
        ("me/fix/1", {"me/fix", "me-fix-1", "me-fix-1-2/x"}, "me-fix-1-3"),
        ("fix-1", {"fix-1/try"}, "fix-1-2"),
    ],
)
def test_a_name_that_collides_is_replaced_by_one_like_it(wanted, others, name):
    assert policy.usable_name(wanted, others) == name


@pytest.mark.parametrize(
    ("pushed", "category", "collides", "breaks_rules", "expected"),
    [
        (False, "environment", False, False, False),
        (False, "checks", True, False, True),
        (False, "checks", False, True, True),
        (True, "environment", False, False, True),
        (True, "hook_failure", False, False, False),
    ],
)
def test_a_branch_keeps_its_name_unless_that_may_be_why_it_cannot_be_pushed(
    pushed, category, collides, breaks_rules, expected
):
    push = [ev.PushRequested("head")] if pushed else []
    state = after(enqueued(), *push, ev.RunCompleted(0, False, "blocked", Failure(category, "It stopped.")))
    assert policy.needs_new_name(state, collides=collides, breaks_rules=breaks_rules) == expected


def test_a_branch_is_never_renamed_to_a_name_that_is_in_use():
    assert policy.unused_name("work/1", {"work/1"}) == "work-1"
    assert policy.unused_name("work/1", {"work/2"}) == "work/1"

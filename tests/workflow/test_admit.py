"""The pure function of the enqueue pipeline, and the shape of a chain."""

import pytest
from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.options import Flags, Grouping, Options
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Dependency, StackParent
from sequantd.scheduler.admission_facts import Closed, DependencyFacts, Facts, NewRun, RunRequest, Skipped, StillLive
from sequantd.scheduler.admit import admit
from sequantd.scheduler.groups import ExistingLink, NewLink, chain, check_batches
from tests.support.streams import ISSUE, TARGET, after, enqueued

ENQUEUE = RunRequest("enqueue")
FAILED = after(enqueued(), ev.RunCompleted(0, False, "failed"))
AWAITS_PLAN_APPROVAL = after(enqueued(approve=("plan",)), ev.RunCompleted(0, False, "blocked", Failure("approval", "")))
MESSAGE = ev.PromptSent("id", "directive", "Use tabs.")


def ref(number):
    return IssueRef(f"acme/widgets#{number}")


def new_run(number, **changes):
    target = replace(TARGET, branch=f"new/{number}")
    run = NewRun(
        ref=ref(number), previous=None, issue=ISSUE, target=target, flags=Flags(), options=Options(), base=None
    )
    return replace(run, **changes)


def facts(*issues, depends=None, outside=None, queue=None, states=None):
    """A number stands for a new run. `depends` gives, by number, the status of each dependency."""

    def graph(numbers):
        return {ref(number): [ref(other) for other in others] for number, others in (numbers or {}).items()}

    issues = tuple(new_run(each) if isinstance(each, int) else each for each in issues)
    named = {
        ref(number): {ref(other): status for other, status in others.items()}
        for number, others in (depends or {}).items()
    }
    return Facts(issues, DependencyFacts(named, graph(outside)), states or {}, graph(queue), seq=7)


def grouped(batches=(), **flags):
    return RunRequest("enqueue", Grouping(**flags), [[ref(number) for number in batch] for batch in batches])


def waits(dependencies):
    return " ".join(f"{each.ref.number}:{each.until}" for each in dependencies)


@pytest.mark.parametrize(
    ("asked", "known", "expected"),
    [
        (ENQUEUE, facts(1, 2), [(1, ""), (2, "")]),
        (ENQUEUE, facts(1, depends={1: {7: "open", 8: "completed", 9: "dropped"}}), [(1, "7:merged 9:merged")]),
        (grouped(sequential=True), facts(1, 2, 3), [(1, ""), (2, "1:passed"), (3, "2:passed")]),
        (grouped(sequential=True), facts(1, 2, depends={1: {2: "open"}}), [(1, "2:passed 2:merged"), (2, "")]),
        (grouped(sequential=True), facts(Skipped(ref(1), ""), 2), [(2, "1:passed")]),
        (grouped([[1], [2], [3]]), facts(1, 2, 3), [(1, ""), (2, "1:stopped"), (3, "1:stopped 2:stopped")]),
        (grouped([[1, 2], [3]], sequential=True), facts(1, 2, 3), [(1, ""), (2, ""), (3, "1:passed 2:passed")]),
        (grouped(chain=True), facts(1, Closed(ref(2)), 3), [(1, ""), (3, "1:ready")]),
        (grouped(chain=True, sequential=True), facts(1, 2, depends={1: {2: "open"}}), [(2, ""), (1, "2:ready")]),
    ],
)
def test_the_order_of_the_runs_and_what_each_waits_for(asked, known, expected):
    runs = admit(asked, known).runs
    assert [(each.number, waits(run.relations.dependencies)) for each, run in runs.items()] == expected


FORK = new_run(1, target=replace(TARGET, push_remote="fork"))


@pytest.mark.parametrize(
    ("asked", "known", "ending"),
    [
        (ENQUEUE, facts(1, 2, depends={1: {2: "open"}, 2: {1: "open"}}), "cycle: #1 → #2 → #1"),
        (ENQUEUE, facts(1, depends={1: {2: "open"}}, queue={2: [1]}), "cycle: #1 → #2 → #1"),
        (ENQUEUE, facts(1, depends={1: {2: "open"}}, outside={2: [3], 3: [1]}), "cycle: #1 → #2 → #3 → #1"),
        (grouped([[1], [2]]), facts(1, 2, depends={1: {2: "open"}}), "cycle: #1 → #2 → #1"),
        (grouped(stacked=True), facts(FORK), "a pull request cannot target a branch in a fork"),
        (grouped(stacked=True), facts(FORK, depends={1: {1: "open"}}), "cycle: #1 → #1"),
        (grouped(stacked=True, strict_preflight=True), facts(FORK, Closed(ref(2))), "in a fork"),
        (grouped(chain=True, strict_preflight=True), facts(1, Closed(ref(2))), "#2 is closed, and is left out"),
    ],
)
def test_what_is_refused_and_which_refusal_comes_first(asked, known, ending):
    assert admit(asked, known).message.endswith(ending)


@pytest.mark.parametrize(
    ("asked", "previous", "before", "start", "following"),
    [
        (ENQUEUE, None, (), None, ()),
        (RunRequest("retry", start="checks"), FAILED, (), "checks", ()),
        (RunRequest("ready"), FAILED, (), "gate", ()),
        (RunRequest("approve"), AWAITS_PLAN_APPROVAL, (ev.Approved("plan", ""),), None, ()),
        (RunRequest("release", subject="Fix"), FAILED, (ev.IssueReleased("Fix"),), None, ()),
        (RunRequest("prompt", message=MESSAGE), FAILED, (), None, (MESSAGE,)),
        (RunRequest("prompt", message=MESSAGE), AWAITS_PLAN_APPROVAL, (), "spec", (MESSAGE,)),
    ],
)
def test_the_events_of_each_cause(asked, previous, before, start, following):
    events = admit(asked, facts(new_run(1, previous=previous))).events[ref(1)]
    assert (events.before, events.run.cause, events.run.start, events.after) == (before, asked.cause, start, following)


def test_a_released_issue_that_is_live_gets_no_new_run():
    events = admit(RunRequest("release"), facts(StillLive(ref(1)))).events[ref(1)]
    assert (events.before, events.run) == ((ev.IssueReleased(),), None)


def test_a_dropped_dependency_is_logged_with_the_run():
    events = admit(ENQUEUE, facts(1, depends={1: {9: "dropped"}})).events[ref(1)]
    assert events.after == (ev.DependencyClosed(ref(9), completed=False),)


@pytest.mark.parametrize(("enabled", "expected"), [({"ci": 1, "pushes": 1}, [("ci",)]), ({"pushes": 1}, [])])
def test_a_reaction_is_only_to_what_the_settings_still_allow(enabled, expected):
    run = new_run(1, previous=FAILED, options=Options(reactions=enabled))
    decision = admit(RunRequest("reaction", reactions=("ci", "reviews")), facts(run))
    assert [run.reactions for run in decision.runs.values()] == expected


def test_the_notes_follow_the_issues_and_the_run_is_as_they_say():
    run = new_run(
        1,
        previous=FAILED,
        issue=replace(ISSUE, criteria=()),
        target=FAILED.run.target,
        base="next",
        conventional_branch="new/1",
        has_branch_template=True,
        lacks_write_access=True,
        notes=("from the preflight",),
    )
    decision = admit(ENQUEUE, facts(Skipped(ref(2), "left alone"), run, Skipped(ref(3), ""), states={ref(1): FAILED}))
    assert decision.notes == (
        "left alone",
        "from the preflight",
        "#1 states no acceptance criteria; spec will propose some",
        'you have no write access to acme/widgets, so no comments are posted; see "github.comments"',
        "#1 keeps its branch, feature/1, whatever conventions.branch says",
    )
    opened = decision.runs[ref(1)]
    assert (opened.options.comments, opened.options.base, opened.target.branch) == (False, "next", "feature/1")
    assert decision.refs == (ref(2), ref(1), ref(3))
    assert opened.old_branch is None


def test_a_branch_that_gets_another_name_is_noted_and_logged():
    first = admit(ENQUEUE, facts(new_run(1, conventional_branch="feature/1")))
    later = admit(ENQUEUE, facts(new_run(1, previous=FAILED), states={ref(1): FAILED}))

    assert first.notes == ("the branch of #1 is new/1, since feature/1 collides with another branch",)
    assert later.notes == ("the branch of #1 is now new/1, since feature/1 cannot be used",)
    assert (first.runs[ref(1)].old_branch, later.runs[ref(1)].old_branch) == (None, "feature/1")


@pytest.mark.parametrize(
    ("intake", "group", "label"),
    [(None, "acme/widgets#1 at 7", None), (ev.IntakeAdded(TARGET.repo, "Go", "/", Flags()), "acme/widgets:go", "Go")],
)
def test_runs_under_one_limit_share_a_group(intake, group, label):
    runs = admit(RunRequest("enqueue", Grouping(concurrency=2), intake=intake), facts(1, 2)).runs.values()
    assert {(run.relations.group, run.relations.limit, run.relations.label) for run in runs} == {(group, 2, label)}


def test_a_stack_goes_on_from_the_branch_that_an_issue_already_has():
    runs = admit(grouped(stacked=True), facts(Skipped(ref(1), ""), 2, states={ref(1): after(enqueued())})).runs
    assert runs[ref(2)].relations.parent == StackParent(ref(1), "feature/1", stacked=True)
    assert runs[ref(2)].relations.stack == (ref(1), ref(2))


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([[1], [1, 2]], "#1 is in several batches"),
        ([[1]], "#2 is in no batch"),
        ([[1], [2, 3]], "#3 is not among the issues"),
    ],
)
def test_each_issue_is_in_one_batch(batches, message):
    assert check_batches([ref(1), ref(2)], grouped(batches).batches).message == message


def new(*depends_on):
    return NewLink("branch", True, tuple(Dependency(ref(number), "merged") for number in depends_on))


def existing(parent=None):
    return ExistingLink("branch", True, parent and ref(parent))


MERGED = None


@pytest.mark.parametrize(
    ("links", "expected", "warnings"),
    [
        ([new(), new(), new()], {1: (None, ""), 2: (1, "1:ready"), 3: (2, "2:ready")}, []),
        ([new(), MERGED, new()], {1: (None, ""), 3: (1, "1:ready")}, []),
        ([MERGED, new()], {2: (None, "")}, []),
        ([new(), new(), new(1)], {1: (None, ""), 2: (1, "1:ready"), 3: (2, "2:ready")}, []),
        ([new(8), new(9, 8)], {1: (None, "8:merged 9:merged"), 2: (1, "1:ready 9:merged 8:merged")}, []),
        ([existing(), new(9)], {2: (1, "1:ready 9:merged")}, ["old-base"]),
        ([existing(), existing(1), new(1)], {3: (2, "2:ready")}, []),
        ([new(), existing(), new(1)], {1: (None, ""), 3: (2, "2:ready 1:merged")}, ["not-chained"]),
    ],
)
def test_the_parent_of_each_link_and_what_it_waits_for(links, expected, warnings):
    order = [ref(number) for number in range(1, len(links) + 1)]
    result = chain(order, {each: link for each, link in zip(order, links, strict=True) if link}, stacked=False)
    found = {
        each.number: (parent and parent.ref.number, waits(result.dependencies[each]))
        for each, parent in result.parents.items()
    }
    assert found == expected
    assert [warning.partition(":")[0] for warning in result.warnings] == warnings


@pytest.mark.parametrize("stacked", [True, False])
@pytest.mark.parametrize("publishes", [True, False])
def test_a_pull_request_is_stacked_only_on_a_parent_that_has_one(stacked, publishes):
    result = chain([ref(1), ref(2)], {ref(1): NewLink("first", publishes), ref(2): new()}, stacked=stacked)
    assert result.parents[ref(2)] == StackParent(ref(1), "first", stacked=stacked and publishes)

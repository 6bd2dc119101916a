from datetime import timedelta

from sequantd.model import events as ev
from sequantd.model.results import TAKEN, Usage, Wait
from sequantd.scheduler.schedule import Conditions, Entry, Lease, schedule
from tests.support.streams import NOW, after, enqueued

SECOND = timedelta(seconds=1)


def test_free_slots_go_in_queue_order_to_those_that_are_due():
    entries = [
        Entry("last", 9, active=False, started=False),
        Entry("working", 1, active=True, started=True),
        Entry("waiting", 2, active=False, started=True, wait=Wait("forge", NOW + SECOND, "")),
        Entry("new", 4, active=False, started=False),
        Entry("woken", 3, active=False, started=True, wait=Wait("retry", NOW, "")),
    ]
    plan = schedule(entries, Conditions(NOW, NOW, concurrency=3))
    assert (plan.events, plan.wake_at) == ({"woken": ev.RunResumed(1), "new": ev.RunStarted(2)}, NOW + SECOND)
    assert schedule(entries, Conditions(NOW, NOW, concurrency=1)).events == {"woken": ev.WaitEnded()}


def test_a_repositorys_cap_holds_back_its_own_issues_and_no_others():
    entries = [
        Entry(f"a{n}", n, active=n == 1, started=n == 1, project="a", slots=2, slot=int(n == 1)) for n in (1, 2, 3)
    ]
    entries.append(Entry("b", 4, active=False, started=False, project="b"))

    assert schedule(entries, Conditions(NOW, NOW, concurrency=9)).events == {
        "a2": ev.RunStarted(2),
        "b": ev.RunStarted(3),
    }
    checking = Conditions(NOW, NOW, concurrency=9, leases=(Lease("a", 2),))
    assert schedule(entries, checking).events == {"b": ev.RunStarted(3)}


def test_an_issue_gets_its_last_number_if_that_is_free_and_a_taken_one_keeps_its_own():
    entries = [
        Entry("taken", 1, active=False, started=True, wait=TAKEN, slot=1),
        Entry("had 3", 2, active=False, started=True, slot=3),
        Entry("had 1", 3, active=False, started=True, slot=1),
    ]
    answers = schedule(entries, Conditions(NOW, NOW, concurrency=2)).events
    assert answers == {"had 3": ev.RunResumed(3), "had 1": ev.RunResumed(2)}


def test_each_attempt_is_charged_against_the_total_that_its_session_last_reported():
    state = after(enqueued())
    for attempt, cost in enumerate([1.0, 0.0, 1.25, 0.25, 0.5], start=1):
        state = after(ev.PhaseStarted("spec", 1, attempt, "s", resumed=attempt > 1), state=state)
        total = Usage(cost_usd=cost)
        state = after(
            ev.PhaseInterrupted("spec", 1, attempt, 0, total.since(state.attempts.unfinished.spent), total), state=state
        )
    assert state.attempts.cost_usd == 1.25 + 0.5

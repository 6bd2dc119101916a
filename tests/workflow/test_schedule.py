from datetime import timedelta

from msgspec.structs import replace

from sequantd.workflow.schedule import MAX_OUTAGES, Entry, after_outage, schedule
from tests.support.stories import NOW, after, enqueued

SECOND = timedelta(seconds=1)


def test_free_slots_go_in_queue_order_to_those_that_are_due():
    entries = [
        Entry("last", 9, active=False, started=False),
        Entry("working", 1, active=True, started=True),
        Entry("waiting", 2, active=False, started=True, not_before=NOW + SECOND),
        Entry("new", 4, active=False, started=False),
        Entry("woken", 3, active=False, started=True, not_before=NOW),
    ]
    plan = schedule(entries, 3, NOW)
    assert ([entry.ref for entry in plan.grant], plan.wake_at) == (["woken", "new"], NOW + SECOND)
    assert schedule(entries, 1, NOW).grant == ()


def test_outages_back_off_obey_github_and_have_a_bound():
    def outcome(outages, retry_after=0):
        return after_outage(replace(after(enqueued()).run, outages=outages), "push", "down", NOW, 5, retry_after)

    assert [(outcome(n).until - NOW) / SECOND for n in (0, 1, 2, 50)] == [5, 10, 20, 900]
    assert outcome(0, retry_after=3000).until == NOW + 3000 * SECOND
    assert "Gave up" in outcome(MAX_OUTAGES).error.message

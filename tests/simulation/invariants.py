"""What must be true of a log and the world that it describes, at any moment."""

import sqlite3
from collections import Counter
from contextlib import closing

from sequantd.agents.capabilities import PROVIDERS
from sequantd.forge.render.markup import kind_of
from sequantd.model import events as ev
from sequantd.model.statuses import LIVE, SUCCESSFUL
from sequantd.projections import TABLES
from sequantd.scheduler.daemon_state import DAEMON, DaemonState, apply_to_daemon_state
from tests.support.world import ref


def check_stream(events):
    """Runs open and close in turn, and no step that completed runs again."""
    is_open = started = False
    done, evidence, session, origin = set(), set(), None, None
    under_way = None
    for event in events:
        match event:
            case ev.RunEnqueued():
                assert not is_open
                is_open, started, done, evidence, session = True, False, set(), set(), None
            case ev.RunStarted():
                assert (is_open, started) == (True, False)
                started = True
            case ev.RunCompleted():
                assert is_open
                is_open = False
            case ev.PhaseStarted():
                key = (event.phase, event.iteration)
                home = (key, event.driver, event.directory)
                assert key not in done, f"{key} ran again"
                if session and origin == home:
                    assert (event.resumed, event.session) == (True, session), "an interrupted session was not resumed"
                session, origin = event.session, home
            case ev.IssueReleased():
                evidence, session = set(), None  # the checks run again
            case ev.PhaseInterrupted(cause="session_lost"):
                session = None
            case ev.PhaseCompleted():
                done.add((event.phase, event.iteration))
            case ev.ChecksStarted() | ev.TestsOnBaseStarted() | ev.ExperimentStarted():
                assert event not in evidence, f"{event} ran again"
                under_way = event
            case ev.EvidenceCommandsRun(before_work=True):
                key = ("before work", event.commit)
                assert key not in evidence, f"{key} ran again"
                evidence.add(key)
                if not event.setup_failure and all(run.result for run in event.runs):
                    evidence.add(under_way)  # without results, the commands run on the base after the work too
            case _ if isinstance(event, ev.EvidenceGathered):
                evidence.add(under_way)


def check_messages(events):
    """Each is read at most once, and no run passes with a directive unread."""
    unread = {}
    for event in events:
        match event:
            case ev.PromptSent():
                unread[event.id] = event.kind
            case ev.PhaseStarted() | ev.PromptDelivered():
                for id in event.message_ids if isinstance(event, ev.PhaseStarted) else [event.id]:
                    del unread[id]
            case ev.RunCompleted(status="ready_for_merge" | "waiting_for_human_merge" | "awaiting_verification"):
                assert set(unread.values()) <= {"query"}


def check_forge(forge):
    standing = (p for p in forge.pulls if p["state"] == "open" or (p.get("merged_at") and p["base"]["ref"] == "main"))
    assert set(Counter(pull["head"] for pull in standing).values()) <= {1}, "two pull requests"
    assert not [path for _, path in forge.writes() if "merge" in path], "it tried to merge"
    kinds = Counter((each["issue"], kind) for each in forge.comments if (kind := kind_of(each["body"])))
    assert set(kinds.values()) <= {1}, "a comment was posted twice"
    replies = Counter(kind_of(each["body"]) for pull in forge.pulls for each in pull.get("remarks", ()))
    assert {count for kind, count in replies.items() if kind} <= {1}, "a thread was replied to twice"


def check(sim):
    views = {view.issue: view for view in sim.log.views()}
    assert sim.acknowledged <= set(views), "an acknowledged enqueue was lost"
    check_forge(sim.forge)
    records = list(sim.log.records(DAEMON))
    for number, view in views.items():
        records += (own := list(sim.log.records(ref(number))))
        check_stream([record.event for record in own])
        check_messages([record.event for record in own])
        assert view.cost_usd <= sim.agent.billed[number], "a cost was counted twice"
        if number not in sim.agent.working and not view.unknown_cost_attempts and view.status != "in_progress":
            assert view.cost_usd == sim.agent.billed[number]
        assert sim.repo.written[number] <= sim.repo.kept(number), "work was lost"
        if view.status in ("ready_for_merge", "waiting_for_human_merge"):
            assert number not in sim.shell.ports.values(), "a service outlived its slot"
            assert number not in sim.repo.clean_checkouts, "the clean checkout outlived its run"
            published = sim.log.state(view.ref).publication.last_pushed
            assert sim.repo.tip(view.branch) in (published, None, *sim.repo.theirs)
            assert published in sim.shell.green
            assert sim.repo.commits[published] in sim.agent.approved[number]
            if view.pr:
                assert [pull["head"] for pull in sim.forge.pulls if pull["number"] == view.pr.number] == [
                    f"acme:{view.branch}"
                ]
            else:
                assert sim.events(number, ev.PrOrphaned), "it is ready without a pull request"
        check_wait(sim, view)
        assert not view.error or "fault of its own" not in view.error.message, view.error.remedy
    faults = [fault for faults in sim.runtime.health.poll_errors.values() for fault in faults]
    faults += sim.runtime.health.cleanup_errors.values()
    assert not [fault for fault in faults if "fault of its own" in fault], faults
    check_relations(sorted(records, key=lambda record: record.seq))
    check_queue(
        sorted(records, key=lambda record: record.seq),
        min(sim.settings.concurrency, sim.run_settings.get("slots") or 99),
    )


def check_wait(sim, view):
    """Every wait has something that will end it: a time, another issue, or a person."""
    assert (view.status == "waiting") == (view.wait is not None)
    if view.wait is None or view.wait.until:
        return
    if view.wait.reason == "dependency":
        assert view.waits_for, "it waits for no issue"
    else:
        ended_by_a_person = ("taken", "paused", "rate_limit", "review_queue")
        assert view.wait.reason in ended_by_a_person, f"a wait for {view.wait.reason} has no end"


def check_relations(records):
    """No run starts before what it waits for, and no group is over its limit."""
    status, relations, unmet, working = {}, {}, {}, set()
    for record in records:
        match event := record.event:
            case ev.IssueStatusChanged():
                status[record.ref] = event.to
            case ev.RunEnqueued():
                relations[record.ref], unmet[record.ref] = event.relations, list(event.relations.dependencies)
            case ev.DependencyClosed(completed=True) | ev.ParentMerged():
                unmet[record.ref] = [dependency for dependency in unmet[record.ref] if dependency.ref != event.ref]
            case ev.RunStarted() | ev.RunResumed():
                for dependency in unmet[record.ref]:
                    allowed = {"merged": (), "stopped": set(status.values()) - set(LIVE)}
                    assert status[dependency.ref] in allowed.get(dependency.until, SUCCESSFUL), (
                        f"{record.ref} did not wait"
                    )
                unmet[record.ref], own = [], relations[record.ref]
                working.add(record.ref)
                assert not own.limit or sum(relations[each].group == own.group for each in working) <= own.limit
            case ev.WaitStarted() | ev.RunInterrupted() | ev.RunCompleted():
                working.discard(record.ref)


def check_queue(records, concurrency):
    """Slots are bounded, and no agent starts against a pause, a hold or a limit."""
    daemon, slots, agents = DaemonState(), set(), {}
    for record in records:
        daemon = apply_to_daemon_state(daemon, record)
        match record.event:
            case ev.RunStarted() | ev.RunResumed():
                slots.add(record.ref)
                assert len(slots) <= concurrency
            case ev.WaitStarted() | ev.RunInterrupted() | ev.RunCompleted():
                slots.discard(record.ref)
                agents.pop(record.ref, None)
            case ev.PhaseStarted():
                assert record.ref in slots
                provider = PROVIDERS[record.event.driver or "claude-code"]
                quota = daemon.quota(provider)
                assert not (daemon.paused or quota.hold)
                if quota.wake_at:
                    assert provider not in agents.values() and (quota.wake_at - record.time).total_seconds() < 0.001
                agents[record.ref] = provider
            case ev.PhaseEnded():
                agents.pop(record.ref, None)


def check_rebuild(sim):
    def tables():
        with closing(sqlite3.connect(sim.path)) as db:
            return [sorted(db.execute(f"SELECT * FROM {name}"), key=repr) for name in TABLES]

    live = tables()
    sim.log.rebuild()
    assert tables() == live

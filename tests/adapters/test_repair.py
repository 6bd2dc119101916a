"""What `repair` saves of a damaged log, and what it says of the rest."""

import json
import random
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from sequantd.errors import LogDamaged, UserError
from sequantd.log.format import FORMAT_VERSION, integrity_error
from sequantd.log.repair import repair
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.options import Flags
from sequantd.model.refs import IssueRef
from sequantd.model.statuses import SUCCESSFUL
from sequantd.paths import Paths
from sequantd.projections.timeline import timelines
from sequantd.workflow import steps
from sequantd.workflow.decide import next_step
from tests.adapters.test_formats import FIXTURES, rows, stored
from tests.support import streams as s
from tests.support.damage import PAGE, spoil_events, zero, zero_root_of
from tests.support.repos import write_files

FORMATS = sorted(int(path.stem.rpartition("-")[2]) for path in FIXTURES.glob("log-format-*.sql"))
OTHER = IssueRef("acme/widgets#2")
READY = [*s.passed(), *s.published(), *s.ended()]
EVERY_EVENT = "SELECT seq, stream, run, time, type, data FROM events ORDER BY seq"


@pytest.fixture
def paths(tmp_path):
    return Paths(tmp_path, tmp_path)


def opened(paths):
    return closing(Log(paths.log, lambda: s.NOW, Secrets({})))


def write(paths, *events, other=READY):
    with opened(paths) as log:
        log.append(s.REF, *events)
        log.append(OTHER, *other)


def repaired(paths):
    report = repair(paths, lambda: s.NOW)
    assert integrity_error(paths.log) is None
    return report


def seqs(paths, *types, ref=s.REF):
    events = rows(paths.log, EVERY_EVENT)
    return [seq for seq, stream, _, _, kind, _ in events if stream == ref and (kind in types or not types)]


def view(paths, ref=s.REF):
    with opened(paths) as log:
        return log.views([ref])[0]


def killed(paths, *batches):
    """Leaves the log as a SIGKILL does, with these batches of events only in its WAL."""
    with opened(paths) as log:
        for batch in batches:
            log.append(s.REF, *batch)
        events = rows(paths.log, EVERY_EVENT)
        files = {path: path.read_bytes() for path in paths.state.glob("events.db*")}
    for path, data in files.items():
        path.write_bytes(data)
    return events


def wal(paths):
    return paths.state / "events.db-wal"


def make_worktree(paths, branch="feature/1"):
    own_dir = paths.state / "clone/.git/worktrees/1"
    write_files(own_dir, {"HEAD": f"ref: refs/heads/{branch}\n"})
    write_files(paths.worktree(s.REF), {".git": f"gitdir: {own_dir}\n"})
    return str(paths.worktree(s.REF))


# Damage that costs no event


def test_without_a_log_nothing_is_made(paths):
    assert repair(paths, lambda: s.NOW).damage is None
    assert list(paths.state.iterdir()) == []


@pytest.mark.parametrize("version", FORMATS)
@pytest.mark.sweep
def test_a_sound_log_is_left_as_it_is(paths, version):
    before = stored(paths.state, version).read_bytes()

    report = repair(paths, lambda: s.NOW)

    assert (report.damage, report.kept) == (None, None)
    assert (paths.log.read_bytes(), list(paths.state.iterdir())) == (before, [paths.log])
    assert report.events == len(rows(paths.log, EVERY_EVENT))


@pytest.mark.parametrize("version", FORMATS)
@pytest.mark.sweep
def test_a_log_of_any_format_is_repaired_and_the_damaged_file_kept(paths, version):
    events = rows(stored(paths.state, version), EVERY_EVENT)
    statuses = dict(rows(paths.log, "SELECT ref, status FROM status"))
    costs = rows(paths.log, "SELECT total(cost_usd) FROM metrics")
    zero_root_of(paths.log, "metrics")
    damaged = paths.log.read_bytes()

    report = repaired(paths)

    assert (report.events, report.lost, report.issues, report.notes) == (len(events), 0, (), ())
    assert (paths.state / report.kept / "events.db").read_bytes() == damaged
    assert rows(paths.log, EVERY_EVENT) == events
    assert dict(rows(paths.log, "SELECT ref, status FROM status")) == statuses
    assert rows(paths.log, "SELECT total(cost_usd) FROM metrics") == costs
    assert rows(paths.log, "PRAGMA user_version") == [(FORMAT_VERSION,)]


@pytest.mark.parametrize("root", ["events", "sqlite_autoindex_events_1", "status", "the file"])
@pytest.mark.sweep
def test_events_are_found_without_the_pages_that_lead_to_them(paths, root):
    long_text = ev.PromptAnswered("a", "é" * 10_000)  # on overflow pages
    write(paths, *s.passed(), long_text, *[ev.Progress("x" * 200)] * 150, *s.published(), *s.ended())
    events = rows(paths.log, EVERY_EVENT)
    if root == "the file":
        zero(paths.log, 0)
    else:
        zero_root_of(paths.log, root)

    report = repaired(paths)

    assert (report.lost, report.issues, report.end_is_known) == (0, (), root != "the file")
    assert rows(paths.log, EVERY_EVENT) == events


@pytest.mark.parametrize("change", ["DROP TRIGGER events_no_delete", "UPDATE status SET view = '{'"])
def test_damage_that_sqlite_does_not_see_is_repaired_too(paths, change):
    write(paths, *READY)
    with opened(paths) as log:
        log.cursors(["a command"])
        log.move_cursor("a command", 3)
    with closing(sqlite3.connect(paths.log)) as db:
        db.executescript(change)

    assert repaired(paths).damage
    assert view(paths).status == "ready_for_merge"
    assert rows(paths.log, "SELECT * FROM cursors") == [("a command", 3)]


def test_a_newer_log_is_refused_untouched(paths):
    write(paths, *READY)
    rows(paths.log, "PRAGMA user_version = 99")
    before = paths.log.read_bytes()

    with pytest.raises(UserError, match="has format 99"):
        repair(paths, lambda: s.NOW)

    assert (paths.log.read_bytes(), list(paths.state.iterdir())) == (before, [paths.log])


def test_a_file_that_is_no_log_gives_an_empty_one(paths):
    paths.log.write_text("no database" * 500)
    worktree = make_worktree(paths)

    report = repaired(paths)

    assert (report.events, report.end_is_known) == (0, False)
    assert f"no issue in the log has the worktree {worktree}" in report.notes[-1]


# The WAL


@pytest.mark.parametrize("where", ["the file", "the WAL's header", "the WAL's first frame"])
@pytest.mark.sweep
def test_events_that_are_only_in_the_wal_are_saved(paths, where):
    write(paths, *s.opening())
    ((unused_page,),) = rows(paths.log, "SELECT rootpage FROM sqlite_master WHERE name = 'cursors'")
    events = killed(paths, s.planned(), s.written(), [ev.PromptAnswered("a", "x" * 9000)], s.ended("failed"))
    match where:
        case "the file":
            zero(paths.log, (unused_page - 1) * PAGE)
        case "the WAL's header":
            zero(wal(paths), 0, 32)
        case "the WAL's first frame":
            zero(wal(paths), 32 + 16, 8)  # its checksum
    damaged = wal(paths).read_bytes()
    with pytest.raises(LogDamaged):
        opened(paths)

    report = repaired(paths)

    assert (paths.state / report.kept / "events.db-wal").read_bytes() == damaged
    assert rows(paths.log, EVERY_EVENT) == events


def test_an_event_that_is_spoilt_is_taken_from_an_older_version_of_its_page(paths):
    write(paths, *s.opening())
    events = killed(paths, [ev.Progress("the first")], [ev.Progress("the second")])
    with closing(sqlite3.connect(paths.log)) as db:
        frames = wal(paths).read_bytes()
        db.execute("PRAGMA wal_checkpoint")
    zero(paths.log, paths.log.read_bytes().index(b"the first"), 3)
    wal(paths).write_bytes(bytes(32) + frames[32:])  # SQLite ignores these, as it does those that it is done with

    assert repaired(paths).damage.endswith("cannot be read")
    assert rows(paths.log, EVERY_EVENT) == events


def test_a_last_transaction_that_a_power_cut_has_torn_is_no_damage(paths):
    write(paths, *s.opening())
    killed(paths, s.planned(), s.written(), s.ended("failed"))
    zero(wal(paths), wal(paths).stat().st_size - PAGE)

    assert view(paths).status == "in_progress"


def test_a_transaction_that_never_ended_is_left_out(paths):
    write(paths, *s.opening())
    zero_root_of(paths.log, "cursors")
    with closing(sqlite3.connect(paths.log)) as db:
        events = db.execute(EVERY_EVENT).fetchall()
        db.execute("PRAGMA cache_size = 1")  # so that the transaction spills into the WAL
        insert = "INSERT INTO events VALUES (NULL, 'daemon', ?, NULL, ?, 'queue_paused', '{}')"
        db.executemany(insert, [(version, ev.timestamp(s.NOW)) for version in range(1, 3000)])
        spilled = wal(paths).read_bytes()
    wal(paths).write_bytes(spilled)

    repaired(paths)

    assert b"queue_paused" in spilled
    assert rows(paths.log, EVERY_EVENT) == events


def test_a_wal_without_its_file_is_not_thrown_away(paths):
    events = killed(paths, s.opening(), s.ended("failed"))
    paths.log.unlink()

    with pytest.raises(LogDamaged, match="only its WAL is left") as refusal:
        opened(paths)

    assert "`sequantctl repair`" in refusal.value.remedy
    assert repaired(paths).damage == "only its WAL is left"
    assert rows(paths.log, EVERY_EVENT) == events


# Lost events


def test_a_lost_page_costs_its_own_events_and_stops_only_their_issue(paths):
    progress = [ev.Progress(f"line {number} ".ljust(200, "x")) for number in range(100)]
    write(paths, *s.passed(), *progress, *s.published(), *s.ended())
    worktree = make_worktree(paths)
    events = rows(paths.log, EVERY_EVENT)
    data = paths.log.read_bytes()
    page = data.index(b"line 50 ") // PAGE * PAGE
    on_page = [row for row in events if row[4] == "progress" and row[5].encode() in data[page : page + PAGE]]
    zero(paths.log, page)

    report = repaired(paths)

    (loss,) = report.issues
    assert (report.lost, report.lost_unattributed) == (len(on_page), 0)
    assert (loss.ref, loss.lost, loss.status, loss.worktree) == (s.REF, len(on_page), "blocked", worktree)
    assert loss.next.endswith("sequantctl retry 1")
    assert rows(paths.log, EVERY_EVENT)[: report.events] == [row for row in events if row not in on_page]
    assert (view(paths).verdict, view(paths).evidence, view(paths).pr.number) == (None, (), 7)
    assert view(paths, OTHER).status == "ready_for_merge"


def test_a_pass_does_not_count_when_the_review_after_it_is_lost(paths):
    write(paths, *s.passed(), *s.reviewed("AC_NOT_MET", s.FIX, iteration=2), *s.ended("failed", "ac_not_met"))
    spoil_events(paths.log, seqs(paths, "qa_verdict")[1:])

    repaired(paths)

    with opened(paths) as log:
        log.append(s.REF, *s.opening("retry", s.HEAD), *s.committed())
        assert next_step(log.known(s.REF)) == steps.RunChecks()
        log.append(s.REF, *s.checked())
        assert next_step(log.known(s.REF)).phase == "qa"


def test_the_loss_of_the_newest_events_is_known_from_the_index_and_their_seqs_are_not_used_again(paths):
    write(paths, *READY, other=[*s.implemented(), ev.CancelRequested()])
    (last,) = seqs(paths, "cancel_requested", ref=OTHER)
    spoil_events(paths.log, [last])

    (loss,) = repaired(paths).issues

    assert (loss.ref, loss.lost, loss.status) == (OTHER, 1, "blocked")
    assert rows(paths.log, f"SELECT seq, type FROM events WHERE seq >= {last} LIMIT 1") == [(last + 1, "log_repaired")]


def test_when_the_index_is_lost_too_each_issue_that_may_have_gone_on_is_stopped(paths):
    write(paths, *s.implemented(), other=READY)
    with opened(paths) as log:
        log.append(s.REF, ev.CancelRequested())
    spoil_events(paths.log, seqs(paths, "cancel_requested"))
    zero_root_of(paths.log, "sqlite_autoindex_events_1")

    report = repaired(paths)

    assert (report.lost, report.lost_unattributed) == (1, 1)
    assert [(loss.ref, loss.lost, loss.status) for loss in report.issues] == [(s.REF, 0, "blocked")]


@pytest.mark.parametrize("lost", ["work_saved", "pr_opened"])
def test_no_removal_of_a_worktree_goes_on_after_a_loss(paths, lost):
    events = [*READY, *s.closed(merged=True)]
    if lost == "work_saved":
        fresh = replace(s.enqueued("retry"), start="fresh")
        events = [*READY, fresh, ev.RunStarted(), ev.WorkSaved("refs/a"), ev.Progress("x")]
    write(paths, *events)
    worktree = make_worktree(paths)
    spoil_events(paths.log, seqs(paths, lost))

    repaired(paths)

    with opened(paths) as log:
        state = log.known(s.REF)
        assert (log.cleanups_due(), log.queue()) == ([], [])
    assert (state.workspace.path, state.workspace.to_discard) == (worktree, None)
    assert state.status == {"work_saved": "blocked", "pr_opened": "merged"}[lost]


@pytest.mark.parametrize("lost_runs", [(1,), (2,), (1, 2), (1, 2, 3)])
@pytest.mark.sweep
def test_a_run_whose_first_event_is_lost_keeps_its_number(paths, lost_runs):
    run = [*s.planned(), *s.ended("failed")]
    write(paths, *s.opening(), *run, *s.opening("retry"), *run, *s.opening("retry"), *run)
    openings = seqs(paths, "run_enqueued")
    spoil_events(paths.log, [openings[number - 1] for number in lost_runs])

    (loss,) = repaired(paths).issues

    assert (loss.lost, loss.flags_lost) == (len(lost_runs), 3 in lost_runs)
    assert (view(paths).run, view(paths).branch, view(paths).title) == (3, "feature/1", "Add a feature")
    assert rows(paths.log, f"SELECT run FROM metrics WHERE ref = '{s.REF}'") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("whole_stream", [False, True])
def test_an_issue_is_found_again_by_its_worktree(paths, whole_stream):
    write(paths, *READY)
    worktree = make_worktree(paths, "its/branch")
    spoil_events(paths.log, seqs(paths) if whole_stream else seqs(paths, "run_enqueued"))
    zero_root_of(paths.log, "status")

    repaired(paths)

    found = view(paths)
    assert (found.status, found.branch, found.worktree) == ("blocked", "its/branch", worktree)
    assert found.checkout == str(paths.state / "clone")


def test_an_issue_that_cannot_be_placed_is_named_and_its_events_are_kept_beside_the_damaged_file(paths):
    write(paths, *READY)
    first, *rest = seqs(paths)
    spoil_events(paths.log, [first])
    zero_root_of(paths.log, "status")

    report = repaired(paths)

    lines = (paths.state / report.kept / "left-out.jsonl").read_text().splitlines()
    assert [json.loads(line)["seq"] for line in lines] == rest
    assert [(loss.status, loss.next) for loss in report.issues] == [(None, f"sequantctl enqueue {s.REF}")]
    assert seqs(paths) == []


def test_a_lost_pause_and_a_lost_change_of_intakes_are_restored(paths):
    old, new = (ev.IntakeAdded(s.REF.repo, label, "/widgets", Flags()) for label in ("old", "new"))
    with opened(paths) as log:
        log.append("daemon", old, ev.IntakeRemoved(old.repo, "old"), new, ev.QueuePaused())
    spoil_events(paths.log, [2, 3, 4])

    assert repaired(paths).lost == 3
    with opened(paths) as log:
        assert (log.daemon_state.paused, log.daemon_state.intakes) == (True, (new,))


def test_a_second_repair_does_not_count_the_first_ones_losses(paths):
    write(paths, *READY)
    spoil_events(paths.log, seqs(paths, "qa_verdict"))
    first = repaired(paths)
    assert repaired(paths).damage is None
    zero_root_of(paths.log, "metrics")

    second = repaired(paths)

    assert (first.lost, second.lost, second.issues) == (1, 0, ())
    assert first.kept != second.kept


@pytest.mark.parametrize("seed", range(100))
@pytest.mark.sweep
def test_after_any_damage_every_issue_opens_and_none_claims_more_than_it_did(paths, seed):
    chance = random.Random(seed)
    stored(paths.state, FORMATS[-1 - seed % len(FORMATS)])
    events = set(rows(paths.log, EVERY_EVENT))
    statuses = dict(rows(paths.log, "SELECT ref, status FROM status"))
    size = paths.log.stat().st_size
    with paths.log.open("r+b") as file:
        for _ in range(chance.choice([3, 10, 30])):
            file.seek(chance.randrange(0, size, 512))
            file.write(chance.choice([bytes, chance.randbytes])(chance.choice([512, PAGE, 3 * PAGE])))
        file.truncate(chance.choice([size, size, chance.randrange(size)]))

    report = repair(paths, lambda: s.NOW)

    with opened(paths) as log:
        for found in log.views():
            assert timelines(log.records(found.ref))
            state = log.known(found.ref)
            if state.live:
                next_step(state)
            if found.status in SUCCESSFUL and report.end_is_known and not report.lost_unattributed:
                assert found.status == statuses[found.ref]
    after = rows(paths.log, EVERY_EVENT)
    added = {row[4] for row in after if row not in events}
    daemons = {"log_repaired", "queue_paused", "queue_resumed", "intake_added", "intake_removed"}
    assert added <= {"run_enqueued", "events_lost", "run_completed", "issue_status_changed", *daemons}
    if report.end_is_known:
        assert report.events + report.lost == len(events)

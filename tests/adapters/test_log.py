import sqlite3
from contextlib import closing

import msgspec
import pytest
import trio
from msgspec.structs import replace

from sequantd import projections
from sequantd.errors import LogDamaged, UserError
from sequantd.log import store
from sequantd.log.files import LogGone
from sequantd.log.format import FORMAT_VERSION
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Dependency, Relations
from sequantd.projections.timeline import timelines
from sequantd.workflow.fold import fold
from tests.adapters.test_formats import stored
from tests.support.streams import NOW, REF, enqueued


@pytest.fixture
def path(tmp_path):
    return tmp_path / "events.db"


def opened(path, **environ):
    return closing(Log(path, lambda: NOW, Secrets(environ)))


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE events SET type = 'x'",
        "DELETE FROM events",
        "REPLACE INTO events SELECT seq, 'other', 1, run, time, type, data FROM events LIMIT 1",
        "REPLACE INTO events SELECT 99, stream, version, run, time, type, data FROM events LIMIT 1",
    ],
)
def test_events_cannot_be_changed_even_from_outside(path, statement):
    with opened(path) as log:
        log.append(REF, enqueued())
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        sql(path, statement)


def test_versions_count_within_a_stream_and_the_format_is_recorded(path):
    with opened(path) as log:
        log.append_all({REF: [enqueued()], "a/b#2": [enqueued()]})
        log.append(REF, ev.Progress("x"))
    assert sql(path, "SELECT seq, version FROM events ORDER BY seq") == [(1, 1), (2, 2), (3, 1), (4, 2), (5, 3)]
    assert (sql(path, "PRAGMA user_version"), sql(path, "PRAGMA journal_mode")) == ([(10,)], [("wal",)])


@pytest.mark.parametrize("bad", [ev.SetupCompleted(float("nan")), ev.Progress(7)])
def test_an_event_that_could_not_be_read_back_stores_nothing_of_its_batch(path, bad):
    with opened(path) as log:
        log.append(REF, enqueued())
        with pytest.raises(msgspec.ValidationError):
            log.append(REF, ev.RunStarted(), bad)
        assert (log.seq, log.state(REF).status, log.views()[0].status) == (2, "not_started", "not_started")


def test_an_event_and_its_projection_are_one_transaction(path):
    with opened(path) as log:
        sql(path, "CREATE TRIGGER full BEFORE INSERT ON status BEGIN SELECT RAISE(ABORT, 'full'); END")
        with pytest.raises(sqlite3.IntegrityError):
            log.append(REF, enqueued())
    assert sql(path, "SELECT * FROM events") == []


def test_secrets_are_masked_and_broken_text_is_mended(path):
    with opened(path, GH_TOKEN='ghp_"quoted"', DB_PASSWORD="not-a-secret", ANTHROPIC_API_KEY="short") as log:
        log.append(REF, enqueued(), ev.Progress('ghp_"quoted" not-a-secret short \ud800'))
        assert log.read(0, 9, [], ["progress"])[0].data["text"] == "*** not-a-secret short ?"


def test_masking_never_changes_what_is_to_be_run(path):
    with opened(path, GH_TOKEN="feature/1") as log:
        log.append(REF, enqueued(checks=("cat feature/1",)))
        run = log.state(REF).run
    assert (run.target.branch, run.options.checks) == ("feature/1", ("cat feature/1",))


def test_dropped_projections_are_rebuilt_at_the_next_start(path):
    with opened(path) as log:
        log.append(REF, enqueued(), ev.RunStarted(), ev.PhaseStarted("spec", 1, 1, "s"), ev.RunInterrupted("crash"))
        before = log.views()
    sql(path, "DROP TABLE status")
    with opened(path) as log:
        assert log.views() == before
    assert sql(path, "SELECT outcome, cost_usd FROM metrics") == [("interrupted", None)]


def test_a_log_without_its_triggers_is_refused(path):
    opened(path).thing.close()
    sql(path, "DROP TRIGGER events_no_delete")
    with pytest.raises(UserError, match="lacks the trigger events_no_delete"):
        opened(path)


def test_once_there_are_two_repositories_an_issue_is_named_in_full(path):
    def named(log):
        return log.read(0, 1, [REF], [])[0].name, log.views([REF])[0].next

    with opened(path) as log:
        log.append_all({"file:/task.md": [enqueued()], REF: [enqueued(), ev.RunCompleted(0, False, "cancelled")]})
        assert named(log) == ("#1", "sequantctl retry 1")
        log.append("acme/gadgets#1", enqueued())
        assert named(log) == (REF, f"sequantctl retry {REF}")
    with opened(path) as log:
        assert named(log) == (REF, f"sequantctl retry {REF}")


def put_behind(log, blocker, blocker_status, until):
    """Log `REF` as waiting behind an issue that has stopped. The wait's text says nothing of how it stopped."""
    blocker = IssueRef(blocker)
    log.append(blocker, enqueued(), ev.RunCompleted(0, False, blocker_status))
    dependent = replace(enqueued(), relations=Relations((Dependency(blocker, until),)))
    log.append(REF, dependent, ev.WaitStarted("dependency", None, "it has stopped", blocker))


@pytest.mark.parametrize(
    ("blocker_status", "until", "way_around"),
    [
        ("failed", "merged", ""),
        ("blocked", "ready", ", or continue without it: enqueue 1 --force"),
        ("cancelled", "ready", ", or continue without it: enqueue 1 --force"),
        ("abandoned", "passed", ", or continue without it: enqueue 1 --force"),
        ("cancelled", "merged", ", or continue without it: enqueue 1 --force --ignore-dependencies"),
    ],
)
def test_going_on_without_a_blocker_is_advised_only_if_it_may_never_go_on(path, blocker_status, until, way_around):
    with opened(path) as log:
        put_behind(log, "acme/widgets#2", blocker_status, until)

        (view,) = log.views([REF])

        assert view.next == f"it has stopped; sequantctl status 2{way_around}"
        assert log.view_of(log.state(REF)) == view


def test_an_issue_that_is_being_cancelled_is_not_advised_to_go_on(path):
    with opened(path) as log:
        put_behind(log, "acme/widgets#2", "cancelled", "ready")
        log.append(REF, ev.CancelRequested())

        assert log.views([REF])[0].next == "stopping"


def test_a_blocker_in_another_repository_is_named_by_its_own_ref(path):
    with opened(path) as log:
        put_behind(log, "acme/gadgets#2", "cancelled", "ready")

        assert log.views([REF])[0].next == (
            f"it has stopped; sequantctl status acme/gadgets#2, or continue without it: enqueue {REF} --force"
        )


def test_text_that_only_looks_like_a_command_is_not_rewritten(path):
    with opened(path) as log:
        log.append("acme/gadgets#1", enqueued())
        log.append(REF, enqueued(), ev.WaitStarted("forge", None, "a proxy said: enqueue 503"))

        assert log.views([REF])[0].next == "a proxy said: enqueue 503"


@pytest.mark.parametrize("gone", ["events.db", "events.db-wal", "events.db-shm", "."])
def test_a_log_whose_file_is_gone_takes_no_event_and_can_still_be_saved(tmp_path, gone):
    path = tmp_path / "state/events.db"
    path.parent.mkdir()
    with opened(path) as log:
        log.append(REF, enqueued())
        (path.parent / gone).rename(tmp_path / "elsewhere")

        with pytest.raises(LogGone):
            log.append(REF, ev.RunStarted())

        assert log.save_files() == path
        assert sql(path, "SELECT type FROM events") == [("run_enqueued",), ("issue_status_changed",)]


def test_a_log_that_is_overwritten_with_a_shorter_one_takes_no_event(path):
    opened(path).thing.close()
    older = path.read_bytes()
    with opened(path) as log:
        log.append(REF, enqueued(), *[ev.Progress("x" * 300)] * 100)
    with opened(path) as log:
        path.write_bytes(older)
        with pytest.raises(LogDamaged, match="cut short or overwritten"):
            log.append(REF, ev.RunStarted())


def test_progress_lines_that_are_skipped_change_no_state_and_no_timeline(tmp_path):
    with opened(stored(tmp_path, FORMAT_VERSION)) as log:
        lines = [ev.Progress(f"line {number}") for number in range(3)]
        log.append("a/b#1", enqueued(), ev.RunStarted(), *lines, ev.PhaseStarted("spec", 1, 1, "s"), *lines)

        assert len(list(log.history("a/b#1"))) == len(list(log.records("a/b#1"))) - 4
        for view in log.views():
            assert fold(log.history(view.ref)) == fold(log.records(view.ref))
            assert timelines(log.history(view.ref)) == timelines(log.records(view.ref))


async def test_a_rebuild_in_steps_gives_the_same_tables_though_events_arrive_meanwhile(tmp_path, monkeypatch):
    def tables():
        return {table: sorted(sql(path, f"SELECT * FROM {table}"), key=repr) for table in projections.TABLES}

    monkeypatch.setattr(store, "EVENTS_PER_TURN", 2)
    path = stored(tmp_path, FORMAT_VERSION)
    with opened(path) as log:
        for spoiling in ("DELETE FROM metrics", "UPDATE status SET view = ''", "UPDATE account SET state = '{}'"):
            sql(path, spoiling)
        sql(path, "INSERT INTO watches VALUES ('no/such#1', '')")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(log.rebuild_in_steps)
            for _ in range(10):
                await trio.lowlevel.checkpoint()
                log.append(REF, enqueued("retry"), ev.RunCompleted(0, False, "cancelled"))
        in_steps = tables()

        log.rebuild()

        assert in_steps == tables()


async def test_a_kept_state_follows_the_appends(path):
    with opened(path) as log:
        log.append(REF, enqueued())
        with log.keeping_states():
            await log.fold_ahead([REF, "no/such#1"])
            assert log.state(REF) is log.state(REF)
            log.append(REF, ev.RunCompleted(0, False, "cancelled"))
            assert log.state(REF).status == "cancelled"
        assert log.state(REF) is not log.state(REF)

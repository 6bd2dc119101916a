"""Logs that users have stored. A fixture is never edited: a new format adds its own."""

import contextlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import trio
from sqlite_utils import Migrations

from sequantd import projections
from sequantd import protocol as p
from sequantd.log import format
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from tests.simulation.sim import START, simulate

FIXTURES = Path(__file__).parents[1] / "fixtures"
VERSIONS = range(1, format.FORMAT_VERSION + 1)
REWORDED = {
    "With one hunk reverted at a time, the checks failed for 1 of 1 hunk.": (
        "The checks noticed the removal of 1 of 1 hunk, tried one at a time."
    ),
}


def stored(tmp_path, version):
    with closing(sqlite3.connect(path := tmp_path / "events.db")) as db:
        db.executescript((FIXTURES / f"log-format-{version}.sql").read_text())
    return path


def rows(path, sql):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchall()


def opened(path):
    return closing(Log(path, lambda: START, Secrets({})))


def holds(new, old):
    """Later versions may add fields, and nothing else."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def reworded(view):
    """A stored view with today's wording of the evidence, which is made from the events when they are read."""
    for old, new in REWORDED.items():
        view = view.replace(old, new)
    return view


def plain(value):
    return json.loads(codec.encode(value))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stored_log_opens_whole_and_means_what_it_meant(tmp_path, version):
    path = stored(tmp_path, version)
    events = rows(path, "SELECT seq, stream, type, data FROM events ORDER BY seq")
    views = [json.loads(reworded(view)) for (view,) in rows(path, "SELECT view FROM status ORDER BY position")]
    views = [view for view in views if not IssueRef(view["ref"]).purpose]  # no listing has the side runs
    costs = rows(
        path, sql := "SELECT ref, run, phase, iteration, attempt, outcome, cost_usd FROM metrics ORDER BY 1, 2, 3, 4, 5"
    )
    for view in views:
        del view["next"]  # advice, in words that may change
        if version < 3 and view["status"] in ("merged", "abandoned"):
            del view["checks"]  # which were wrongly shown as pending

    with opened(path) as log:
        read = {record.seq: record.event for stream in {row[1] for row in events} for record in log.records(stream)}
        assert all(holds(plain(read[seq]), json.loads(data) | {"type": kind}) for seq, _, kind, data in events)
        assert holds(plain(log.views()), views)
        log.rebuild()
        assert holds(plain(log.views()), views)
        assert (log.daemon_state.paused, log.seq) == (True, len(events))
    assert rows(path, sql) == costs


@pytest.mark.parametrize("version", VERSIONS)
def test_the_live_issues_of_a_stored_log_go_on(tmp_path, version):
    async def story(sim):
        sim.forge.add_issue(9)
        await sim.ask(p.ResumeRequest, 9, now=True)
        await sim.settle()
        assert sim.view(9).status == "ready_for_merge"

    simulate(story, stored(tmp_path, version))


@pytest.mark.parametrize("version", [3, 4])
def test_stored_running_totals_are_dropped_and_stats_gives_the_same_figures(tmp_path, version):
    path = stored(tmp_path, version)
    query = "SELECT name, count, cost_usd FROM sums WHERE (label, day, figure) = ('', '', 'phase') ORDER BY name"
    totals = rows(path, query)

    with opened(path) as log:
        stats = trio.run(log.compute_stats, p.StatsRequest(protocol=1)).stats

    assert totals
    assert sorted((phase.name, phase.attempts, phase.cost_usd) for phase in stats.by_phase) == totals
    assert rows(path, "SELECT name FROM sqlite_master WHERE name = 'sums'") == []


@pytest.mark.parametrize(
    ("change", "rebuilt"),
    [
        ("", False),
        (f"UPDATE projection_version SET version = {projections.VERSION - 1}", True),
        (f"UPDATE projection_version SET version = {projections.VERSION + 1}", True),
        ("DROP TABLE projection_version", True),
        ("CREATE TABLE sums (name)", True),  # as after a downgrade to a daemon that ignores the version
        ("DROP TABLE waits", True),
    ],
)
def test_projections_are_rebuilt_only_if_another_version_wrote_them(tmp_path, change, rebuilt):
    path = stored(tmp_path, format.FORMAT_VERSION)
    with opened(path):
        (current,) = rows(path, "SELECT state FROM account")
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"UPDATE account SET state = '{{}}'; {change}")

    with opened(path):
        assert rows(path, "SELECT state FROM account") == [current if rebuilt else ("{}",)]

    assert current != ("{}",)
    assert rows(path, "SELECT version FROM projection_version") == [(projections.VERSION,)]


def test_an_issue_is_found_by_its_worktree(tmp_path):
    with opened(stored(tmp_path, format.FORMAT_VERSION)) as log:
        view = next(view for view in reversed(log.views()) if view.worktree)

        assert log.ref_at(Path(view.worktree)) == view.ref
        assert log.ref_at(tmp_path) is None


def test_the_newest_fixture_holds_every_type_of_event(tmp_path):
    path = stored(tmp_path, format.FORMAT_VERSION)
    assert {kind for (kind,) in rows(path, "SELECT type FROM events")} == set(ev.EVENT_TYPES)


@pytest.mark.parametrize("succeeds", [True, False])
def test_the_log_is_backed_up_before_a_migration(tmp_path, monkeypatch, request, succeeds):
    path, now = stored(tmp_path, 1), format.FORMAT_VERSION
    with opened(path):
        assert list(tmp_path.glob(f"*format-{now}*")) == []
    before = rows(path, "SELECT * FROM events")
    monkeypatch.setattr(format, "FORMAT_VERSION", now + 1)
    monkeypatch.setattr(format, "migrations", Migrations("sequantd"))

    @format.migrations()
    def future(db):
        request.addfinalizer(db.close)  # the daemon would exit
        db.execute(f"PRAGMA user_version = {now + 1}")
        db.execute("DROP TABLE status")
        if not succeeds:
            raise ZeroDivisionError

    with contextlib.suppress(ZeroDivisionError), opened(path) as log:
        assert log.views()

    backup = tmp_path / f"events.db.format-{now}.bak"
    assert (rows(backup, "PRAGMA user_version"), rows(backup, "SELECT * FROM events")) == ([(now,)], before)
    assert rows(path, "PRAGMA user_version") == [(now + succeeds,)]
    assert rows(path, "SELECT * FROM status")

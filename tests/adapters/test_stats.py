"""The figures, against a log that is small enough to work them out by hand."""

import csv
import io
import re
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import trio
from msgspec.structs import astuple, replace

from sequantctl.render.stats import summary, write_csv
from sequantd import protocol as p
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.results import Usage
from sequantd.projections.stats import Selection
from tests.reference import DOCS
from tests.support.streams import ISSUE, enqueued

SUNDAY = datetime(2026, 1, 11, 23, 0, tzinfo=UTC)


class Diary:
    def __init__(self, path):
        self.now, self.path = SUNDAY, path
        self.log = Log(path, lambda: self.now, Secrets({}))

    def after(self, minutes, *events):
        self.now += timedelta(minutes=minutes)
        self.log.append(self.ref, *events)

    def opens(self, number, *labels, cause="enqueue", title="A title"):
        self.ref = f"acme/widgets#{number}"
        self.after(0, enqueued(cause, replace(ISSUE, labels=labels, title=title)))

    def phase(self, name, minutes, dollars, iteration=1, attempt=1, verdict=None, ending=ev.PhaseCompleted):
        usage = Usage("opus" if name == "qa" else "sonnet", 100 * minutes, 10 * minutes, 1000, 1, dollars)
        self.after(0, ev.PhaseStarted(name, iteration, attempt, "session"))
        self.after(minutes, ending(name, iteration, attempt, minutes * 60, usage))
        self.after(0, *[ev.QaVerdict(verdict, verdict, "c", iteration)] * bool(verdict))

    def ends(self, status, category=None):
        self.after(0, ev.RunCompleted(0, not category, status, category and Failure(category, "It stopped.")))

    def stats(self, **fields):
        reply = trio.run(self.log.compute_stats, p.StatsRequest(protocol=1, rows=True, **fields))
        return reply.stats, reply.rows


@pytest.fixture
def diary(tmp_path):
    with closing((d := Diary(tmp_path / "events.db")).log):
        d.opens(1, "Bug", "api")  # Sunday 23:00
        d.after(5, ev.RunStarted())
        d.phase("exec", 10, 1.0)
        d.phase("qa", 2, 0.5, verdict="READY_FOR_MERGE")
        d.ends("ready_for_merge")
        d.after(43, ev.PrClosed(7, "url", True, "c", "main", d.now))

        d.opens(2, "bug")  # Monday 00:00
        d.after(0, ev.RunStarted())
        d.phase("exec", 20, 2.0)
        d.phase("qa", 3, 0.25, verdict="AC_NOT_MET")
        d.phase("loop", 1, 0.125, iteration=2, ending=ev.PhaseInterrupted)
        d.after(0, ev.WaitStarted("rate_limit", None, "usage limit"))
        d.after(120, ev.RunResumed())
        d.phase("loop", 4, 0.5, iteration=2, attempt=2)
        d.ends("blocked", "max_iterations")
        d.now += timedelta(hours=5)  # it waits for a person, in no run
        d.opens(2, "bug", cause="retry")
        d.after(0, ev.RunStarted())
        d.phase("qa", 2, 0.25, verdict="READY_FOR_MERGE")
        d.ends("ready_for_merge")

        d.opens(3, title='=HYPERLINK("http://127.0.0.1");@SUM(A1)\nsecond line')
        d.after(0, ev.RunStarted(), ev.PhaseStarted("exec", 1, 1, "session"))
        d.after(6, ev.Progress("the last sign of life"))
        d.after(600, ev.RunInterrupted("crash"), ev.RunResumed())
        d.after(1)
        d.ends("failed", "timeout")

        d.opens(4, cause="import")
        d.ends("merged")
        d.opens(5, "-api")
        d.now += timedelta(minutes=30)  # and is still queued
        yield d


def test_every_figure(diary):
    stats, _ = diary.stats()

    assert (stats.issues, stats.runs) == (4, 5)
    assert stats.outcomes == {"merged": 1, "ready_for_merge": 1, "failed": 1, "not_started": 1}
    assert (stats.reviewed, stats.first_pass, stats.first_pass_rate, stats.loops) == (2, 1, 0.5, 1)
    assert stats.working_seconds == 60 * (12 + 28 + 2 + 7)
    assert stats.waiting == {"queued": 60 * (5 + 600 + 30), "rate_limit": 60 * 120}
    assert stats.waiting_seconds == 60 * 755
    assert astuple(stats.total) == ("total", 8, 1, 42 * 60, 4200, 420, 7000, 7, 4.625)
    assert [astuple(each) for each in stats.by_phase] == [
        ("exec", 3, 1, 30 * 60, 3000, 300, 2000, 2, 3.0),
        ("qa", 3, 0, 7 * 60, 700, 70, 3000, 3, 1.0),
        ("loop", 2, 0, 5 * 60, 500, 50, 2000, 2, 0.625),
    ]
    assert costs(stats.by_model) == [("sonnet", 3.625), ("opus", 1.0), ("unknown", 0)]
    assert costs(stats.by_label) == [("bug", 4.625), ("api", 1.5)]
    assert costs(stats.by_week) == [("2026-01-05", 1.5), ("2026-01-12", 3.125)]
    assert (stats.merged, stats.cost_per_merged_usd) == (1, 4.625)
    assert stats.failures == {"max_iterations": 1, "timeout": 1}
    diary.log.rebuild()
    assert diary.stats()[0] == stats


def costs(spendings):
    return [(each.name, each.cost_usd) for each in spendings]


def test_a_merge_is_unedited_if_its_last_commit_is_the_one_that_the_daemon_pushed(diary):
    assert diary.stats()[0].merged_unedited_rate == 0  # the daemon never pushed the diary's one merged commit
    diary.opens(7)
    diary.after(0, ev.RunStarted(), ev.BranchPushed("ours"))
    diary.ends("ready_for_merge")
    diary.after(1, ev.PrClosed(8, "url", True, "ours", "main", diary.now))

    stats, _ = diary.stats()
    assert (stats.merged, stats.merged_unedited, stats.merged_unedited_rate) == (2, 1, 0.5)
    assert "50% (1 of 2 merged without a person's edit)" in "\n".join(summary(stats))


def test_a_merge_still_counts_when_the_issue_is_worked_on_again(diary):
    diary.opens(1)
    stats, _ = diary.stats()
    assert (stats.merged, stats.issues, "merged" in stats.outcomes) == (1, 4, False)


def test_an_attempt_that_a_crash_ended_counts_in_the_week_of_the_next_start(diary):
    diary.opens(6, "crashed")
    diary.after(0, ev.RunStarted(), ev.PhaseStarted("exec", 1, 1, "session"))
    assert diary.stats(label="crashed")[0].by_week == ()

    diary.after(7 * 24 * 60, ev.RunInterrupted("crash"))
    assert costs(diary.stats(label="crashed")[0].by_week) == [("2026-01-19", 0)]


def test_since_and_label_choose_runs(diary):
    stats, _ = diary.stats(since=SUNDAY.date() + timedelta(days=1), label="BUG")
    assert (stats.outcomes, stats.total.cost_usd, stats.failures) == (
        {"ready_for_merge": 1},
        3.125,
        {"max_iterations": 1},
    )
    assert (stats.first_pass_rate, stats.cost_per_merged_usd) == (0, None)  # a second review is no first pass

    nothing, rows = diary.stats(label="' OR 1 --")
    assert (summary(nothing), rows) == (["0 issues in 0 runs labelled ' OR 1 --"], ())


def test_the_csv_has_a_row_for_each_run_and_no_formula(diary):
    write_csv(diary.stats()[1], out := io.StringIO())
    rows = list(csv.DictReader(io.StringIO(out.getvalue())))

    picked = ("run", "status", "category", "loops", "working_seconds", "waiting_seconds", "input_tokens", "cost_usd")
    assert [tuple(row[name] for name in picked) for row in rows[:3]] == [
        ("1", "ready_for_merge", "", "0", "720.0", "300.0", "1200", "1.5"),
        ("1", "blocked", "max_iterations", "1", "1680.0", "7200.0", "2800", "2.875"),
        ("2", "ready_for_merge", "", "0", "120.0", "0.0", "200", "0.25"),
    ]
    assert (rows[3]["title"], rows[4]["labels"]) == (
        """'=HYPERLINK("http://127.0.0.1");'@SUM(A1) second line""",
        "'-api",
    )


def test_the_queries_in_the_docs_find_something(diary):
    diary.after(0, ev.RunStarted(), ev.ChecksCompleted("c", False, (ev.CommandResult("make test", 1, 2),)))
    queries = re.findall(r"```sql\n(.*?)```", (DOCS / "reference/stats.md").read_text(), re.S)
    with closing(sqlite3.connect(diary.path)) as db:
        assert [db.execute(query).fetchall()[0] for query in queries] == [
            ("acme/widgets#2", "A title", "ready_for_merge", 3.13),
            ("make test", 1, 1, 2.0),
            ("2026-01-12", "queued", 10.5),
        ]


def test_the_log_takes_appends_while_stats_reads_it_and_the_figures_are_of_one_moment(diary, monkeypatch):
    before = diary.stats()
    daemons_thread = threading.current_thread()
    read_runs = Selection.runs

    def append_and_read_runs(selection):
        assert threading.current_thread() is not daemons_thread
        trio.from_thread.run_sync(diary.opens, 5)
        return read_runs(selection)

    with monkeypatch.context() as patch:
        patch.setattr(Selection, "runs", append_and_read_runs)
        assert diary.stats() == before

    assert diary.stats()[0].runs == before[0].runs + 1

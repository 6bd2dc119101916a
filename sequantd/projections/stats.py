"""Figures over the runs that were opened since a time, or that had a label."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from sqlite_utils import Database

from sequantd.protocol import RunRow, Spending, Stats
from sequantd.workflow.events import timestamp

CHOSEN = """
WITH chosen AS (
    SELECT * FROM runs
    WHERE opened >= :since AND (:label IS NULL OR :label IN (SELECT value FROM json_each(labels)))
), attempts AS (
    SELECT * FROM chosen JOIN metrics USING (ref, run) WHERE outcome != 'running'
), times AS (
    SELECT ref, run, kind, max(0, round(86400 * (julianday(coalesce(s.ended, :now)) - julianday(started)), 3)) AS took
    FROM chosen JOIN spans AS s USING (ref, run)
)
"""
TOKENS_AND_COST = """
    coalesce(sum(input_tokens), 0), coalesce(sum(output_tokens), 0), coalesce(sum(cache_read_tokens), 0),
    coalesce(sum(cache_write_tokens), 0), round(total(cost_usd), 8)
"""
SPENDING = f"""
    count(*), count(*) FILTER (WHERE cost_usd IS NULL), round(total(duration), 3),
    {TOKENS_AND_COST}
"""
LOOPS = "count(*) FILTER (WHERE phase = 'loop' AND attempt = 1)"
MONDAY = "date(started, 'localtime', 'weekday 0', '-6 days')"
COSTLIEST = "total(cost_usd) DESC, 1"


class Selection:
    def __init__(self, db: Database, now: datetime, since: datetime | None, label: str | None) -> None:
        self._db, self._since, self._label = db, since, label
        start = timestamp(since.astimezone(UTC)) if since else ""
        self._values = {"now": timestamp(now), "since": start, "label": label and label.lower()}

    def stats(self) -> Stats:
        ((runs, reviewed, first_pass),) = self._rows(
            "count(*), count(first_verdict), count(*) FILTER (WHERE first_verdict = 'READY_FOR_MERGE') FROM chosen"
        )
        outcomes = self._tally("status, count(*) FROM status WHERE ref IN (SELECT ref FROM chosen)")
        waiting = self._tally("kind, round(total(took), 3) FROM times")
        working = waiting.pop("working", 0.0)
        total, merged = Spending("total", *self._rows(f"{SPENDING} FROM attempts")[0]), outcomes.get("merged", 0)
        return Stats(
            since=self._since,
            label=self._label,
            issues=sum(outcomes.values()),
            runs=runs,
            outcomes=outcomes,
            reviewed=reviewed,
            first_pass=first_pass,
            first_pass_rate=first_pass / reviewed if reviewed else None,
            loops=self._rows(f"{LOOPS} FROM attempts")[0][0],
            working_seconds=working,
            waiting_seconds=round(sum(waiting.values()), 3),
            waiting=waiting,
            total=total,
            by_phase=self._spending("phase", COSTLIEST),
            by_model=self._spending("coalesce(model, 'unknown')", COSTLIEST),
            by_label=self._spending("value", COSTLIEST, "attempts, json_each(labels)"),
            by_week=self._spending(MONDAY, "1"),
            merged=merged,
            cost_per_merged_usd=round(total.cost_usd / merged, 8) if merged else None,
            failures=self._tally("category, count(*) FROM chosen WHERE category != 'approval'"),
        )

    def runs(self) -> tuple[RunRow, ...]:
        times = "(SELECT round(total(took), 3) FROM times AS t WHERE (t.ref, t.run) = (c.ref, c.run) AND kind {})"
        rows = self._rows(f"""
            c.ref, json_extract(view, '$.title'), labels, c.run, cause, opened, c.ended, c.status, c.category,
            first_verdict, {times.format("= 'working'")}, {times.format("!= 'working'")}, {LOOPS}, {TOKENS_AND_COST}
            FROM chosen AS c JOIN status USING (ref)
            LEFT JOIN metrics AS m ON (m.ref, m.run) = (c.ref, c.run) AND outcome != 'running'
            GROUP BY seq ORDER BY seq
        """)
        return tuple(
            RunRow(ref, title, tuple(msgspec.json.decode(labels)), *rest) for ref, title, labels, *rest in rows
        )

    def _spending(self, name: str, order: str, source: str = "attempts") -> tuple[Spending, ...]:
        return tuple(
            Spending(*row) for row in self._rows(f"{name}, {SPENDING} FROM {source} GROUP BY 1 ORDER BY {order}")
        )

    def _tally(self, query: str) -> dict[Any, Any]:
        return dict(self._rows(f"{query} GROUP BY 1 ORDER BY 2 DESC, 1"))

    def _rows(self, query: str) -> list[Any]:
        return self._db.execute(f"{CHOSEN} SELECT {query}", self._values).fetchall()

"""The figures of `sequantctl stats`, added up from the `runs`, `spans` and `metrics` tables."""

import sqlite3
from datetime import date, datetime
from typing import Any

import msgspec

from sequantd.model.events import timestamp
from sequantd.model.refs import IssueRef
from sequantd.projections.runs import WORKING
from sequantd.projections.side_runs import is_side_run
from sequantd.protocol import Pairing, RunRow, Spending, Stats

# What triage costs is added up with the rest. But a triage is no run of its issue, and is not counted as one.
PAID_FOR = "opened >= :since AND (:label = '' OR :label IN (SELECT value FROM json_each(labels)))"
SELECTED = f"{PAID_FOR} AND NOT {is_side_run('ref')}"
TOKENS_AND_COST = """
    coalesce(sum(input_tokens), 0), coalesce(sum(output_tokens), 0), coalesce(sum(cache_read_tokens), 0),
    coalesce(sum(cache_write_tokens), 0), round(total(round(cost_usd, 8)), 8)
"""
# The length of the spans `s`. One that is still open counts up to now.
SECONDS = "round(total(max(0, round(86400 * (julianday(coalesce(s.ended, :now)) - julianday(s.started)), 3))), 3)"
MONDAY = "date(closed, 'weekday 0', '-6 days')"

COUNTS = f"""
SELECT count(*), count(first_verdict), count(*) FILTER (WHERE first_verdict = 'READY_FOR_MERGE'),
    coalesce(sum(merges), 0), coalesce(sum(unedited), 0)
FROM runs WHERE {SELECTED}
"""
LOOPS = f"SELECT count(*) FROM runs JOIN metrics USING (ref, run) WHERE {SELECTED} AND phase = 'loop' AND attempt = 1"
# An issue counts if its latest run is selected.
OUTCOMES = f"""
SELECT status.status, count(*) FROM runs JOIN status USING (ref)
WHERE {SELECTED} AND run = json_extract(view, '$.run')
GROUP BY 1 ORDER BY 2 DESC, 1
"""
FAILURES = f"""
SELECT category, count(*) FROM runs WHERE {SELECTED} AND category != 'approval'
GROUP BY 1 ORDER BY 2 DESC, 1
"""
TIMES = f"""
SELECT kind, {SECONDS} AS seconds FROM runs JOIN spans AS s USING (ref, run) WHERE {SELECTED}
GROUP BY kind HAVING seconds > 0 ORDER BY seconds DESC, count(s.ended) DESC, kind
"""
SECONDS_OF_RUN = f"SELECT {SECONDS} FROM spans AS s WHERE (s.ref, s.run) = (r.ref, r.run)"
PAIRINGS = f"""
SELECT written_by, reviewed_by, count(*), count(first_verdict),
    count(*) FILTER (WHERE first_verdict = 'READY_FOR_MERGE')
FROM runs WHERE {SELECTED} AND (written_by != '[]' OR reviewed_by IS NOT NULL)
GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2
"""
# The columns are in the order of the fields of `RunRow`.
RUNS = f"""
SELECT ref, json_extract(view, '$.title'), labels, run, cause, opened, r.ended, r.status, r.category, first_verdict,
    ({SECONDS_OF_RUN} AND kind = 'working'), ({SECONDS_OF_RUN} AND kind != 'working'),
    count(*) FILTER (WHERE phase = 'loop' AND attempt = 1), {TOKENS_AND_COST},
    count(*) FILTER (WHERE outcome != 'running' AND cost_usd IS NULL)
FROM runs AS r JOIN status USING (ref) LEFT JOIN metrics USING (ref, run) WHERE {SELECTED} GROUP BY seq ORDER BY seq
"""


class Selection:
    """The runs that were opened since a day and had a label. Either condition may be None."""

    def __init__(self, connection: sqlite3.Connection, now: datetime, since: date | None, label: str | None) -> None:
        self._connection = connection
        self._since = since
        self._label = label
        self._values = {"now": timestamp(now), "since": str(since or ""), "label": (label or "").lower()}

    def stats(self) -> Stats:
        """Return the totals over the selected runs."""
        ((runs, reviewed, first_pass, merged, unedited),) = self._rows(COUNTS)
        ((loops,),) = self._rows(LOOPS)
        outcomes = dict(self._rows(OUTCOMES))
        waiting = dict(self._rows(TIMES))
        working = waiting.pop(WORKING, 0.0)
        total = self._total_spending()
        first_pass_rate = None
        if reviewed:
            first_pass_rate = first_pass / reviewed
        cost_per_merged = None
        unedited_rate = None
        if merged:
            unedited_rate = unedited / merged
            cost_per_merged = round(total.cost_usd / merged, 8)
        return Stats(
            since=self._since,
            label=self._label,
            issues=sum(outcomes.values()),
            runs=runs,
            outcomes=outcomes,
            reviewed=reviewed,
            first_pass=first_pass,
            first_pass_rate=first_pass_rate,
            loops=loops,
            working_seconds=working,
            waiting_seconds=round(sum(waiting.values()), 3),
            waiting=waiting,
            total=total,
            by_phase=self._spending("phase"),
            by_model=self._spending("coalesce(nullif(model, ''), 'unknown')"),
            by_label=self._spending("label.value", join="JOIN json_each(labels) AS label"),
            by_week=tuple(sorted(self._spending(MONDAY), key=lambda week: week.name)),
            merged=merged,
            cost_per_merged_usd=cost_per_merged,
            failures=dict(self._rows(FAILURES)),
            merged_unedited=unedited,
            merged_unedited_rate=unedited_rate,
            by_agent=self._spending("agent"),
            pairings=self._pairings(),
        )

    def runs(self) -> tuple[RunRow, ...]:
        """Return a row for each selected run, oldest first."""
        rows = self._rows(RUNS)
        return tuple(
            RunRow(IssueRef(ref), title, tuple(msgspec.json.decode(labels)), *rest)
            for ref, title, labels, *rest in rows
        )

    def _pairings(self) -> tuple[Pairing, ...]:
        """Group the runs by who wrote and who reviewed, the commonest first."""
        return tuple(Pairing(tuple(msgspec.json.decode(authors)), *rest) for authors, *rest in self._rows(PAIRINGS))

    def _total_spending(self) -> Spending:
        groups = self._spending("'total'")
        if not groups:
            return Spending("total")
        return groups[0]

    def _spending(self, name: str, join: str = "") -> tuple[Spending, ...]:
        """Add up the attempts that are over, grouped by the SQL expression `name`, the costliest first."""
        rows = self._rows(f"""
            SELECT {name}, count(*), count(*) - count(cost_usd), round(total(round(duration, 3)), 3), {TOKENS_AND_COST}
            FROM runs JOIN metrics USING (ref, run) {join}
            WHERE {PAID_FOR} AND outcome != 'running'
            GROUP BY 1
        """)
        groups = [Spending(*row) for row in rows]
        return tuple(sorted(groups, key=lambda group: (-group.cost_usd, -group.attempts, group.name)))

    def _rows(self, query: str) -> list[Any]:
        return self._connection.execute(query, self._values).fetchall()

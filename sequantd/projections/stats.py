"""Figures over the runs that were opened since a day, or that had a label."""

from collections import Counter, defaultdict
from datetime import date, datetime
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlite_utils import Database

from sequantd.projections.runs import WORKING
from sequantd.protocol import RunRow, Spending, Stats
from sequantd.workflow.events import timestamp

TOKENS_AND_COST = """
    coalesce(sum(input_tokens), 0), coalesce(sum(output_tokens), 0), coalesce(sum(cache_read_tokens), 0),
    coalesce(sum(cache_write_tokens), 0), round(total(cost_usd), 8)
"""
SUMS = f"""
SELECT figure, name, sum(count), sum(unknown_costs), round(total(seconds), 3), {TOKENS_AND_COST} FROM sums
WHERE label = :label AND day BETWEEN :since AND iif(:since = '', '', '9999')
GROUP BY 1, 2 HAVING sum(count) > 0 ORDER BY total(cost_usd) DESC, sum(count) DESC, name
"""
CHOSEN = "opened >= :since AND (:label = '' OR :label IN (SELECT value FROM json_each(labels)))"
SECONDS = "round(total(max(0, round(86400 * (julianday(coalesce(s.ended, :now)) - julianday(s.started)), 3))), 3)"
UNDER_WAY = f"""
SELECT kind, {SECONDS} FROM spans AS s INDEXED BY spans_open CROSS JOIN runs USING (ref, run)
WHERE s.ended IS NULL AND {CHOSEN} GROUP BY 1
"""
OF_THE_RUN = f"SELECT {SECONDS} FROM spans AS s WHERE (s.ref, s.run) = (r.ref, r.run)"
RUNS = f"""
SELECT ref, json_extract(view, '$.title'), labels, run, cause, opened, r.ended, r.status, r.category, first_verdict,
    ({OF_THE_RUN} AND kind = 'working'), ({OF_THE_RUN} AND kind != 'working'),
    count(*) FILTER (WHERE phase = 'loop' AND attempt = 1), {TOKENS_AND_COST}
FROM runs AS r JOIN status USING (ref) LEFT JOIN metrics USING (ref, run) WHERE {CHOSEN} GROUP BY seq ORDER BY seq
"""


class Selection:
    def __init__(self, db: Database, now: datetime, since: date | None, label: str | None) -> None:
        self._db, self._since, self._label = db, since, label
        self._values = {"now": timestamp(now), "since": str(since or ""), "label": (label or "").lower()}

    def stats(self) -> Stats:
        sums: dict[str, list[Spending]] = defaultdict(list)
        for figure, *row in self._rows(SUMS):
            sums[figure].append(Spending(*row))
        outcomes, verdicts, counts = (_counts(sums[figure]) for figure in ("outcome", "first verdict", "count"))
        times = Counter({each.name: each.seconds for each in sums["time"]}) + Counter(dict(self._rows(UNDER_WAY)))
        waiting = {kind: round(seconds, 3) for kind, seconds in times.most_common() if kind != WORKING}
        total, first_pass = next(iter(sums["total"]), Spending("")), verdicts["READY_FOR_MERGE"]
        return Stats(
            since=self._since,
            label=self._label,
            issues=outcomes.total(),
            runs=counts["runs"],
            outcomes=dict(outcomes),
            reviewed=verdicts.total(),
            first_pass=first_pass,
            first_pass_rate=first_pass / verdicts.total() if verdicts else None,
            loops=counts["loops"],
            working_seconds=round(float(times[WORKING]), 3),
            waiting_seconds=round(sum(waiting.values()), 3),
            waiting=dict(waiting),
            total=replace(total, name="total"),
            by_phase=tuple(sums["phase"]),
            by_model=tuple(sums["model"]),
            by_label=tuple(sums["label"]),
            by_week=tuple(sorted(sums["week"], key=lambda week: week.name)),
            merged=counts["merged"],
            cost_per_merged_usd=round(total.cost_usd / counts["merged"], 8) if counts["merged"] else None,
            failures=dict(_counts(sums["failure"])),
        )

    def runs(self) -> tuple[RunRow, ...]:
        rows = self._rows(RUNS)
        return tuple(
            RunRow(ref, title, tuple(msgspec.json.decode(labels)), *rest) for ref, title, labels, *rest in rows
        )

    def _rows(self, query: str) -> list[Any]:
        return self._db.execute(query, self._values).fetchall()


def _counts(rows: list[Spending]) -> Counter[Any]:
    return Counter({each.name: each.attempts for each in rows})

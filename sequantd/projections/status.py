"""The table that has a row for each issue: its view, and what the scheduler needs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from sqlite_utils import Database

from sequantd.model.events import Status, timestamp
from sequantd.model.relations import Relations
from sequantd.model.results import Wait, WaitReason
from sequantd.projections.view import resolved_at, view
from sequantd.protocol import IssueView
from sequantd.scheduler.schedule import Entry
from sequantd.workflow.state import State

DECODER = msgspec.json.Decoder(IssueView)
TIES = msgspec.json.Decoder(Relations)


def write(db: Database, state: State) -> None:
    run, work, shown = state.run, state.work, msgspec.json.encode(view(state)).decode()
    flags = (state.live or work.taken, bool(run.started), state.needs_actor, run.crashes, bool(work.worktree))
    row = (state.ref, state.status, run.position, *flags, run.target.project, run.options.slots, work.slot)
    ties = msgspec.json.encode(Relations(run.relations.dependencies, run.relations.group, run.relations.limit)).decode()
    resolved = resolved_at(state)
    more = (run.options.agent, run.flags.priority or 0, ties, run.target.checkout, resolved and timestamp(resolved))
    db.execute(f"INSERT OR REPLACE INTO status VALUES ({'?, ' * len(row + more)}?)", (*row, *more, shown))


def read(db: Database, refs: Sequence[str] | None) -> tuple[IssueView, ...]:
    """The given issues, or all of them, in queue order."""
    where, listed = "WHERE ref IN (SELECT value FROM json_each(?))", [msgspec.json.encode(refs).decode()]
    rows = db.execute(
        f"SELECT view FROM status {'' if refs is None else where} ORDER BY position", [] if refs is None else listed
    )
    return tuple(DECODER.decode(text) for (text,) in rows)


def resolved_checkouts(db: Database) -> list[tuple[str, str]]:
    """Return each checkout that has merged or abandoned issues, with the project of the earliest."""
    rows = db.execute(
        "SELECT checkout, project, min(resolved) FROM status WHERE resolved IS NOT NULL GROUP BY checkout"
    )
    return [(checkout, project) for checkout, project, _ in rows]


class Current(NamedTuple):
    views: tuple[IssueView, ...]
    unsent: dict[Status, int]
    hidden: int


def current(db: Database, since: Mapping[str, datetime | None], each: int | None) -> Current:
    """All but those that were resolved before their checkout's time, up to `each` of a status."""
    rows = db.execute("SELECT position, status, ref FROM status WHERE resolved IS NULL").fetchall()
    for checkout, time in since.items():
        query = "SELECT position, status, ref FROM status WHERE checkout = ? AND resolved >= ?"
        rows += db.execute(query, [checkout, timestamp(time) if time else ""])
    counts, refs = Counter[Status](), []
    for _, status, ref in sorted(rows):
        counts[status] += 1
        refs += [ref] if each is None or counts[status] <= each else []
    unsent = {status: count - each for status, count in counts.items() if each and count > each}
    (total,) = db.execute("SELECT count(*) FROM status").fetchone()
    return Current(read(db, refs), unsent, total - len(rows))


def github_refs(db: Database) -> list[str]:
    """Return the refs of all issues that are not task files."""
    return [ref for (ref,) in db.execute("SELECT ref FROM status WHERE ref NOT GLOB 'file:*'")]


def ref_at(db: Database, worktree: str) -> str | None:
    """Return the ref of the issue that has this worktree."""
    row = db.execute("SELECT ref FROM status WHERE json_extract(view, '$.worktree') = ?", [worktree]).fetchone()
    return row[0] if row else None


def statuses(db: Database, refs: Iterable[str]) -> dict[str, Status]:
    listed = msgspec.json.encode(list(refs)).decode()
    return dict(db.execute("SELECT ref, status FROM status WHERE ref IN (SELECT value FROM json_each(?))", [listed]))


def queue(db: Database) -> list[Entry]:
    rows = db.execute(
        "SELECT ref, position, active, started, crashes, begun, project, slots, slot, agent, priority, ties,"
        " reason, until, detail, behind FROM status LEFT JOIN waits USING (ref) WHERE live"
    )
    return [
        Entry(
            *(ref, position, bool(active), bool(started), _wait(*wait), crashes, bool(begun)),
            *(project, slots, slot, agent, priority, TIES.decode(ties)),
        )
        for ref, position, active, started, crashes, begun, project, slots, slot, agent, priority, ties, *wait in rows
    ]


def _wait(reason: WaitReason | None, until: str | None, detail: str, behind: str | None) -> Wait | None:
    return Wait(reason, datetime.fromisoformat(until) if until else None, detail, behind) if reason else None

"""The table that has a row for each issue: its view, and what the scheduler needs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from sqlite_utils import Database

from sequantd.model import codec
from sequantd.model.events import Status, timestamp
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Relations
from sequantd.model.results import Wait, WaitReason
from sequantd.projections.view import resolved_at, view
from sequantd.protocol import IssueView
from sequantd.scheduler.schedule import Entry
from sequantd.workflow.state import State

DECODER = msgspec.json.Decoder(IssueView, dec_hook=codec.from_text)
TIES = msgspec.json.Decoder(Relations, dec_hook=codec.from_text)


def write(db: Database, state: State) -> None:
    run = state.run
    shown = codec.encode(view(state)).decode()
    flags = (
        state.live or state.scheduling.taken,
        bool(state.scheduling.started),
        state.needs_actor,
        state.scheduling.crashes,
        bool(state.workspace.path),
    )
    row = (state.ref, state.status, run.position, *flags, run.target.project, run.options.slots, state.scheduling.slot)
    ties = codec.encode(Relations(run.relations.dependencies, run.relations.group, run.relations.limit)).decode()
    resolved = resolved_at(state)
    more = (run.options.agent, run.flags.priority or 0, ties, run.target.checkout, resolved and timestamp(resolved))
    values = (*row, *more, state.needs_cleanup, shown)
    db.execute(f"INSERT OR REPLACE INTO status VALUES ({', '.join('?' * len(values))})", values)


def read(db: Database, refs: Sequence[str] | None) -> tuple[IssueView, ...]:
    """The given issues, or all of them, in queue order."""
    where, listed = "WHERE ref IN (SELECT value FROM json_each(?))", [codec.encode(refs).decode()]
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


def all_refs(db: Database) -> list[IssueRef]:
    return [IssueRef(ref) for (ref,) in db.execute("SELECT ref FROM status")]


def ref_at(db: Database, worktree: str) -> IssueRef | None:
    """Return the ref of the issue that has this worktree."""
    row = db.execute("SELECT ref FROM status WHERE json_extract(view, '$.worktree') = ?", [worktree]).fetchone()
    return IssueRef(row[0]) if row else None


def statuses(db: Database, refs: Iterable[str]) -> dict[IssueRef, Status]:
    listed = codec.encode(list(refs)).decode()
    rows = db.execute("SELECT ref, status FROM status WHERE ref IN (SELECT value FROM json_each(?))", [listed])
    return {IssueRef(ref): status for ref, status in rows}


def queue(db: Database) -> list[Entry]:
    rows = db.execute(
        "SELECT ref, position, active, started, crashes, begun, project, slots, slot, agent, priority, ties,"
        " reason, until, detail, behind FROM status LEFT JOIN waits USING (ref) WHERE live"
    )
    return [
        Entry(
            *(IssueRef(ref), position, bool(active), bool(started), _wait(*wait), crashes, bool(begun)),
            *(project, slots, slot, agent, priority, TIES.decode(ties)),
        )
        for ref, position, active, started, crashes, begun, project, slots, slot, agent, priority, ties, *wait in rows
    ]


def _wait(reason: WaitReason | None, until: str | None, detail: str, behind: str | None) -> Wait | None:
    return (
        Wait(reason, datetime.fromisoformat(until) if until else None, detail, IssueRef(behind) if behind else None)
        if reason
        else None
    )

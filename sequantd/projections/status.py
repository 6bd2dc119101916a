"""The `status` table, which has a row for each issue: its view, and what the scheduler needs to know of it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace
from sqlite_utils import Database

from sequantd.model import codec
from sequantd.model.events import timestamp
from sequantd.model.forge_words import ForgeWords
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Relations
from sequantd.model.statuses import Status
from sequantd.projections import waits
from sequantd.projections.advice import Advice, advise
from sequantd.projections.side_runs import is_side_run
from sequantd.projections.view import resolved_at, view
from sequantd.protocol import IssueView
from sequantd.scheduler.schedule import Entry
from sequantd.workflow import visibility
from sequantd.workflow.agent_choice import next_agents
from sequantd.workflow.state import State

IS_ISSUE = f"NOT {is_side_run('ref')}"


class Listing(NamedTuple):
    """The issues that `sequantctl status` lists, and how many it leaves out."""

    views: tuple[IssueView, ...]
    over_limit: dict[Status, int]
    hidden: int  # resolved too long ago


def write(db: Database, state: State) -> None:
    run = state.run
    scheduling = state.scheduling
    row = {
        "ref": state.ref,
        "status": state.status,
        "position": run.position,
        "live": state.live or scheduling.taken,
        "started": scheduling.started is not None,
        "active": state.needs_actor,
        "crashes": scheduling.crashes,
        "begun": bool(state.workspace.path),
        "project": run.target.project,
        "slots": run.options.slots,
        "slot": scheduling.slot,
        "agent": run.options.agent,
        "next_agents": _json(next_agents(state)),
        "priority": run.flags.priority or 0,
        "ties": _json(Relations(run.relations.dependencies, run.relations.group, run.relations.limit)),
        "checkout": run.target.checkout,
        "resolved": None,
        "needs_cleanup": state.needs_cleanup,
        "unreviewed": visibility.awaits_first_review(state),
        "review_limit": visibility.unreviewed_limit(state),
        "forge": _json(run.target.forge),
        "label_due": visibility.status_label_is_due(state),
        "advice": _json(advise(state)),
        "advice_in_full": _json(advise(state, full_refs=True)),
        "view": _json(view(state)),
    }
    resolved = resolved_at(state)
    if resolved:
        row["resolved"] = timestamp(resolved)
    columns = ", ".join(row)
    placeholders = ", ".join(f":{column}" for column in row)
    db.execute(f"INSERT OR REPLACE INTO status ({columns}) VALUES ({placeholders})", row)


def read(db: Database, refs: Sequence[str] | None, *, full_refs: bool) -> tuple[IssueView, ...]:
    """Return the views of the given issues, or of all for None, in queue order. See `advise` for `full_refs`."""
    advice_column = "advice_in_full" if full_refs else "advice"
    query = f"""
        SELECT issue.view, issue.{advice_column}, blocker.status
        FROM status AS issue
        LEFT JOIN waits ON waits.ref = issue.ref
        LEFT JOIN status AS blocker ON blocker.ref = waits.behind
    """
    values = []
    if refs is None:
        query += f" WHERE NOT {is_side_run('issue.ref')}"
    else:
        query += " WHERE issue.ref IN (SELECT value FROM json_each(?))"
        values.append(_json(refs))

    views = []
    for view_json, advice_json, blocker_status in db.execute(f"{query} ORDER BY issue.position", values):
        advice = codec.decode(advice_json, Advice)
        views.append(replace(codec.decode(view_json, IssueView), next=advice.message(blocker_status)))
    return tuple(views)


def repositories(db: Database) -> dict[str, ForgeWords]:
    """Return the name of each repository that has an issue, with the words of its forge."""
    found = {}
    for ref, forge_json in db.execute(f"SELECT ref, forge FROM status WHERE {IS_ISSUE} ORDER BY position"):
        repo = IssueRef(ref).repo
        if repo:
            found[str(repo)] = codec.decode(forge_json, ForgeWords)
    return found


def resolved_checkouts(db: Database) -> list[tuple[str, str]]:
    """Return each checkout that has merged or abandoned issues, with the project of the earliest."""
    rows = db.execute(
        "SELECT checkout, project, min(resolved) FROM status WHERE resolved IS NOT NULL GROUP BY checkout"
    )
    return [(checkout, project) for checkout, project, _ in rows]


def listing(db: Database, cutoffs: Mapping[str, datetime | None], limit: int | None, *, full_refs: bool) -> Listing:
    """List the issues, up to `limit` of each status, without those that were resolved before their checkout's cutoff.

    A cutoff of None keeps all of a checkout's issues.
    """
    rows = db.execute(f"SELECT position, status, ref FROM status WHERE resolved IS NULL AND {IS_ISSUE}").fetchall()
    for checkout, cutoff in cutoffs.items():
        earliest = ""  # sorts before every timestamp
        if cutoff:
            earliest = timestamp(cutoff)
        query = "SELECT position, status, ref FROM status WHERE checkout = ? AND resolved >= ?"
        rows += db.execute(query, [checkout, earliest])

    by_status = defaultdict(list)
    for _, status, ref in sorted(rows):
        by_status[status].append(ref)
    refs = []
    over_limit = {}
    for status, members in by_status.items():
        listed = members[:limit]
        refs += listed
        if len(listed) < len(members):
            over_limit[status] = len(members) - len(listed)

    (total,) = db.execute(f"SELECT count(*) FROM status WHERE {IS_ISSUE}").fetchone()
    return Listing(read(db, refs, full_refs=full_refs), over_limit, hidden=total - len(rows))


def blocked(db: Database) -> list[IssueRef]:
    query = f"SELECT ref FROM status WHERE status = 'blocked' AND {IS_ISSUE} ORDER BY position"
    return [IssueRef(ref) for (ref,) in db.execute(query)]


def side_runs(db: Database) -> list[IssueRef]:
    return [IssueRef(ref) for (ref,) in db.execute(f"SELECT ref FROM status WHERE NOT {IS_ISSUE} ORDER BY position")]


def cleanups_due(db: Database) -> list[IssueRef]:
    return [IssueRef(ref) for (ref,) in db.execute("SELECT ref FROM status WHERE needs_cleanup ORDER BY position")]


def status_labels_due(db: Database) -> list[IssueRef]:
    return [IssueRef(ref) for (ref,) in db.execute("SELECT ref FROM status WHERE label_due ORDER BY position")]


def unreviewed(db: Database) -> dict[str, int]:
    """Return how many pull requests of each project wait for a first review."""
    return dict(db.execute("SELECT project, count(*) FROM status WHERE unreviewed GROUP BY project"))


def ref_at(db: Database, worktree: str) -> IssueRef | None:
    """Return the ref of the issue that has this worktree."""
    query = f"SELECT ref FROM status WHERE json_extract(view, '$.worktree') = ? AND {IS_ISSUE}"
    row = db.execute(query, [worktree]).fetchone()
    if row is None:
        return None
    return IssueRef(row[0])


def statuses(db: Database, refs: Iterable[str]) -> dict[IssueRef, Status]:
    """Return the status of each of these issues that is in the log."""
    query = "SELECT ref, status FROM status WHERE ref IN (SELECT value FROM json_each(?))"
    return {IssueRef(ref): status for ref, status in db.execute(query, [_json(list(refs))])}


def queue(db: Database) -> list[Entry]:
    """Return what the scheduler needs to know of each issue that has an open run or is taken."""
    rows = db.query("""
        SELECT ref, position, active, started, crashes, begun, project, slots, slot, next_agents, priority, ties,
            review_limit, forge, reason, until, detail, behind, since
        FROM status LEFT JOIN waits USING (ref) WHERE live
    """)
    return [_entry(row) for row in rows]


def _entry(row: Mapping[str, Any]) -> Entry:
    return Entry(
        ref=IssueRef(row["ref"]),
        position=row["position"],
        active=bool(row["active"]),
        started=bool(row["started"]),
        wait=waits.from_row(row),
        waiting_since=waits.since(row),
        crashes=row["crashes"],
        begun=bool(row["begun"]),
        project=row["project"],
        slots=row["slots"],
        slot=row["slot"],
        agents=codec.decode(row["next_agents"], tuple[str, ...]),
        priority=row["priority"],
        relations=codec.decode(row["ties"], Relations),
        unreviewed_limit=row["review_limit"],
        forge=codec.decode(row["forge"], ForgeWords),
    )


def _json(value: object) -> str:
    return codec.encode(value).decode()

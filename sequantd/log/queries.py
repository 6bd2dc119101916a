"""The reading half of `Log`: queries of the events and of their projections."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import trio
from sqlite_utils import Database

from sequantd.log.errors import ErrorTranslator
from sequantd.log.format import open_read_only
from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.forge_words import DEFAULT_WORDS, ForgeWords
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.statuses import Status
from sequantd.projections import metrics, runs, status, watches
from sequantd.projections.side_runs import is_side_run
from sequantd.projections.stats import Selection
from sequantd.projections.view import view
from sequantd.protocol import EventView, IssueView, StatsReply, StatsRequest
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.scheduler.schedule import Entry
from sequantd.workflow.state import State
from sequantd.workflow.watch import Watch

E = TypeVar("E", bound=ev.Event)
Clock = Callable[[], datetime]


class Queries:
    """Reads an open log. SQLite's errors come out as `LogDamaged` or `LogUnwritable`."""

    def __init__(self, path: Path, db: Database, translate_errors: ErrorTranslator, clock: Clock) -> None:
        self._path = path
        self._db = db
        self._translate_errors = translate_errors
        self._clock = clock
        self._repositories: dict[str, ForgeWords] = {}  # those of the issues in the log, by name

    @property
    def _numbers_are_ambiguous(self) -> bool:
        """Whether issues need their full refs. A bare number means the issue of whatever directory it is typed in."""
        return len(self._repositories) > 1

    def _rows(self, sql: str, *values: object) -> list[Any]:
        with self._translate_errors:
            return self._db.execute(sql, values).fetchall()

    # Events

    def records(self, ref: str) -> Iterator[ev.Record]:
        """Yield the events of one stream, oldest first."""
        rows = self._rows("SELECT seq, time, type, data FROM events WHERE stream = ? ORDER BY version", ref)
        return self._decoded(ref, rows)

    def records_of_type(self, ref: str, kind: type[ev.Event]) -> Iterator[ev.Record]:
        """Yield one stream's events of one type, oldest first."""
        query = "SELECT seq, time, type, data FROM events WHERE stream = ? AND type = ? ORDER BY version"
        return self._decoded(ref, self._rows(query, ref, ev.type_name(kind)))

    def events_of_type(self, ref: str, kind: type[E]) -> list[E]:
        """Do as `records_of_type` does, but return only the events."""
        return [record.event for record in self.records_of_type(ref, kind) if isinstance(record.event, kind)]

    def first_logged(self, ref: str) -> datetime | None:
        """Return when the stream's first event was logged, or None if it has none."""
        rows = self._rows("SELECT time FROM events WHERE stream = ? ORDER BY seq LIMIT 1", ref)
        if not rows:
            return None
        return datetime.fromisoformat(rows[0][0])

    def history(self, ref: str) -> Iterator[ev.Record]:
        """Yield the events of one stream that its state, its projections and its timeline depend on.

        Most of a long stream is `progress` lines, and one that is followed by another has no effect on any of them.
        """
        query = """
            SELECT seq, time, type, data FROM events AS event WHERE stream = ?1 AND (type != ?2 OR ?2 IS NOT (
                SELECT type FROM events WHERE stream = ?1 AND version = event.version + 1
            )) ORDER BY version
        """
        return self._decoded(ref, self._rows(query, ref, ev.type_name(ev.Progress)))

    def _decoded(self, ref: str, rows: list[Any]) -> Iterator[ev.Record]:
        for seq, time, type_name, data in rows:
            try:
                event = codec.decode(data, ev.EVENT_TYPES[type_name])
                yield ev.Record(seq, datetime.fromisoformat(time), ref, event)
            except (KeyError, ValueError, msgspec.DecodeError) as error:
                raise self._translate_errors.damaged(f"event {seq} cannot be read ({error})") from error

    def read(self, after: int, limit: int, refs: Sequence[str], types: Sequence[str]) -> list[EventView]:
        """Return up to `limit` events that follow the seq `after`.

        Empty `types` match all but a backtest's trials, and empty `refs` every event that is not of a side run.
        """
        conditions, values = _event_filter(refs, types)
        query = f"SELECT seq, time, stream, run, type, data FROM events WHERE seq > ? {conditions} ORDER BY seq LIMIT ?"
        views = []
        for seq, time, stream, run, type_name, data in self._rows(query, after, *values, limit):
            fields = msgspec.json.decode(data)
            ref = None
            number = None
            repo = None
            if stream != DAEMON:
                ref = IssueRef(stream)
                number = ref.number
                repo = ref.repo
            elif ev.EVENT_TYPES.get(type_name) is ev.CommandReceived:
                repo = codec.convert(fields["repo"], Repo)
            event = EventView(
                seq=seq,
                time=time,
                ref=ref,
                issue=number,
                run=run,
                type=type_name,
                data=fields,
                ambiguous=bool(number) and self._numbers_are_ambiguous,
                forge=self._words_unless_default(repo),
            )
            views.append(event)
        return views

    def _words_unless_default(self, repo: Repo | None) -> ForgeWords | None:
        words = self._repositories.get(str(repo))
        if words == DEFAULT_WORDS:
            return None
        return words

    def before_last(self, count: int, refs: Sequence[str], types: Sequence[str]) -> int:
        """Return the `after` from which `read` gives the last `count` matching events."""
        conditions, values = _event_filter(refs, types)
        query = f"SELECT seq FROM events WHERE true {conditions} ORDER BY seq DESC LIMIT 1 OFFSET ?"
        rows = self._rows(query, *values, count)
        if not rows:
            return 0
        return int(rows[0][0])

    # Issues

    def views(self, refs: Sequence[str] | None = None) -> tuple[IssueView, ...]:
        """Return the views of the given issues, or of all for None, in queue order."""
        with self._translate_errors:
            return status.read(self._db, refs, full_refs=self._numbers_are_ambiguous)

    def view_of(self, state: State) -> IssueView:
        """Return the view of a state that need not be in the log, as in a dry run."""
        if state.wait and state.wait.behind:
            blocker = state.wait.behind
            return view(state, self.statuses([blocker]).get(blocker))
        return view(state)

    def resolved_checkouts(self) -> list[tuple[str, str]]:
        """Return each checkout that has resolved issues, with its project."""
        with self._translate_errors:
            return status.resolved_checkouts(self._db)

    def current_views(self, cutoffs: Mapping[str, datetime | None], limit: int | None) -> status.Listing:
        """List the open and the recently resolved issues, up to `limit` of each status.

        `cutoffs` may have a time for a checkout. Issues there that were resolved before it are left out.
        """
        cutoffs = {checkout: cutoffs.get(checkout) for checkout, _ in self.resolved_checkouts()}
        with self._translate_errors:
            return status.listing(self._db, cutoffs, limit, full_refs=self._numbers_are_ambiguous)

    def queue(self) -> list[Entry]:
        """Return the scheduler's entry for each issue that has an open run or is taken."""
        with self._translate_errors:
            return status.queue(self._db)

    def ref_at(self, worktree: Path) -> IssueRef | None:
        """Return the ref of the issue that has this worktree."""
        with self._translate_errors:
            return status.ref_at(self._db, str(worktree))

    def statuses(self, refs: Iterable[str]) -> dict[IssueRef, Status]:
        """Return the status of each of these issues that is in the log."""
        with self._translate_errors:
            return status.statuses(self._db, refs)

    def watches(self, ref: str | None = None) -> list[Watch]:
        """Return what the poller watches on the forge, for one issue or for all."""
        with self._translate_errors:
            return watches.read(self._db, ref)

    def blocked(self) -> list[IssueRef]:
        """Return the blocked issues, in queue order."""
        with self._translate_errors:
            return status.blocked(self._db)

    def side_runs(self) -> list[IssueRef]:
        """Return the refs of triage and of backtests, which no listing has, in queue order."""
        with self._translate_errors:
            return status.side_runs(self._db)

    def cleanups_due(self) -> list[IssueRef]:
        """Return the issues whose state `needs_cleanup`, in queue order."""
        with self._translate_errors:
            return status.cleanups_due(self._db)

    def status_labels_due(self) -> list[IssueRef]:
        """Return the issues whose status label has to be changed, in queue order."""
        with self._translate_errors:
            return status.status_labels_due(self._db)

    def unreviewed(self) -> dict[str, int]:
        """Return how many pull requests of each project wait for a first review."""
        with self._translate_errors:
            return status.unreviewed(self._db)

    # Runs and their cost

    def spent_since(self, time: datetime) -> float:
        """Return the cost in US dollars of the attempts that have ended since then."""
        with self._translate_errors:
            return metrics.spent_since(self._db, time)

    def unknown_costs_since(self, time: datetime) -> int:
        """Return how many of the attempts that have ended since then reported no cost."""
        with self._translate_errors:
            return metrics.unknown_costs_since(self._db, time)

    def latest_runs(self, count: int, id_prefix: str) -> list[tuple[IssueRef, int]]:
        """Return the ref and number of the latest runs whose id starts with the prefix, oldest first."""
        with self._translate_errors:
            return runs.latest(self._db, count, id_prefix)

    def is_imported(self, ref: str, run: int) -> bool:
        """Return whether `sequantctl import` made this run."""
        with self._translate_errors:
            return runs.is_imported(self._db, ref, run)

    async def compute_stats(self, request: StatsRequest) -> StatsReply:
        """Add up the runs that the request selects. That takes seconds on a long log, so it is done in a thread."""
        now = self._clock()
        with self._translate_errors:
            return await trio.to_thread.run_sync(_compute_stats, self._path, request, now, abandon_on_cancel=True)


def _compute_stats(path: Path, request: StatsRequest, now: datetime) -> StatsReply:
    with open_read_only(path) as connection:
        # Appends go on meanwhile. In one transaction all the queries see the same log, so their figures agree.
        connection.execute("BEGIN")
        selection = Selection(connection, now, request.since, request.label)
        if request.rows:
            return StatsReply(selection.stats(), selection.runs())
        return StatsReply(selection.stats())


def _event_filter(refs: Sequence[str], types: Sequence[str]) -> tuple[str, list[str]]:
    """Return SQL conditions, each starting with AND, and the values for their placeholders."""
    conditions = []
    if not refs:
        conditions.append(f"AND NOT {is_side_run('stream')}")
    if not types:
        # A backtest's judge expects many of its trials to fail.
        is_trial = "type IN ('trial_started', 'trial_ended')"
        conditions.append(f"AND NOT ({is_trial} AND json_extract(data, '$.backtest') IS 1)")
    for column, values in (("stream", refs), ("type", types)):
        if values:
            placeholders = ", ".join("?" for _ in values)
            conditions.append(f"AND {column} IN ({placeholders})")
    return " ".join(conditions), [*refs, *types]

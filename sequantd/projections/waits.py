"""The `waits` table: which issues are waiting, for what, and until when."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlite_utils import Database

from sequantd.model.refs import IssueRef
from sequantd.model.results import Wait
from sequantd.workflow.state import State


def write(db: Database, state: State) -> None:
    wait = state.wait
    if wait is None:
        db.execute("DELETE FROM waits WHERE ref = ?", (state.ref,))
        return
    row = (state.ref, wait.reason, _text(wait.until), wait.detail, wait.behind, _text(state.scheduling.waiting_since))
    db.execute("INSERT OR REPLACE INTO waits VALUES (?, ?, ?, ?, ?, ?)", row)


def from_row(row: Mapping[str, Any]) -> Wait | None:
    """Return the wait in a row that has this table's columns, or None if an outer join found none."""
    if row["reason"] is None:
        return None
    behind = None
    if row["behind"]:
        behind = IssueRef(row["behind"])
    return Wait(row["reason"], _time(row["until"]), row["detail"], behind)


def since(row: Mapping[str, Any]) -> datetime | None:
    """Return when the wait in such a row began."""
    return _time(row["since"])


def _text(time: datetime | None) -> str | None:
    if time is None:
        return None
    return time.isoformat()


def _time(text: str | None) -> datetime | None:
    if text is None:
        return None
    return datetime.fromisoformat(text)

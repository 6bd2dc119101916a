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
    until = None
    if wait.until:
        until = wait.until.isoformat()
    row = (state.ref, wait.reason, until, wait.detail, wait.behind)
    db.execute("INSERT OR REPLACE INTO waits VALUES (?, ?, ?, ?, ?)", row)


def from_row(row: Mapping[str, Any]) -> Wait | None:
    """Return the wait in a row that has this table's columns, or None if an outer join found none."""
    if row["reason"] is None:
        return None
    until = None
    if row["until"]:
        until = datetime.fromisoformat(row["until"])
    behind = None
    if row["behind"]:
        behind = IssueRef(row["behind"])
    return Wait(row["reason"], until, row["detail"], behind)

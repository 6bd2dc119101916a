"""Telling issues from side runs in SQL. `model/refs.py` says what a side run is, and how its ref begins."""


def is_side_run(column: str) -> str:
    """Return the condition that a column holds the ref of a side run."""
    return f"({column} GLOB 'triage@*' OR {column} GLOB 'backtest-*@*')"

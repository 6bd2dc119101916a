"""Tables derived from the log. Status, waits and watches follow a stream's state, and the others its events."""

TABLES = ("status", "waits", "watches", "metrics", "runs", "spans", "account")

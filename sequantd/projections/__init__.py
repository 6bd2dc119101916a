"""Tables derived from the log. Status, waits and watches follow a stream's state; metrics follow its events."""

TABLES = ("status", "waits", "watches", "metrics")

"""Tables derived from the log. Status and waits follow a stream's state; metrics follow its events."""

TABLES = ("status", "waits", "metrics")

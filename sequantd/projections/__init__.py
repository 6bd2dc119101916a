"""Tables that are derived from the events, and can be dropped and rebuilt at any time.

`status`, `waits` and `watches` are written from an issue's state, and the others from single events.
"""

TABLES = ("status", "waits", "watches", "metrics", "runs", "spans", "account")

# Add one when a table's columns, or the JSON in them, change in shape or meaning.
# Opening a log rebuilds its projections if any other version wrote them, whether older or newer.
VERSION = 13

"""Asking the forge for news, logging it, and opening the runs that it calls for.

`poller.py` is the loop, and `repository.py` has the order of one repository's poll. No cursor is stored: each poll
compares what the forge shows with what the log says, so nothing is missed while the daemon is down.
"""

"""Starting other programs, so that each sees only what it should and none outlives its step. Begin at `runner.py`."""

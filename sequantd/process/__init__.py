"""Starting other programs so that none outlives its step."""

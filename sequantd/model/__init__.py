"""Frozen data: the events, and the values that they hold. It decides nothing and does no I/O."""

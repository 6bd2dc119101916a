"""Which issues may work now, and what the others wait for. It does no I/O."""

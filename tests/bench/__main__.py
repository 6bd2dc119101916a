"""`make bench`, or some of it: `python -m tests.bench scale clients`."""

import sys
from importlib import import_module

from tests.bench.measure import heading

heading()
for name in sys.argv[1:] or ("pipeline", "network", "clients", "scale", "footprint", "ending", "texts", "stalls"):
    import_module(f"tests.bench.{name}").run()

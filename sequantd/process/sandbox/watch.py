"""Finds out whether the allow-list or a limit made a sandboxed program fail, and says so in its output."""

import time

from sequantd.model.limits import LimitReached
from sequantd.process.sandbox.bubblewrap import Sandbox
from sequantd.process.sandbox.closed_network import network_hint


class Watch:
    """Make one just before a program starts. What the issue's other programs do meanwhile counts too."""

    def __init__(self, sandbox: Sandbox | None) -> None:
        self._network = sandbox.network if sandbox else None
        self._limits = sandbox.limits if sandbox else None
        self._started = time.monotonic()
        self._counts = self._limits.counts() if self._limits else {}

    def limit_reached(self, output: str) -> LimitReached | None:
        """Return the limit at which the program failed, if it did at one."""
        if self._limits is None:
            return None
        return self._limits.reached(self._counts, output)

    def notes(self, output: str) -> str:
        """Return the paragraphs to add to the output of the program, which has failed."""
        notes = ""
        if self._network:
            hint = network_hint(self._network.refused_since(self._started), output)
            if hint:
                notes += f"\n\n{hint}"
        reached = self.limit_reached(output)
        if reached:
            notes += f"\n\nThis {reached.outcome}. {reached.remedy}."
        return notes

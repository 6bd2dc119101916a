"""The limits on a sandbox's resources."""

from typing import Literal

from sequantd.model.value import Value

Limit = Literal["memory", "processes", "tmp"]


class LimitReached(Value):
    """A limit that a program ran into. `value` is in megabytes, or counts processes."""

    limit: Limit
    value: int

    @property
    def setting(self) -> str:
        if self.limit == "processes":
            return "sandbox.processes"
        return "sandbox.memoryMb"

    def __str__(self) -> str:
        descriptions = {
            "memory": f"{self.value} MB of memory",
            "processes": f"{self.value} processes and threads",
            "tmp": f"{self.value} MB of temporary files",
        }
        return f"the limit of {descriptions[self.limit]} ({self.setting})"

    @property
    def remedy(self) -> str:
        return f"If it needs more, raise {self.setting} in your own settings"

"""The limits on a sandbox's resources."""

from typing import Literal

from sequantd.model.value import Value

Limit = Literal["memory", "processes", "tmp"]


class LimitReached(Value):
    """A limit that a program ran into. `value` is in megabytes, or counts processes."""

    limit: Limit
    value: int
    by_output: bool = False  # only the program's output says so, and that can mislead

    @property
    def setting(self) -> str:
        if self.limit == "processes":
            return "sandbox.processes"
        return "sandbox.memoryMb"

    @property
    def outcome(self) -> str:
        """What the program did, to follow its name in a sentence."""
        descriptions = {
            "memory": f"{self.value} MB of memory",
            "processes": f"{self.value} processes and threads",
            "tmp": f"{self.value} MB of temporary files",
        }
        verb = "seems to have reached" if self.by_output else "reached"
        return f"{verb} the limit of {descriptions[self.limit]} ({self.setting})"

    @property
    def remedy(self) -> str:
        remedy = f"If it needs more, raise {self.setting} in your own settings"
        if self.by_output:
            remedy += ". If its output only quotes such an error, unset that"
        return remedy

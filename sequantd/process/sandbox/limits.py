"""Limits on the memory and the processes of an issue's sandboxes, and finding out that one was reached.

Only a cgroup can bound a whole tree of processes, so a systemd scope is used where there is one. Otherwise `prlimit`
bounds each process's memory, and each command's processes.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sequantd.model.limits import Limit, LimitReached

MEGABYTE = 1 << 20
# The shell moves itself into the cgroup, and then becomes the command.
JOIN_CGROUP = 'echo 0 > "$0" && exec "$@"'
# The file and the line in which the kernel counts how often a cgroup's limit was enforced.
COUNTERS: dict[Limit, tuple[str, str]] = {"memory": ("memory.events", "oom_kill"), "processes": ("pids.events", "max")}
# Nothing counts how often prlimit's limits or a tmpfs's size are reached, so the output has to show it. These are
# errors as the C library and the runtimes word them, and not what a test might be called.
SYMPTOMS: dict[Limit, tuple[str, ...]] = {
    "memory": (
        r"[:\]] Cannot allocate memory",
        r": cannot allocate (memory|\d+ bytes)|: memory exhausted",  # shells and GNU tools
        r"^(E +)?MemoryError\b",  # Python, also in pytest's report
        r"instance of 'std::bad_alloc'",
        r"^memory allocation of \d+ bytes failed",  # Rust
        r"^fatal error: (runtime: )?out of memory",  # Go
        r"JavaScript heap out of memory|^RangeError: Array buffer allocation failed|Bun has run out of memory",
        r"insufficient memory for the Java Runtime|^Could not reserve enough space",
    ),
    "processes": (
        r": Cannot fork|: can't fork|fork[^:\n]{0,300}: (retry: )?[Rr]esource temporarily unavailable",
        r"pthread_create.*(failed|Resource temporarily)",
        r"^(E +)?BlockingIOError: \[Errno 11\]|RuntimeError: can't start new thread",  # Python
        r"Error: spawn\S* \S+ EAGAIN",  # Node
        r": unable to create native thread",  # Java
        r"failed to create new OS thread",  # Go
        r"[Ff]ailed to (spawn|start a) thread",  # Rust and Bun
    ),
    "tmp": (r"[:\]] [Nn]o space left on device",),
}

Counts = Mapping[Limit, int]


@dataclass(frozen=True)
class Limits:
    """One issue's limits. It has either a `cgroup`, or the path of `prlimit`."""

    memory_mb: int | None
    processes: int | None
    cgroup: Path | None = None
    prlimit: str | None = None
    why_no_cgroup: str = ""
    sizes_tmpfs: bool = True  # bubblewrap can, from version 0.7
    memory_left_to_program: bool = False  # see `Environment.leaving_memory_limit`

    @property
    def tmpfs_bytes(self) -> int | None:
        """The size of each temporary directory. Its files are memory, which prlimit does not count."""
        if self.memory_mb is None or not self.sizes_tmpfs:
            return None
        return self.memory_mb * MEGABYTE

    def before_sandbox(self) -> list[str]:
        """Return the arguments that go in front of the sandbox's."""
        if self.cgroup is None:
            return []
        return ["/bin/sh", "-c", JOIN_CGROUP, str(self.cgroup / "cgroup.procs")]

    def inside_sandbox(self) -> list[str]:
        """Return the arguments that go after the sandbox's. Outside it, all of the user's processes would count."""
        if self.prlimit is None:
            return []
        arguments = [self.prlimit]
        if self.memory_mb and not self.memory_left_to_program:
            arguments.append(f"--data={self.memory_mb * MEGABYTE}")  # with --as, Node cannot run WebAssembly at all
        if self.processes:
            arguments.append(f"--nproc={self.processes}")
        return [*arguments, "--"]

    def counts(self) -> Counts:
        """Return how often the cgroup has enforced each limit so far."""
        counts: dict[Limit, int] = {}
        if self.cgroup is None:
            return counts
        for limit, (file, name) in COUNTERS.items():
            if self._value(limit) and (self.cgroup / file).exists():
                lines = dict(line.split() for line in (self.cgroup / file).read_text().splitlines())
                counts[limit] = int(lines[name])
        return counts

    def counted_since(self, before: Counts) -> LimitReached | None:
        """Return a limit that the cgroup has enforced since it had these counts."""
        for limit, count in self.counts().items():
            if count > before.get(limit, 0):
                return LimitReached(limit, self._value(limit))
        return None

    def reached(self, before: Counts, output: str) -> LimitReached | None:
        """Return the limit that made a program fail, if one did. `before` has the counts from when it started."""
        counted = self.counted_since(before)
        if counted:
            return counted
        for limit, symptoms in SYMPTOMS.items():
            is_counted = self.cgroup is not None and limit in COUNTERS
            if self._value(limit) and not is_counted and re.search("|".join(symptoms), output, re.M):
                return LimitReached(limit, self._value(limit), by_output=True)
        return None

    def _value(self, limit: Limit) -> int:
        """Return a limit's value in the settings, or 0 if it is not in force."""
        if limit == "processes" and self.prlimit and os.geteuid() == 0:
            return 0  # prlimit does not bound root
        if limit == "processes":
            return self.processes or 0
        if limit == "tmp" and not self.sizes_tmpfs:
            return 0
        return self.memory_mb or 0

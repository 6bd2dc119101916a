"""Limits on the memory and the processes of an issue's sandboxes, and finding out that one was reached.

Only a cgroup can bound a whole tree of processes, so a systemd scope is used where there is one. Otherwise `prlimit`
bounds each process's memory, and each command's processes.
"""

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
# Nothing counts how often prlimit's limits or a tmpfs's size are reached. This is what programs print then.
SYMPTOMS: dict[Limit, re.Pattern[str]] = {
    "memory": re.compile(
        r"^(E +)?\S*MemoryError|cannot allocate memory|out of memory|memory exhausted|bad_alloc|\bENOMEM\b"
        r"|memory allocation of \d+ bytes failed|allocation failed|insufficient memory|could not reserve enough space",
        re.I | re.M,
    ),
    "processes": re.compile(
        r"can(not|'t) fork|fork: (retry|resource)|\[Errno 11\]|spawn\S* (\S+ )?EAGAIN"
        r"|(create|spawn|start) (a |new |native |OS )*thread|pthread_create|uv_thread_create",
        re.I,
    ),
    "tmp": re.compile(r"no space left on device|\bENOSPC\b", re.I),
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
        for limit, symptom in SYMPTOMS.items():
            is_counted = self.cgroup is not None and limit in COUNTERS
            if self._value(limit) and not is_counted and symptom.search(output):
                return LimitReached(limit, self._value(limit))
        return None

    def _value(self, limit: Limit) -> int:
        """Return a limit's value in the settings, or 0 if it is not in force."""
        if limit == "processes":
            return self.processes or 0
        if limit == "tmp" and not self.sizes_tmpfs:
            return 0
        return self.memory_mb or 0

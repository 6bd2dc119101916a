"""What a program is started with: its variables, the repository's wrapper, and a sandbox."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from sequantd.process.sandbox.bubblewrap import DENIAL, HINT, Sandbox
from sequantd.process.sandbox.watch import Watch


@dataclass(frozen=True)
class Environment:
    """The surroundings of a program, which the runner turns into a launch.

    Every method works with and without a sandbox, so that a caller need not ask whether there is one.
    """

    variables: Mapping[str, str] = field(default_factory=dict)
    wrapper: str | None = None  # shell text that goes in front of the command, such as `mise exec --`
    sandbox: Sandbox | None = None

    def plus(self, variables: Mapping[str, str]) -> Self:
        """Return a copy that also has these variables, in place of any of its own with the same name."""
        return replace(self, variables={**self.variables, **variables})

    def with_defaults(self, variables: Mapping[str, str]) -> Self:
        """Return a copy that also has these variables, except where it has its own value."""
        return replace(self, variables={**variables, **self.variables})

    def showing(self, *, read: Iterable[Path] = (), write: Iterable[Path] = (), scratch: Iterable[Path] = ()) -> Self:
        """Return a copy in which a program can also use these paths. Without a sandbox it already can."""
        if self.sandbox is None:
            return self
        sandbox = replace(
            self.sandbox,
            read=(*self.sandbox.read, *read),
            write=(*self.sandbox.write, *write),
            scratch=(*self.sandbox.scratch, *scratch),
        )
        return replace(self, sandbox=sandbox)

    def with_read_only_worktree(self) -> Self:
        """Return a copy in which a program cannot change the worktree. Without a sandbox it still can."""
        if self.sandbox is None:
            return self
        return replace(self, sandbox=replace(self.sandbox, worktree_is_read_only=True))

    def in_worktree(self, worktree: Path) -> Self:
        """Return a copy for a program that works in this worktree. Any other than its own gets no agent's caches."""
        sandbox = self.sandbox
        if sandbox is None or sandbox.worktree == worktree:
            return self
        return replace(self, sandbox=replace(sandbox, worktree=worktree, caches=sandbox.clean_caches or sandbox.caches))

    def leaving_memory_limit(self) -> tuple[Self, str | None]:
        """Return a copy without prlimit's limit on memory, and the shell command that sets it, if it has one.

        prlimit counts the memory that a process reserves. This is for a program that reserves far more than it uses.
        """
        sandbox = self.sandbox
        limits = sandbox.limits if sandbox else None
        if not (sandbox and limits and limits.prlimit and limits.memory_mb):
            return self, None
        sandbox = replace(sandbox, limits=replace(limits, memory_left_to_program=True))
        return replace(self, sandbox=sandbox), f"ulimit -d {limits.memory_mb * 1024}"

    def watch(self) -> Watch:
        """Start to watch for refused hosts and reached limits, for a program that is about to start."""
        return Watch(self.sandbox)

    def with_sandbox_hint(self, output: str) -> str:
        """Return the output of a program that failed, with a hint at the end if the sandbox may be the cause."""
        if self.sandbox and DENIAL.search(output):
            return f"{output}\n\n{HINT}"
        return output

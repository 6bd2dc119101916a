"""What a repository's settings put around a program."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sequantd.process.sandbox.bubblewrap import Sandbox, with_sandbox_hint
from sequantd.process.spawn import CONFINED
from sequantd.process.wrapping import wrapped


@dataclass(frozen=True)
class Environment:
    variables: Mapping[str, str] = field(default_factory=dict)  # beyond those that every child gets
    wrapper: str | None = None
    sandbox: Sandbox | None = None

    def wrap(self, command: Sequence[str]) -> list[str]:
        return wrapped(self.wrapper, command)

    def plus(self, variables: Mapping[str, str]) -> "Environment":
        return replace(self, variables={**self.variables, **variables})

    def with_defaults(self, variables: Mapping[str, str]) -> "Environment":
        """Return a copy that also has these variables, except where it has its own value."""
        return replace(self, variables={**variables, **self.variables})

    def showing(
        self, *, read: Iterable[Path] = (), write: Iterable[Path] = (), scratch: Iterable[Path] = ()
    ) -> "Environment":
        """Return a copy in which a program can also use these paths. Without a sandbox it already can."""
        if self.sandbox is None:
            return self
        return replace(self, sandbox=self.sandbox.plus(read, write, scratch))

    def in_worktree(self, worktree: Path) -> "Environment":
        """Return a copy for a program that works in another worktree."""
        if self.sandbox is None:
            return self
        return replace(self, sandbox=replace(self.sandbox, worktree=worktree))

    def with_sandbox_hint(self, output: str) -> str:
        """Return the output of a program that failed, with a hint at the end if the sandbox may be the cause."""
        return with_sandbox_hint(output, self.sandbox)

    def start(self, command: Sequence[str], base: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """The whole command line, and all of its variables."""
        jail, variables = confined(self.sandbox, {**base, **self.variables})
        return [*jail, *self.wrap(command)], variables


def confined(sandbox: Sandbox | None, variables: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """What goes in front of a command, and the variables for that. The loader's could name the agent's files."""
    if sandbox is None:
        return [], dict(variables)
    outside = {name: value for name, value in variables.items() if not name.startswith("LD_")}
    return sandbox.around(variables), outside | {CONFINED: "1"}

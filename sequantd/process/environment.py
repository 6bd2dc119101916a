"""What a repository's settings put around a program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sequantd.process.sandbox.bubblewrap import Sandbox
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

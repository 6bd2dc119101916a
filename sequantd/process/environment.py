"""What a repository's settings put around a program."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sequantd.process.sandbox import Sandbox
from sequantd.process.spawn import CONFINED


@dataclass(frozen=True)
class Environment:
    variables: Mapping[str, str] = field(default_factory=dict)  # beyond those that every child gets
    wrapper: str | None = None
    sandbox: Sandbox | None = None

    def wrap(self, command: Sequence[str]) -> list[str]:
        return ["/bin/sh", "-c", f'{self.wrapper} "$@"', "sh", *command] if self.wrapper else list(command)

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


def start_command(wrapper: str | None, pinned: Mapping[str, str | None]) -> tuple[str, dict[str, str]]:
    """A shell command that runs "$@" inside `wrapper`, and the variables that it needs.

    Whatever the wrapper exports, each `pinned` variable arrives with the value given, or for None not at all.
    """
    aside = {f"SEQUANTD_{name}": value for name, value in pinned.items() if value is not None}
    back = [f'export {name.removeprefix("SEQUANTD_")}="${name}"' for name in aside]
    inner = "; ".join([*(f"unset {name}" for name in pinned), *back, *(f"unset {name}" for name in aside), 'exec "$@"'])
    return f'{wrapper} /bin/sh -c {shlex.quote(inner)} sh "$@"' if wrapper else inner, aside

"""Putting a repository's `wrapper` in front of a command. The client does so too."""

import shlex
from collections.abc import Mapping, Sequence


def wrapped(wrapper: str | None, command: Sequence[str]) -> list[str]:
    return ["/bin/sh", "-c", f'{wrapper} "$@"', "sh", *command] if wrapper else list(command)


def start_command(wrapper: str | None, pinned: Mapping[str, str | None]) -> tuple[str, dict[str, str]]:
    """A shell command that runs "$@" inside `wrapper`, and the variables that it needs.

    Whatever the wrapper exports, each `pinned` variable arrives with the value given, or for None not at all.
    """
    aside = {f"SEQUANTD_{name}": value for name, value in pinned.items() if value is not None}
    back = [f'export {name.removeprefix("SEQUANTD_")}="${name}"' for name in aside]
    inner = "; ".join([*(f"unset {name}" for name in pinned), *back, *(f"unset {name}" for name in aside), 'exec "$@"'])
    return f'{wrapper} /bin/sh -c {shlex.quote(inner)} sh "$@"' if wrapper else inner, aside

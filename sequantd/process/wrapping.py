"""Shell text that puts a repository's `wrapper` in front of a command.

In the daemon only the runner uses this. It is a module of its own because the client needs it too, without trio.
"""

import shlex
from collections.abc import Mapping, Sequence


def wrapped(wrapper: str | None, command: Sequence[str]) -> list[str]:
    """Return the command line that runs `command` inside `wrapper`, if there is one."""
    if not wrapper:
        return list(command)
    return ["/bin/sh", "-c", f'{wrapper} "$@"', "sh", *command]


def start_command(wrapper: str | None, pinned: Mapping[str, str | None]) -> tuple[str, dict[str, str]]:
    """Return a shell script that runs "$@" inside `wrapper`, and the variables that the script needs.

    Whatever the wrapper exports, each `pinned` variable arrives with the value given, or for None not at all. The
    values travel through the wrapper under other names, since anyone could read them in the script's text.
    """
    values = {name: value for name, value in pinned.items() if value is not None}
    carriers = {f"SEQUANTD_{name}": value for name, value in values.items()}
    statements = [f"unset {name}" for name in pinned]
    statements += [f'export {name}="$SEQUANTD_{name}"' for name in values]
    statements += [f"unset {name}" for name in carriers]
    statements.append('exec "$@"')
    script = "; ".join(statements)
    if wrapper:
        script = f'{wrapper} /bin/sh -c {shlex.quote(script)} sh "$@"'
    return script, carriers

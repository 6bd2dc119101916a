"""Shell text that puts a repository's `wrapper` in front of a command.

In the daemon only the runner uses this. It is a module of its own because the client needs it too, without trio.
"""

import shlex
from collections.abc import Mapping, Sequence

# Only built-in commands, since the wrapper may have changed PATH. A word from inside a value may match too, and be no
# valid name, which would end the shell without `command`.
UNSET_MATCHING = (
    'set -f; for word in $(export -p); do case "${word%%=*}" in'
    ' PATTERNS) command unset "${word%%=*}" 2>/dev/null;; esac; done'
)


def wrapped(wrapper: str | None, command: Sequence[str]) -> list[str]:
    """Return the command line that runs `command` inside `wrapper`, if there is one."""
    if not wrapper:
        return list(command)
    return ["/bin/sh", "-c", f'{wrapper} "$@"', "sh", *command]


def start_command(wrapper: str | None, pinned: Mapping[str, str | None]) -> tuple[str, dict[str, str]]:
    """Return a shell script that runs "$@" inside `wrapper`, and the variables that the script needs.

    Whatever the wrapper exports, each `pinned` variable arrives with the value given, or for None not at all. The
    values travel through the wrapper under other names, since anyone could read them in the script's text. A name
    with a `*` is a pattern, and removes every variable that it matches and that has no value in `pinned`.
    """
    values = {name: value for name, value in pinned.items() if value is not None}
    carriers = {f"SEQUANTD_PINNED_{name}": value for name, value in values.items()}
    statements = [f"unset {name}" for name in pinned if "*" not in name]
    patterns = [name for name in pinned if "*" in name]
    if patterns:
        statements.append(UNSET_MATCHING.replace("PATTERNS", "|".join(patterns)))
    statements += [f'export {name}="$SEQUANTD_PINNED_{name}"' for name in values]
    statements += [f"unset {name}" for name in carriers]
    statements.append('exec "$@"')
    script = "; ".join(statements)
    if wrapper:
        script = f'{wrapper} /bin/sh -c {shlex.quote(script)} sh "$@"'
    return script, carriers

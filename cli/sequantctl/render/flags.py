"""Flags as they are written on the command line."""

import shlex

import msgspec

from sequantd.model.options import Flags


def as_typed(flags: Flags) -> list[str]:
    """Return each flag that is given, with its value quoted for a shell."""
    return [_one(name, value) for name, value in msgspec.to_builtins(flags).items()]


def _one(name: str, value: object) -> str:
    flag = name.replace("_", "-")
    if name == "phase_agents":
        flag = "agent"
    match value:
        case True:
            return f"--{flag}"
        case False:
            return f"--no-{flag}"
        case float():
            text = f"{value:g}"
        case tuple() | list():
            text = ",".join(value) or "none"
        case dict():
            text = ",".join(f"{phase}={each}" for phase, each in value.items())
            if len(value) == 1:
                text = text.removeprefix("*=")
        case _:
            text = str(value)
    return f"--{flag} {shlex.quote(text)}"

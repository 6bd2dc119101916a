"""Which programs the user's commands look up on the PATH, and whether they would be found."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sequantd.agents.guard.shell.commands import Unreadable, commands_in
from sequantd.errors import UserError
from sequantd.process.environment import Environment
from sequantd.process.spawn import capture, launched
from sequantd.text import one_line

LOOK_UP = 'for each; do command -v "$each" >/dev/null || echo "missing $each"; done'
FIRST_WORD = re.compile(r"(?:\w+=\S*\s+)*([\w.+-]+)(?:\s|$)")
MOVES_THE_PATH = re.compile(r"(^|[\s;&(])(\.\s|source\s|eval\s|PATH=|\w+\s*\(\))")


def programs_in(scripts: Iterable[str]) -> list[str]:
    return sorted({program for script in scripts for program in _programs(script)})


def _programs(script: str) -> Iterator[str]:
    """Only what is certain: not what a runner finds for itself, nor what follows a change to the PATH."""
    known = script[: found.start()].rstrip("&|;( ") if (found := MOVES_THE_PATH.search(script)) else script
    with suppress(Unreadable):
        for command in commands_in(known, {}):
            if (word := FIRST_WORD.match(command.text)) and word[1] == command.program:
                yield command.program


async def missing(programs: Sequence[str], cwd: Path, env: Environment) -> list[str]:
    """The wrapper's own program is looked up without it."""
    found = await _missing(programs_in([env.wrapper or ""]), cwd, Environment(env.variables))
    return found or await _missing(programs, cwd, env)


async def _missing(programs: Sequence[str], cwd: Path, env: Environment) -> list[str]:
    line, variables = env.start(["/bin/sh", "-c", LOOK_UP, "sh", *programs], {})
    done = await capture(launched(line), cwd, variables)
    if done.returncode:
        raise UserError(f"the wrapper fails: {one_line(done.stderr.decode(errors='replace'))}", 'Fix "wrapper".')
    return re.findall(r"^missing (.*)", done.stdout.decode(errors="replace"), re.M)

"""Find out whether the programs that the user's commands name are there, where those commands will run."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sequantd.agents.guard.shell.commands import UnreadableScriptError, commands_in
from sequantd.commands.doctor.rehearsal import Rehearsal
from sequantd.engine.workplace import CHECKS, SERVICE, SETUP
from sequantd.errors import UserError
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.protocol import Diagnosis
from sequantd.settings.lockfiles import default_setup
from sequantd.text import one_line

LOOK_UP = (
    'echo; echo "path $PATH";'
    ' for each; do if found=$(command -v "$each"); then echo "found $found"; else echo "missing $each"; fi; done'
)
FIRST_WORD = re.compile(r"(?:\w+=\S*\s+)*((?:/[\w.+@/-]*/)?[\w.+-]+)(?:\s|$)")
MAY_CHANGE_PATH = re.compile(r"(^|[\s;&(])(\.\s|source\s|eval\s|PATH=|\w+\s*\(\))")
INTERPRETER = re.compile(rb"#![ \t]*(?:/\S*/env[ \t]+(?:-S[ \t]+)?)?([\w/][^\s=]*)(?:\s|$)")


@dataclass(frozen=True)
class Lookup:
    """What a shell could not find."""

    missing: list[str]
    path: str  # its PATH


async def diagnose_path(name: str, rehearsal: Rehearsal, shells_path: str) -> Diagnosis:
    """Look up the programs of setup, the services and the checks, each with its own variables, wrapper and sandbox."""
    options = rehearsal.workplace.options
    worktree = rehearsal.workplace.worktree
    setup = default_setup(worktree) if options.setup is None else options.setup
    scripts = {
        SETUP: [*setup, *(options.evidence.rebuild or ())],
        SERVICE: [script for each in options.services for script in (each.up, each.ready, each.down) if script],
        CHECKS: list(options.checks),
    }

    left_to_setup: set[str] = set()
    for purpose, commands in scripts.items():
        if not commands and purpose != SETUP:  # for which the wrapper is tried in any case
            continue
        environment = (await rehearsal.environment(purpose)).with_defaults(rehearsal.runtime.environments.base)
        lookup = await look_up(programs_in(commands), worktree, environment)
        if environment.sandbox:
            hidden = {program: file for program in lookup.missing if (file := shutil.which(program, path=lookup.path))}
            if hidden:
                return _hidden_by_sandbox(name, hidden)
        needed_first = programs_in([options.wrapper or "", *setup[:1]])
        left_to_setup.update(
            program
            for program in lookup.missing
            if program not in needed_first and _setup_may_install(program, setup, lookup.path, worktree)
        )
        absent = [program for program in lookup.missing if program not in left_to_setup]
        if absent:
            return _not_installed(name, absent, lookup.path, shells_path)

    if left_to_setup:
        detail = f"a new worktree lacks {', '.join(sorted(left_to_setup))}, which setup may install"
        return Diagnosis(name, "warning", detail, "`sequantctl check` runs the setup, and shows whether it does")
    wanted = programs_in([options.wrapper or "", *(script for commands in scripts.values() for script in commands)])
    if wanted:
        return Diagnosis(name, "ok", f"has {', '.join(wanted)}")
    return Diagnosis(name, "ok", "no command needs another program")


def programs_in(scripts: Iterable[str]) -> list[str]:
    return sorted({program for script in scripts for program in _programs(script)})


async def look_up(programs: Sequence[str], cwd: Path, env: Environment) -> Lookup:
    """Look for programs, and for the interpreters of those that are scripts. The wrapper's own come first."""
    if env.wrapper:
        for_wrapper = await look_up(programs_in([env.wrapper]), cwd, replace(env, wrapper=None))
        if for_wrapper.missing:
            return for_wrapper
    lookup, files = await _ask_shell(programs, cwd, env)
    interpreters = sorted({interpreter for file in files for interpreter in _interpreter(file)} - set(programs))
    if lookup.missing or not interpreters:
        return lookup
    lookup, _ = await _ask_shell(interpreters, cwd, env)
    return lookup


async def _ask_shell(programs: Sequence[str], cwd: Path, env: Environment) -> tuple[Lookup, list[Path]]:
    """Return what a shell in this environment does not find, and the files that it does."""
    result = await runner.capture(["/bin/sh", "-c", LOOK_UP, "sh", *programs], cwd, env)
    output = result.stdout.decode(errors="replace")
    path = re.search(r"^path (.*)", output, re.M)
    if result.returncode:
        said = one_line(result.stderr.decode(errors="replace")) or f"exit status {result.returncode}"
        if not env.wrapper:
            raise UserError(f"no shell starts: {said}", 'Check "sandbox" and "env" in the settings.')
        raise UserError(f"the wrapper fails: {one_line(env.with_sandbox_hint(said), 600)}", 'Fix "wrapper".')
    if path is None:
        raise UserError("the wrapper does not run the command that follows it", 'Fix "wrapper".')
    files = [Path(file) for file in re.findall(r"^found (/.*)", output, re.M)]
    return Lookup(re.findall(r"^missing (.*)", output, re.M), path[1]), files


def _programs(script: str) -> Iterator[str]:
    """Yield those that are certain: not what another program starts, nor what follows a change to the PATH."""
    change = MAY_CHANGE_PATH.search(script)
    if change:
        script = script[: change.start()].rstrip("&|;( ")
    with suppress(UnreadableScriptError):
        for command in commands_in(script, {}):
            word = FIRST_WORD.match(command.text)
            if word and Path(word[1]).name == command.program:
                yield word[1]


def _interpreter(file: Path) -> Iterator[str]:
    """Yield the program that a script's first line names, if it is a script."""
    with suppress(OSError), file.open("rb") as stream:
        found = INTERPRETER.match(stream.read(256))
        if found:
            yield os.fsdecode(found[1])


def _setup_may_install(program: str, setup: Sequence[str], path: str, worktree: Path) -> bool:
    """Tell whether setup has a place on the PATH to put a program, as `node_modules/.bin` is, or asks for it."""
    path_leads_into_worktree = any((worktree / entry).is_relative_to(worktree) for entry in path.split(":") if entry)
    asked_for = any(re.search(rf"\binstall\b[^;&|]*\s{re.escape(program)}\b", command) for command in setup)
    return bool(setup) and (path_leads_into_worktree or asked_for)


def _hidden_by_sandbox(name: str, files: dict[str, str]) -> Diagnosis:
    directories = {str(path.parent) for file in map(Path, files.values()) for path in (file, file.resolve())}
    listed = ", ".join(f'"{directory}"' for directory in sorted(directories))
    remedy = f'Add {listed} to sandbox.read, under "repos" in your own settings'
    return Diagnosis(name, "failed", f"the sandbox does not show {', '.join(files.values())}", remedy)


def _not_installed(name: str, programs: Sequence[str], path: str, shells_path: str) -> Diagnosis:
    detail = f"the daemon does not find {', '.join(programs)} on {path or 'an empty PATH'}"
    if any(shutil.which(program, path=shells_path) for program in programs):
        remedy = "Your shell does: run `sequantctl service install` again, or `service restart` without systemd"
        return Diagnosis(name, "failed", detail, remedy)
    return Diagnosis(name, "failed", detail, 'Install it, or name your version manager in "wrapper"')

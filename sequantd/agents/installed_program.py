"""Finds an agent that the user has installed, and what a sandbox must show for it."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sequantd.agents.driver import Job
from sequantd.errors import StepError
from sequantd.process.sandbox.host_paths import installation

ENV_SCRIPT = re.compile(rb"#! ?/usr/bin/env +(?:-S +)?(?P<interpreter>\w[^\n=]*)\n")


class Program(NamedTuple):
    """How to start a program, and the paths that it needs."""

    command: list[str]
    paths: list[Path]


def find_program(job: Job, variables: Mapping[str, str]) -> Program:
    """Return the job's agent, as it was found and checked at enqueue. Raises `StepError` if it is gone.

    Where the repository's PATH or the command leads into the worktree, the user's checkout stands in for that. An agent
    could otherwise plant the program that reviews it. With a wrapper, finding the program is left to that.
    """
    assert job.agent_settings
    name = job.agent_settings.command
    search_path = ":".join(_in_checkout(entry, job) for entry in variables.get("PATH", os.defpath).split(":"))
    found = shutil.which(_in_checkout(name, job) if "/" in name else name, path=search_path)
    if job.environment.wrapper:
        return Program([name], _needed_by(found) if found else [])
    if found is None:
        raise StepError("environment", f"{name} is not installed.", "Install it, and check with `sequantctl doctor`")

    program = Program([found], _needed_by(found))
    with Path(found).open("rb") as file:
        script = ENV_SCRIPT.match(file.read(256))
    if script:  # `env` would look for its interpreter on the PATH as it is
        interpreter, *arguments = os.fsdecode(script["interpreter"]).split()
        interpreter = shutil.which(interpreter, path=search_path) or interpreter
        return Program([interpreter, *arguments, found], program.paths + _needed_by(interpreter))
    return program


def for_a_person(name: str, environ: Mapping[str, str]) -> str:
    """Return the program on the daemon's own PATH if it is there, since a person runs it outside the sandbox."""
    if "/" in name:
        return name
    return shutil.which(name, path=environ.get("PATH")) or name


def _in_checkout(path: str, job: Job) -> str:
    """Return a path with the checkout in place of the worktree, in which a relative path would be too."""
    absolute = Path(os.path.normpath(job.worktree / path))
    if absolute.is_relative_to(job.worktree):
        return str(job.guard_scope.checkout / absolute.relative_to(job.worktree))
    return str(absolute)


def _needed_by(program: str) -> list[Path]:
    if not program.startswith("/"):
        return []
    paths = list(installation(Path(program)))
    parts = Path(program).resolve().parts
    if "node_modules" in parts:  # a package needs the rest of itself, and the packages beside it
        paths.append(Path(*parts[: parts.index("node_modules") + 1]))
    return paths

"""Chooses which of a job's commands to suggest, and whether each is setup or a check."""

import re
from dataclasses import replace
from pathlib import Path

from sequantd.settings.detection.calls import VARIABLES, Call, tests_are_run
from sequantd.settings.detection.ci import roles
from sequantd.settings.detection.ci.actions import PUBLISHES_REASON
from sequantd.settings.detection.ci.builder import Builder
from sequantd.settings.detection.ci.expressions import is_known
from sequantd.settings.detection.ci.python_environment import environment_of, for_local_python
from sequantd.settings.detection.ci.roles import Role
from sequantd.settings.detection.ci.scripts import Command, commands_of
from sequantd.settings.detection.ci.workflows import Job
from sequantd.settings.detection.detected import Detected
from sequantd.settings.detection.linters import WORD
from sequantd.settings.detection.project_files import read_text
from sequantd.workflow.evidence.command_kinds import is_linter

OTHER_TOOLCHAIN = re.compile(r"toolchain@(nightly|beta|miri)")
ON_BUILT_PACKAGE = "it works on a package that the job builds, and not on the source"
NEEDS_SERVICES = "{} runs with these services: {}. Add what the tests need to `services`."


def suggest(job: Job, root: Path, pip_venv: str) -> Detected:
    """Returns the job's setup and checks. `pip_venv` is the virtual environment for what it installs with pip."""
    found = Detected()
    commands = [_without_log_filter(command) for command in commands_of(job)]
    commands = [command for command in commands if roles.role_of(command, root) is not Role.NOTHING]
    reasons = [roles.reason_to_leave_out(command, root) for command in commands]
    for index, command in enumerate(commands):
        if roles.needs_a_built_package(command, root):
            reasons[index:] = [ON_BUILT_PACKAGE] * len(commands[index:])
            break
    job_reason = _reason_to_leave_out(job, root, commands, reasons)
    if job_reason:
        path, _, name = job.source.rpartition(", ")
        found.leave_out(f"the {name}", path, job_reason)
        return found

    found.left_out += job.left_out
    usable = []
    is_edited = False
    for command, reason in zip(commands, reasons, strict=True):
        is_edited = is_edited or roles.edits_project(command)
        if is_edited:
            found.leave_out(f"`{command.text}`", job.source, "from here on, the job works on a changed project")
        elif reason:
            found.leave_out(f"`{command.text}`", job.source, reason)
        else:
            usable.append(command)
    _add_commands(job, root, _for_this_machine(root, usable), pip_venv, found)
    if found.checks and job.services:
        found.notes.append(NEEDS_SERVICES.format(job.source, ", ".join(job.services)))
    return found


def _reason_to_leave_out(job: Job, root: Path, commands: list[Command], reasons: list[str | None]) -> str | None:
    """Why none of a job's commands is of use, given the reason against each."""
    tests = [index for index, each in enumerate(commands) if tests_are_run(each.text, root / each.directory)]
    linters = [index for index, each in enumerate(commands) if is_linter(each.text)]
    checks = [index for index in (*tests, *linters) if not reasons[index]]
    only_formats = any(Call.parse(each.text).text.startswith("cargo fmt") for each in commands) and not tests
    if any(map(OTHER_TOOLCHAIN.search, job.actions)) and not only_formats:
        return "it tries an unreleased toolchain"
    edits = [index for index, each in enumerate(commands) if roles.edits_project(each)]
    if edits and all(edits[0] < index for index in checks):
        return f"it first changes the project, with `{commands[edits[0]].text}`"
    # Its other commands only lead up to what cannot run.
    if tests and not checks:
        return f"{reasons[tests[0]]} (`{commands[tests[0]].text}`)"
    if PUBLISHES_REASON in (*reasons, *(entry.reason for entry in job.left_out)) and not checks:
        return PUBLISHES_REASON
    return None


def _add_commands(job: Job, root: Path, commands: list[Command], pip_venv: str, found: Detected) -> None:
    checks = [index for index, command in enumerate(commands) if roles.role_of(command, root) is Role.CHECK]
    if not checks:
        return
    commands = commands[: checks[-1] + 1]  # what follows only prepares uploads
    builder = Builder(root, job, environment_of(root, commands, job.actions, pip_venv), found)
    builder.add_missing_installs(commands)
    for index, command in enumerate(commands):
        role = roles.role_of(command, root)
        if role is Role.INSTALL or (role is Role.FILES and index < checks[0]):
            builder.add_setup(command)
        else:
            builder.add_check(command)


def _for_this_machine(root: Path, commands: list[Command]) -> list[Command]:
    """The commands, changed so that they take any Python and install nothing in the user's home."""
    changed = []
    uv_tools: dict[str, str] = {}  # by program, how `uvx` runs what `uv tool install` would have installed
    for command in commands:
        if command.text.startswith("uv tool install "):
            uv_tools |= _uv_tool(command.text.removeprefix("uv tool install "))
        elif command.is_simple:
            changed.append(_simple_for_this_machine(root, command, uv_tools))
        else:
            changed.append(command)
    return changed


def _without_log_filter(command: Command) -> Command:
    """The command without a `| tee`, `| head` or `| tail` at its end, which would hide its failure from `sh`."""
    text = re.sub(r"( 2>&1)? \|&? *(tee|head|tail)( [^|;&>)\n]*)?$", "", command.text)
    if text == command.text or re.search(r"GITHUB_(OUTPUT|ENV|PATH)", command.text):
        return command
    return replace(command, text=text, parts=command.parts[:-1])


def _simple_for_this_machine(root: Path, command: Command, uv_tools: dict[str, str]) -> Command:
    """A simple command whose leading assignments have moved to its variables, and that takes any Python."""
    assignments = VARIABLES.match(command.text)
    text = command.text[assignments.end() :] if assignments else command.text
    own = dict(word.split("=", 1) for word in WORD.findall(command.text.removesuffix(text)))
    variables = command.variables | own
    program, _, arguments = text.partition(" ")
    if program in uv_tools:
        text = f"{uv_tools[program]} {arguments}".strip()
    if _is_script_without_interpreter(root / command.directory, program):
        text = f"bash {text}"
    call = Call.parse(text)
    environment = variables.get("TOXENV") or variables.get("TOX_ENV")
    if call.program == "tox" and not call.tox_environments and environment and is_known(environment):
        text += f" -e {environment}"
    text = re.sub(r"^mkdir (?!-)", "mkdir -p ", text)  # it may run again in the same worktree
    text = for_local_python(text)
    return replace(command, text=text, parts=(text,), variables=variables)


def _is_script_without_interpreter(directory: Path, program: str) -> bool:
    """Whether a program is a text file with no `#!` line. On GitHub bash runs it, and here `sh` would."""
    text = read_text(directory / program) if "/" in program else ""
    return bool(text) and not text.startswith("#!") and "\0" not in text


def _uv_tool(arguments: str) -> dict[str, str]:
    """The program that `uv tool install` gets with these arguments, and the command that runs it without that."""
    call = Call.parse("uvx " + re.sub(r"--python-preference[ =]\S+", "", arguments))
    plugins = re.findall(r"--with[ =]\S+", arguments)
    program = re.split(r"[\[<>=@~]", call.path.strip("'\""))[0]
    source = [] if call.path == program else ["--from", call.path]
    return {program: " ".join(["uvx", *source, *plugins, program])}

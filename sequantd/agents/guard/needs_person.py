"""Tells the evidence commands that only a person should run, since they would reach for real credentials or servers."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from sequantd.agents.guard.shell.commands import Command, UnreadableScriptError, commands_in
from sequantd.model.events import NotRun

HOSTING_PROGRAMS = {"vercel", "supabase", "netlify", "fly", "flyctl", "heroku", "wrangler", "railway"}
HOSTING_PROGRAMS |= {"aws", "gcloud", "az", "netlify-cli"}
PACKAGE_MANAGERS = ("pnpm", "yarn", "bun")  # which run a package's program by its name
BEFORE_THE_PROGRAM = ("run", "x", "exec", "dlx")
TAKE_A_VALUE = ("--filter", "-F", "--dir", "-C", "--cwd", "workspace")
SEARCH_PROGRAMS = ("grep", "egrep", "fgrep", "rg", "ag", "ack")
ENV_FILE = re.compile(r"""^--env-file|(^|[/='"])\.env(?!\.(example|sample|template)\b)(\.[\w.-]+)?($|['"])""")
URL_HOST = re.compile(r"""\b[a-z][a-z0-9+.-]*://(?:[^/@\s?#]*@)?(\[[^\]]*\]|[^/:\s?#'",)]+)""", re.I)
LOOPBACK = re.compile(r"([\w.-]+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\]", re.I)


def why_a_person_is_needed(script: str, variables: Mapping[str, str]) -> NotRun | None:
    """Return the first reason that any part of a command line gives, or None."""
    try:
        commands = list(commands_in(script, variables))
    except UnreadableScriptError:
        return None  # the guard refuses it
    for command in commands:
        reason = _reason(command, variables)
        if reason:
            return reason
    return None


def _reason(command: Command, inherited: Mapping[str, str]) -> NotRun | None:
    assigned = [value for name, value in command.variables.items() if inherited.get(name) != value]
    words = [*command.arguments, *assigned]
    if any(ENV_FILE.search(word) for word in words):
        return "env_file"

    programs = {command.program}
    if command.program in PACKAGE_MANAGERS:
        programs.add(_program_run_by(command.arguments))
    if programs & HOSTING_PROGRAMS:
        return "production_cli"

    is_search = command.program in SEARCH_PROGRAMS or (command.program == "git" and "grep" in command.arguments)
    hosts = [host for word in words for host in URL_HOST.findall(word)]
    if not is_search and not all(map(LOOPBACK.fullmatch, hosts)):
        return "live_url"
    return None


def _program_run_by(arguments: Sequence[str]) -> str:
    """Return `vercel` for a package manager's arguments such as `--filter web run vercel@latest deploy`."""
    for before, word in pairwise(["", *arguments]):
        if not word.startswith("-") and word not in (*BEFORE_THE_PROGRAM, *TAKE_A_VALUE) and before not in TAKE_A_VALUE:
            return word.partition("@")[0]
    return ""

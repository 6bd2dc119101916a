"""`sequantctl init`: suggest a repository's settings."""

import json
import re
import shutil
import subprocess
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from sequantctl import arguments
from sequantctl.render.console import print_json, print_stderr, print_stdout, short_path
from sequantd.errors import UserError
from sequantd.text import one_line

if TYPE_CHECKING:
    from sequantd.settings.detection.detected import Detected

TEMPLATE = """\
// Settings for sequantd. Try them with `sequantctl check`, which costs no tokens.
{{
  // Run once in each new worktree.
  {setup},

  // Must pass before a review and before a push.
  {checks},
{tests}
  // "run": {{"maxCostUsd": 20}},
}}
"""
TESTS_TEMPLATE = """
  // The JUnit XML files that the checks write, for per-test results.
  {},
"""
# Programs that no setup installs.
TOOLCHAINS = (
    *("npm", "pnpm", "yarn", "bun", "deno", "uv", "uvx", "poetry", "pipx", "pdm", "cargo", "go", "golangci-lint"),
    *("mvn", "gradle", "make", "just", "task"),
)


def init(as_json: arguments.Json = False, directory: arguments.Directory = None) -> None:
    """Write settings for this repository.

    Finds the setup and check commands in its CI and tools, and writes them to .sequant/settings.json. If that file
    exists, prints what to add.
    """
    from sequantd.settings.detection import detect  # imported here so that `--help` does not wait for it
    from sequantd.settings.files import parse, read_settings
    from sequantd.settings.layers import REPOSITORY_FILE

    root = _repository_root()
    path = root / REPOSITORY_FILE
    try:
        found = detect(root)
    except OSError as error:
        raise UserError(
            f"cannot read {error.filename}: {error.strerror}", "Check the path and its permissions."
        ) from error
    exists = path.exists()
    present = read_settings(path, users_own=False).main.values
    values = {"setup": found.setup, "checks": found.checks, "tests.reports": found.reports}
    missing = {key: commands for key, commands in values.items() if commands and key not in present}
    if not exists:
        _write(path, _settings_text(found))

    _explain(found)
    if "checks" in missing and "setup" in present:
        for command in found.report_setup:
            if command not in present["setup"]:
                print_stderr(f'The suggested checks also need this at the end of "setup": {json.dumps(command)}')
    if as_json:
        print_json(
            {
                "path": str(path),
                "written": not exists,
                "tools": found.tools,
                "setup": found.setup,
                "checks": found.checks,
                "reports": found.reports,
                "sources": {command: found.sources[command] for command in (*found.setup, *found.checks)},
                "left_out": [asdict(entry) for entry in found.left_out],
                "missing": list(missing),
            }
        )
    elif not exists:
        print_stdout(f"Wrote {short_path(path)}.")
    elif missing:
        print_stderr(f"{short_path(path)} exists, and was left as it is. Add this after its first {{:")
        print_stdout("\n".join(f"  {_entry(key, commands)}," for key, commands in missing.items()))
        if "tests.reports" in missing and "tests" in parse(path):  # a key that appears twice is an error
            print_stderr('It has "tests" already, so put "reports" in that.')
    else:
        print_stderr(f"{short_path(path)} exists, and there is nothing to add to it.")
    if found.checks or present.get("checks"):
        print_stderr("Then try it with `sequantctl check`.")
    else:
        print_stderr('Put your tests in "checks".')


def _explain(found: "Detected") -> None:
    """Say where each command came from, what was left out and why, and what the user has to see to."""
    if found.tools:
        print_stderr(f"Found {', '.join(found.tools)}.")
    else:
        print_stderr("Found no tool that is known here.")
    by_source: dict[str, list[str]] = {}
    for kind, commands in (("setup", found.setup), ("check", found.checks)):
        for command in commands:
            by_source.setdefault(found.sources[command], []).append(f"{kind}     {one_line(command, 110)}")
    for entry in found.left_out:
        by_source.setdefault(entry.source, []).append(f"left out  {one_line(entry.what, 70)}: {one_line(entry.reason)}")
    for source, lines in by_source.items():
        print_stderr(f"From {one_line(source)}:")
        for line in dict.fromkeys(lines):
            print_stderr(f"  {line}")

    for note in found.notes:
        print_stderr(note)
    for program in _missing_programs([*found.setup, *found.checks]):
        print_stderr(f"`{program}` is not on your PATH. Install it, or the commands that run it will fail.")


def _missing_programs(commands: list[str]) -> list[str]:
    """Return the toolchains that begin one of the commands, and that are not installed."""
    starts = [re.findall(r"(?:^|[;&] )(?:\w+=\S+ )*([\w-]+)(?= |$)", command) for command in commands]
    programs = dict.fromkeys(program for start in starts for program in start)
    return [program for program in programs if program in TOOLCHAINS and not shutil.which(program)]


def _settings_text(found: "Detected") -> str:
    tests = ""
    if found.reports:
        tests = TESTS_TEMPLATE.format(_entry("tests.reports", found.reports))
    setup = _entry_with_sources("setup", found.setup, found.sources)
    checks = _entry_with_sources("checks", found.checks, found.sources)
    return TEMPLATE.format(setup=setup, checks=checks, tests=tests)


def _entry_with_sources(key: str, commands: list[str], sources: dict[str, str]) -> str:
    """Return a list of the settings file, with one command on each line, under a comment that names its source."""
    if not commands:
        return _entry(key, commands)
    lines = [f'"{key}": [']
    for source, group in groupby(commands, key=sources.__getitem__):
        lines.append(f"    // From {one_line(source)}")
        lines += [f"    {json.dumps(command)}," for command in group]
    return "\n".join([*lines, "  ]"])


def _entry(key: str, commands: list[str]) -> str:
    """Return a line of the settings file."""
    if key == "tests.reports":
        return f'"tests": {json.dumps({"reports": commands})}'
    entry = f'"{key}": {json.dumps(commands)}'
    if not commands:
        return f"// {entry}"  # an empty `setup` would turn off the default, which goes by the lockfile
    return entry


def _repository_root() -> Path:
    try:
        result = subprocess.run(
            ["git", "rev-parse", "--show-toplevel"], capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise UserError(f"git could not be started: {error.strerror}", "Install it.", "failed") from error
    if result.returncode:
        raise UserError(f"{arguments.cwd()} is not a git repository", "Run this in one, or name one with -C DIR.")
    return Path(result.stdout.removesuffix("\n"))


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open("x") as file:
            file.write(text)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}", "Check its directory.", "failed") from error

"""Turns a repository's `env` and `passEnv` into variables, and learns the secrets in them and in `.env` files."""

import io
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import msgspec
from dotenv.parser import parse_stream

from sequantd.errors import UserError
from sequantd.model.options import Options
from sequantd.paths import Paths
from sequantd.process.mirrors.variables import passed_on
from sequantd.process.mirrors.withheld import Withheld, find_withheld, passed_secrets
from sequantd.settings.run_files import load_run_files
from sequantd.settings.schema import Settings
from sequantd.userfile import MAX_BYTES
from sequantd.variables import EVERY_CHILD, NEVER_PASSED, secrets_in, select

REFERENCE = re.compile(r"\$\{(\w+)\}")
REFERENCE_WITHOUT_BRACES = re.compile(r"\$(\w+)")
QUOTED = re.compile(r"""\s*(?P<quote>["'])(?P<text>(\\.|[^\\])*?)(?P=quote)""", re.S)
# A quoted value may go on over several lines.
ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(?P<name>[^=#\s]+)[ \t]*=[ \t]*"""
    r"""(?P<value>(?:"(?:\\[\s\S]|[^"\\])*+"|'(?:\\[\s\S]|[^'\\])*+')(?=[ \t]*(?:#|$))|.*)""",
    re.M,
)
MAY_NAME_A_SECRET = re.compile(r"token|key|secret|pass|credentials|headers", re.I)
NOT_SEARCHED = {".git", ".venv", "node_modules"}  # directories that are too large to look for `.env` files in
ALWAYS_SET = (
    "SEQUANT_ORCHESTRATOR",
    "SEQUANT_PHASE",
    "SEQUANT_ISSUE",
    "SEQUANT_WORKTREE",
    "SEQUANT_CHECKOUT",
    "SEQUANT_SLOT",
)


class Environments:
    """The variables of each repository's programs.

    Every secret that it comes across goes to `on_secret`, with the `owner`: an issue's ref, or a trial's name.
    """

    def __init__(
        self,
        paths: Paths,
        environ: Mapping[str, str],
        on_secret: Callable[[str, str], None],
        forge_tokens: Callable[[], set[str]] = set,
    ) -> None:
        """`forge_tokens` returns the variables that hold the token of a forge in use."""
        self._paths = paths
        self._environ = environ
        self._on_secret = on_secret
        self._forge_tokens = forge_tokens
        self.base = select(environ, EVERY_CHILD)  # what every program gets
        self._mirrors = passed_on(self._passable)  # what every repository's programs get besides

    @property
    def _never_passed(self) -> set[str]:
        return {*NEVER_PASSED, *self._forge_tokens()}

    @property
    def _passable(self) -> dict[str, str]:
        withheld = self._never_passed
        return {name: value for name, value in self._environ.items() if name not in withheld}

    def read(self, owner: str, settings: Settings, options: Options) -> dict[str, str]:
        """Return `env` as text, with its references still in it. Refuses settings that have a secret in a command."""
        written = _env_as_text(settings)
        passed = select(self._passable, settings.pass_env)
        for name, secret in secrets_in(passed | written):
            if any(secret in command for command in options.commands):
                message = f"a command in the settings holds a secret, that of {name}"
                raise UserError(message, f"Write ${name} in its place: commands are logged.")
        self._note_secrets(owner, written, passed)
        return written

    def setting_warnings(self, settings: Settings) -> list[str]:
        """Return a note on each entry of `passEnv` and `env` that will not do what the user seems to expect."""
        notes = []
        for name in settings.pass_env:
            if name in self._never_passed:
                notes.append(f"passEnv names {name}, which is never passed on")
            elif not select(self._passable, [name]):
                notes.append(f"passEnv names {name}, which the daemon's environment does not have")

        known = {*self.base, *self._mirrors, *select(self._passable, settings.pass_env), *ALWAYS_SET}
        if settings.services:
            known.add("SEQUANT_TMP")
        for name, value in _env_as_text(settings).items():
            for bare in known.intersection(REFERENCE_WITHOUT_BRACES.findall(value)):
                notes.append(f"env.{name} holds ${bare}, which stays as it is; for its value write ${{{bare}}}")
            for unset in set(REFERENCE.findall(value)) - known:
                notes.append(f"env.{name} holds ${{{unset}}}, which is not set here, and stays as it is")
            known.add(name)
        return notes

    def variables(self, owner: str, options: Options, ours: Mapping[str, str]) -> dict[str, str]:
        """Return all that a run's programs get beyond `base`. `ours` are the daemon's own, such as `SEQUANT_SLOT`."""
        self.note_copied_secrets(owner, options, Path(ours["SEQUANT_CHECKOUT"]))
        env: Mapping[str, str] = {}
        if options.env:
            env = load_run_files(self._paths, owner).env
        return self.expand(owner, options, env, ours)

    def note_copied_secrets(self, owner: str, options: Options, checkout: Path) -> None:
        """Learn the secrets in the `copy` files. A failing test may print them, and its output may be published."""
        for copied in options.copy:
            for path in _env_files(checkout / copied):
                for name, value in _assignments(path):
                    self._note_secrets(owner, written={name: value}, passed={})

    def expand(self, owner: str, options: Options, env: Mapping[str, str], ours: Mapping[str, str]) -> dict[str, str]:
        """Return the package managers' variables, and those of `passEnv`, `env` and `ours`.

        In `env`, `${NAME}` stands for an earlier one.
        """
        passed = select(self._passable, options.pass_env)
        known = {**self.base, **self._mirrors, **passed, **ours}
        expanded = {}
        for name, value in env.items():
            expanded[name] = REFERENCE.sub(lambda reference: known.get(reference[1], reference[0]), value)
            known[name] = expanded[name]
        self._note_secrets(owner, expanded, passed)
        for secret in passed_secrets(known, options):
            self._note_secrets(owner, written={"TOKEN": secret}, passed={})
        return {**self._mirrors, **passed, **expanded, **ours}

    def withheld(self, options: Options, variables: Mapping[str, str], checkout: Path, *, sandboxed: bool) -> Withheld:
        """Return the package managers' credentials that programs with these variables do not get."""
        return find_withheld(self._passable, {**self.base, **variables}, options, checkout, sandboxed=sandboxed)

    def _note_secrets(self, owner: str, written: Mapping[str, str], passed: Mapping[str, str]) -> None:
        for _, secret in secrets_in(written):
            self._on_secret(secret, owner)
        for _, secret in secrets_in(passed, suspect=True):
            self._on_secret(secret, owner)


def _env_as_text(settings: Settings) -> dict[str, str]:
    """Return `env` with its numbers and booleans spelled as in JSON."""
    texts = {}
    for name, value in (settings.env or {}).items():
        if isinstance(value, str):
            texts[name] = value
        else:
            texts[name] = msgspec.json.encode(value).decode()
    return texts


def _env_files(path: Path) -> Iterator[Path]:
    """Yield the file itself, or from a directory the files with names such as `.env`, `.env.test` and `dev.env`."""
    if path.is_file():
        yield path
    for parent, directories, names in os.walk(path):
        directories[:] = [name for name in directories if name not in NOT_SEARCHED]
        yield from (Path(parent, name) for name in names if ".env" in name)


def _assignments(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the name and value of each assignment in a `.env` file that may hold a secret, as python-dotenv reads it.

    That takes seconds for a whole file of 1 MiB, so it is given only these assignments. `dotenv_values` would also
    drop a value that a later line replaces, which is a secret all the same.
    """
    try:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            return
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return  # then it cannot be copied either, which is reported
    for line in ASSIGNMENT.finditer(text):
        if not (MAY_NAME_A_SECRET.search(line["name"]) or "://" in line["value"]):
            continue
        binding = next(parse_stream(io.StringIO(line[0])))
        if binding.key and binding.value:
            yield binding.key, binding.value
            # A program that prints the file shows a quoted value with its escapes, which python-dotenv has decoded.
            quoted = QUOTED.match(binding.original.string.partition("=")[2])
            if quoted:
                yield binding.key, quoted["text"]

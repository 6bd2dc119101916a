"""A repository's `env` and `passEnv`."""

import io
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import msgspec
from dotenv.parser import parse_stream

from sequantd.errors import UserError
from sequantd.model.options import Options
from sequantd.model.refs import IssueRef
from sequantd.paths import Paths
from sequantd.settings.run_files import load_run_files
from sequantd.settings.schema import Settings
from sequantd.userfile import MAX_BYTES
from sequantd.variables import EVERY_CHILD, NEVER_PASSED, secrets_in, select

REFERENCE = re.compile(r"\$\{(\w+)\}")
QUOTED = re.compile(r"""\s*(?P<quote>["'])(?P<text>(\\.|[^\\])*?)(?P=quote)""", re.S)
NO_ENV_FILES = {".git", ".venv", "node_modules"}  # directories that are too large to search
ALWAYS_SET = tuple(f"SEQUANT_{name}" for name in ("ORCHESTRATOR", "PHASE", "ISSUE", "WORKTREE", "CHECKOUT", "SLOT"))


class Environments:
    def __init__(self, paths: Paths, environ: Mapping[str, str], on_secret: Callable[[str, str], None]) -> None:
        self._paths, self._on_secret = paths, on_secret
        self._passable = {name: value for name, value in environ.items() if name not in NEVER_PASSED}
        self.base = select(environ, EVERY_CHILD)

    def read(self, ref: str, settings: Settings, options: Options) -> dict[str, str]:
        values, passed = _as_text(settings), select(self._passable, settings.pass_env)
        for name, secret in secrets_in(passed | values):
            if any(secret in command for command in options.commands):
                message = f"a command in the settings holds a secret, that of {name}"
                raise UserError(message, f"Write ${name} in its place: commands are logged.")
        self._note_secrets(ref, values, passed)
        return values

    def cautions(self, settings: Settings) -> list[str]:
        notes = [
            f"passEnv names {name}, which "
            + ("is never passed on" if name in NEVER_PASSED else "the daemon's environment does not have")
            for name in settings.pass_env
            if not select(self._passable, [name])
        ]
        known = {*self.base, *select(self._passable, settings.pass_env), *ALWAYS_SET}
        known |= {"SEQUANT_TMP"} if settings.services else set()
        for name, value in _as_text(settings).items():
            for bare in known.intersection(re.findall(r"\$(\w+)", value)):
                notes.append(f"env.{name} holds ${bare}, which stays as it is; for its value write ${{{bare}}}")
            for unset in set(REFERENCE.findall(value)) - known:
                notes.append(f"env.{name} holds ${{{unset}}}, which is not set here, and stays as it is")
            known.add(name)
        return notes

    def variables(self, ref: IssueRef, options: Options, ours: Mapping[str, str]) -> dict[str, str]:
        """All that a run's children get beyond `base`. `ours` are the daemon's own words, such as `SEQUANT_SLOT`."""
        self.note_copied_secrets(ref, options, Path(ours["SEQUANT_CHECKOUT"]))
        return self.expand(ref, options, load_run_files(self._paths, ref).env if options.env else {}, ours)

    def note_copied_secrets(self, ref: str, options: Options, checkout: Path) -> None:
        """Learn the secrets in the `copy` files. A failing test may print them, and its output may be published."""
        for name in options.copy:
            for path in _env_files(checkout / name):
                for assignment in _assignments(path):
                    self._note_secrets(ref, assignment, {})

    def expand(self, ref: str, options: Options, env: Mapping[str, str], ours: Mapping[str, str]) -> dict[str, str]:
        passed = select(self._passable, options.pass_env)
        known, values = {**self.base, **passed, **ours}, {}
        for name, value in env.items():
            known[name] = values[name] = REFERENCE.sub(lambda found: known.get(found[1], found[0]), value)
        self._note_secrets(ref, values, passed)
        return {**passed, **values, **ours}

    def _note_secrets(self, ref: str, written: Mapping[str, str], passed: Mapping[str, str]) -> None:
        for _, secret in (*secrets_in(written), *secrets_in(passed, suspect=True)):
            self._on_secret(secret, ref)


def _as_text(settings: Settings) -> dict[str, str]:
    values = (settings.env or {}).items()
    return {name: value if isinstance(value, str) else msgspec.json.encode(value).decode() for name, value in values}


def _env_files(path: Path) -> Iterator[Path]:
    """The file itself, or in a directory the files with names such as `.env`, `.env.test` and `dev.env`."""
    if path.is_file():
        yield path
    for parent, directories, names in os.walk(path):
        directories[:] = [name for name in directories if name not in NO_ENV_FILES]
        yield from (Path(parent, name) for name in names if ".env" in name)


def _assignments(path: Path) -> Iterator[dict[str, str]]:
    """Each variable of a `.env` file, with the value that a program gets and then with the text that the file has."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            return
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return  # then it cannot be copied either, which is reported
    for binding in parse_stream(io.StringIO(text)):
        if binding.key and binding.value:
            yield {binding.key: binding.value}
            quoted = QUOTED.match(binding.original.string.partition("=")[2])
            if quoted:
                yield {binding.key: quoted["text"]}

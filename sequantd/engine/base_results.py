"""Keeps the results of the checks on a base commit, for every issue on that commit and for `sequantctl check`.

They are files beside the log, and can be deleted at any time. An issue that uses them logs them as its own.
"""

import hashlib
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sequantd.engine.project_commands import Checked
from sequantd.engine.workplace import Workplace
from sequantd.model import codec
from sequantd.model.options import Options
from sequantd.model.results import CheckEdit, CommandResult
from sequantd.model.value import Value
from sequantd.paths import Paths
from sequantd.settings.run_files import load_run_files

KEPT_PER_CLONE = 20
RESULTS = "results.json"


class StoredResults(Value):
    """What the checks gave on a commit, and when."""

    time: datetime
    results: tuple[CommandResult, ...]
    edits: tuple[CheckEdit, ...]

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)


@dataclass(frozen=True)
class BaseResults:
    """The stored results of one clone's commits, under one workplace's settings."""

    paths: Paths
    workplace: Workplace

    def place_of(self, commit: str) -> Path:
        """Return the directory for a commit's results."""
        return self._directory / f"{commit}-{settings_digest(self.paths, self.workplace)}"

    def load(self, commit: str) -> StoredResults | None:
        return _read(self.place_of(commit))

    def save(self, commit: str, checked: Checked, now: datetime) -> None:
        """Store results with their outputs, in place of any earlier ones.

        A failed setup, a timeout or a reached limit may be the machine's fault, so nothing is stored then.
        """
        place = self.place_of(commit)
        shutil.rmtree(place, ignore_errors=True)
        if not checked.results or any(result.exit_code is None or result.limit for result in checked.results):
            return
        results = tuple(copy_files(result, lambda name: place / name) for result in checked.results)
        (place / RESULTS).write_bytes(codec.encode(StoredResults(now, results, checked.edits)))  # last, so all is there
        for old in self._newest_first()[KEPT_PER_CLONE:]:
            shutil.rmtree(old, ignore_errors=True)

    def latest(self) -> tuple[CommandResult, ...]:
        """Return the results that were stored last, for any commit and settings."""
        for place in self._newest_first():
            stored = _read(place)
            if stored:
                return stored.results
        return ()

    @property
    def _directory(self) -> Path:
        return self.paths.base_results(self.workplace.target.git_dir)

    def _newest_first(self) -> list[Path]:
        return sorted(self._directory.glob("*"), key=lambda place: place.stat().st_mtime_ns, reverse=True)


def settings_digest(paths: Paths, workplace: Workplace) -> str:
    """Return a digest of everything besides the commit that the setup and the checks depend on."""
    options = codec.decode(codec.encode(workplace.options), Options)  # as a logged run has them: 60.0, and not 60
    variables = {}
    if options.env:
        variables = load_run_files(paths, workplace.name).env
    copied = [_stamp(Path(workplace.target.checkout, name)) for name in options.copy]
    commands = [options.setup, options.evidence.rebuild, options.checks, options.services, options.wrapper]
    surroundings = [variables, options.pass_env, options.copy, copied, options.sandbox, options.test_reports]
    return hashlib.sha256(codec.encode([commands, surroundings, options.timeout])).hexdigest()[:16]


def copy_files(result: CommandResult, target: Callable[[str], Path]) -> CommandResult:
    """Copy a result's output and its tests' results, and return it with their new paths, which `target` gives."""

    def copy(file: str) -> str:
        new = target(Path(file).name)
        new.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # which whoever needs the file reports
            shutil.copyfile(file, new)
        return str(new)

    result = replace(result, output_file=copy(result.output_file))
    if result.tests:
        result = replace(result, tests=replace(result.tests, file=copy(result.tests.file)))
    return result


def _read(place: Path) -> StoredResults | None:
    try:
        return codec.decode((place / RESULTS).read_bytes(), StoredResults)
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):  # the last if the daemon died writing it
        return None


def _stamp(path: Path) -> tuple[int, int] | None:
    if not path.exists():
        return None
    return path.stat().st_size, path.stat().st_mtime_ns

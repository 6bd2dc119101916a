"""A repository's `env` and `passEnv`. The log must not hold their values, so a run's are kept in a file beside it."""

import os
import re
from collections.abc import Callable, Mapping

import msgspec

from sequantd.errors import Refusal, StepError
from sequantd.places import Places
from sequantd.settings.schema import Settings
from sequantd.variables import EVERY_CHILD, NEVER_PASSED, secrets_in, select
from sequantd.workflow.options import Options

REFERENCE = re.compile(r"\$\{(\w+)\}")
ALWAYS_SET = tuple(f"SEQUANT_{name}" for name in ("ORCHESTRATOR", "PHASE", "ISSUE", "WORKTREE", "CHECKOUT", "SLOT"))


class Environments:
    def __init__(self, places: Places, environ: Mapping[str, str], on_secret: Callable[[str, str], None]) -> None:
        self._places, self._on_secret = places, on_secret
        self._passable = {name: value for name, value in environ.items() if name not in NEVER_PASSED}
        self.base = select(environ, EVERY_CHILD)

    def read(self, ref: str, settings: Settings, options: Options) -> dict[str, str]:
        values, passed = _as_text(settings), select(self._passable, settings.pass_env)
        for name, secret in secrets_in(passed | values):
            if any(secret in command for command in options.commands):
                message = f"a command in the settings holds a secret, that of {name}"
                raise Refusal(message, f"Write ${name} in its place: commands are logged.")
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

    def keep(self, ref: str, values: Mapping[str, str]) -> bool:
        """True if they differ from those of the run before."""
        path, data = self._places.environment(ref), msgspec.json.encode(values)
        changed = data != (path.read_bytes() if path.exists() else b"{}")
        if not values:
            path.unlink(missing_ok=True)
        elif changed:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with path.with_suffix(".new").open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            path.with_suffix(".new").replace(path)
        return changed

    def variables(self, ref: str, options: Options, ours: Mapping[str, str]) -> dict[str, str]:
        """All that a run's children get beyond `base`. `ours` are the daemon's own words, such as `SEQUANT_SLOT`."""
        passed = select(self._passable, options.pass_env)
        known, values = {**self.base, **passed, **ours}, {}
        for name, value in self._kept(ref).items() if options.env else ():
            known[name] = values[name] = REFERENCE.sub(lambda found: known.get(found[1], found[0]), value)
        self._note_secrets(ref, values, passed)
        return {**passed, **values, **ours}

    def _kept(self, ref: str) -> dict[str, str]:
        try:
            return msgspec.json.decode(self._places.environment(ref).read_bytes(), type=dict[str, str])
        except (OSError, msgspec.DecodeError) as error:
            message = 'The values of "env" that the run began with are gone. A retry reads them again.'
            raise StepError("environment", message) from error

    def _note_secrets(self, ref: str, written: Mapping[str, str], passed: Mapping[str, str]) -> None:
        for _, secret in (*secrets_in(written), *secrets_in(passed, suspect=True)):
            self._on_secret(secret, ref)


def _as_text(settings: Settings) -> dict[str, str]:
    values = (settings.env or {}).items()
    return {name: value if isinstance(value, str) else msgspec.json.encode(value).decode() for name, value in values}

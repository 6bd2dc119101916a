"""A repository's `env` and `passEnv`. The log must not hold their values, so a run's are kept in a file beside it."""

import os
import re
from collections.abc import Callable, Mapping

import msgspec

from sequantd.errors import StepError
from sequantd.places import Places
from sequantd.settings.schema import Settings
from sequantd.variables import EVERY_CHILD, NEVER_PASSED, secrets_in, select
from sequantd.workflow.options import Options

REFERENCE = re.compile(r"\$\{(\w+)\}")


class Environments:
    def __init__(self, places: Places, environ: Mapping[str, str], on_secret: Callable[[str], None]) -> None:
        self._places, self._on_secret = places, on_secret
        self._passable = {name: value for name, value in environ.items() if name not in NEVER_PASSED}
        self.base = select(environ, EVERY_CHILD)

    def read(self, settings: Settings) -> dict[str, str]:
        values = {
            name: value if isinstance(value, str) else msgspec.json.encode(value).decode()
            for name, value in (settings.env or {}).items()
        }
        self._note_secrets(values, select(self._passable, settings.pass_env))
        return values

    def cautions(self, settings: Settings) -> list[str]:
        notes = [
            f"passEnv names {name}, which "
            + ("is never passed on" if name in NEVER_PASSED else "the daemon's environment does not have")
            for name in settings.pass_env
            if not select(self._passable, [name])
        ]
        values = self.read(settings)
        known = {*self.base, *select(self._passable, settings.pass_env), *values}
        for name, value in values.items():
            for bare in re.findall(r"\$(\w+)", value):
                if bare in known or bare.startswith("SEQUANT_"):
                    notes.append(f"env.{name} holds ${bare}, which stays as it is; for its value write ${{{bare}}}")
        return notes

    def keep(self, ref: str, values: Mapping[str, str]) -> None:
        path = self._places.environment(ref)
        if not values:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with path.with_suffix(".new").open("wb") as file:
            file.write(msgspec.json.encode(values))
            file.flush()
            os.fsync(file.fileno())
        path.with_suffix(".new").replace(path)

    def variables(self, ref: str, options: Options, ours: Mapping[str, str]) -> dict[str, str]:
        """All that a run's children get beyond `base`. `ours` are the daemon's own words, such as `SEQUANT_SLOT`."""
        passed = select(self._passable, options.pass_env)
        known, values = {**self.base, **passed, **ours}, {}
        for name, value in self._kept(ref).items() if options.env else ():
            known[name] = values[name] = REFERENCE.sub(lambda found: known.get(found[1], found[0]), value)
        self._note_secrets(values, passed)
        return {**passed, **values, **ours}

    def _kept(self, ref: str) -> dict[str, str]:
        try:
            return msgspec.json.decode(self._places.environment(ref).read_bytes(), type=dict[str, str])
        except (OSError, msgspec.DecodeError) as error:
            message = 'The values of "env" that the run began with are gone. A retry reads them again.'
            raise StepError("environment", message) from error

    def _note_secrets(self, written: Mapping[str, str], passed: Mapping[str, str]) -> None:
        for secret in (*secrets_in(written), *secrets_in(passed, suspect=True)):
            self._on_secret(secret)

"""Says which of the package managers' credentials a repository's programs do not get, and how to pass them."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sequantd.model.issue import Target
from sequantd.model.options import Options
from sequantd.process.mirrors.credentials import BUNS_REFERENCE, REFERENCE, clean_settings
from sequantd.process.mirrors.files import MirrorFiles, is_passed, read_text
from sequantd.process.mirrors.variables import mirror_variables
from sequantd.variables import NEVER_PASSED

PROJECT_CONFIGS = (".npmrc", ".yarnrc.yml")  # in the checkout. They often take a token from a variable
# What a package manager prints when a registry wants credentials.
REFUSAL = re.compile(r"\bE?40[13]\b|unauthori[sz]ed|forbidden|authentication|ENEEDAUTH", re.I)


@dataclass(frozen=True)
class Withheld:
    """Variables and files with credentials. It is false if there are none."""

    variables: Sequence[str]
    files: Sequence[str]  # as `sandbox.read` would name them
    misnamed: Sequence[str] = ()  # variables whose names a shell drops, such as `npm_config_@acme:registry`

    def __bool__(self) -> bool:
        return bool(self.variables or self.files or self.misnamed)

    @property
    def summary(self) -> str:
        lacking = []
        if self.variables or self.files:
            lacking.append(f"the credentials in {', '.join([*self.variables, *self.files])}")
        if self.misnamed:
            lacking.append(f"{', '.join(self.misnamed)}, since a shell drops such a name")
        return f"package managers do not get {', nor '.join(lacking)}"

    def remedy(self, options: Options, target: Target) -> str:
        """Return the setting that passes them. Its lists replace the present ones, so they repeat those."""
        steps = []
        if self.misnamed:
            steps.append(f"Set {', '.join(self.misnamed)} in the tool's own file instead, such as ~/.npmrc")
        entry: dict[str, object] = {}
        if self.variables:
            entry["passEnv"] = [*options.pass_env, *self.variables]
        if self.files:
            entry["sandbox"] = {"read": [*options.sandbox.read, *self.files]}
        if entry:
            repository = target.project
            if not repository or repository.startswith("/"):  # it is on no forge
                repository = target.checkout
            setting = json.dumps({repository: entry}, ensure_ascii=False)
            steps.append(
                f'If they are needed, add this to your own settings. The agent gets them too: "repos": {setting}'
            )
        return ". ".join(steps)


def find_withheld(
    environ: Mapping[str, str], given: Mapping[str, str], options: Options, checkout: Path, *, sandboxed: bool
) -> Withheld:
    """Return what is withheld from programs that have the variables `given`, when the daemon has `environ`."""
    found = MirrorFiles.find(given)
    variables = set()
    misnamed = []
    for name, cleaned in mirror_variables(environ).items():
        if not name.isidentifier():
            misnamed.append(name)
        elif not cleaned.is_complete and given.get(name, cleaned.text) == cleaned.text:
            variables.add(name)
    texts = [cleaned.text for cleaned in found.configs.values()]
    texts += [clean_settings(read_text(checkout / name)).text for name in PROJECT_CONFIGS]
    variables.update(name for name in _referred_to(texts, environ) if name not in given)
    variables.difference_update(NEVER_PASSED, options.pass_env)

    files = []
    if sandboxed:
        home = Path(given.get("HOME", "/nonexistent"))
        shown = _shown(options, home)
        incomplete = [path for path, cleaned in found.configs.items() if not cleaned.is_complete]
        for path in (*incomplete, *found.logins):
            if not is_passed(path, shown, home):
                files.append(_with_tilde(path, home))
    return Withheld(sorted(variables), files, sorted(misnamed))


def passed_secrets(given: Mapping[str, str], options: Options) -> Iterator[str]:
    """Yield the credentials that the settings pass: in the variables `given`, and in the files that they show."""
    for cleaned in mirror_variables(given).values():
        yield from cleaned.secrets
    home = Path(given.get("HOME", "/nonexistent"))
    shown = _shown(options, home)
    if shown:
        for path, cleaned in MirrorFiles.find(given).configs.items():
            if is_passed(path, shown, home):
                yield from cleaned.secrets


def _referred_to(texts: Iterable[str], environ: Mapping[str, str]) -> Iterator[str]:
    """Yield the variables that config files use. One with a default counts only if the daemon has it."""
    for text in texts:
        for reference in REFERENCE.finditer(text):
            name = reference["name"]
            if name in environ or (name.isupper() and not reference["default"]):
                yield name
        yield from (name for name in BUNS_REFERENCE.findall(text) if name in environ)


def _shown(options: Options, home: Path) -> set[Path]:
    """Return the paths that the settings show as they are."""
    names = (*options.sandbox.read, *options.sandbox.write)
    return {Path(re.sub("^~", lambda _: str(home), name)) for name in names}


def _with_tilde(path: Path, home: Path) -> str:
    if path.is_relative_to(home):
        return f"~/{path.relative_to(home)}"
    return str(path)

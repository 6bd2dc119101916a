"""What `service install` says about the service's environment: what it has, what it lacks, and how to give it that."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from sequantctl import systemd, unit_variables
from sequantctl.render.console import short_path
from sequantd.home import Home
from sequantd.userfile import read_user_file
from sequantd.variables import BASIC, select


def lines(paths: Home, environ: Mapping[str, str], earlier_units: Iterable[Path]) -> list[str]:
    """Return the report, which shows no secret. Raises a `UserError` for bad settings or an unreadable credential."""
    credentials = systemd.credentials(paths)
    chosen = unit_variables.choose(environ, credentials, _pass_env(paths))
    directory = systemd.credentials_directory(paths)

    worth_naming = ["PATH", *sorted(chosen.kept.keys() - select(chosen.kept, BASIC).keys())]
    report = [f"The unit has from this shell: {', '.join(worth_naming)}."]
    if credentials:
        report.append(f"Loaded as systemd credentials: {', '.join(credentials)}.")

    notes = [*chosen.notes, *_about_credential_files(directory, credentials, environ)]
    earlier = {name for unit in earlier_units for name in systemd.variables_in(unit)}
    lost = earlier - environ.keys() - credentials.keys() - chosen.kept.keys()
    if lost:
        names = ", ".join(sorted(lost))
        notes.append(f"The unit no longer sets {names}. If it should, install again from a shell that does.")
    report += [f"note: {note}" for note in notes]

    if chosen.need_credentials:
        report += _how_to_give(chosen.need_credentials, directory)
    elif not credentials:
        report.append("The service uses your stored logins (`gh auth login`, `claude`). To give it a token instead,")
        report.append(f"save that in {short_path(directory)}/, in a file named like its variable, and install again.")
    return report


def _pass_env(paths: Home) -> list[str]:
    """Return the patterns in every `passEnv` of the user's settings, and the variable in every `tokenEnv`."""
    from sequantd.settings.files import read_settings  # only here, since it is slow to load for the other commands

    settings = read_settings(paths.settings, users_own=True)
    layers = [settings.main, *settings.repos.values()]
    lists = [layer.values.get(key) or () for layer in layers for key in ("passEnv", "run.acp.passEnv")]
    forges = settings.main.values.get("forges", {}).values()
    lists.append([forge.token_env for forge in forges if forge.token_env])
    return [pattern for patterns in lists for pattern in patterns]


def _about_credential_files(directory: Path, loaded: Mapping[str, Path], environ: Mapping[str, str]) -> Iterator[str]:
    """Yield a note on each file that may not do what the user expects."""
    for file in sorted(directory.glob("[!.]*")):
        if file.name not in loaded:
            yield f"{short_path(file)} is ignored: a credential is a file named exactly like its variable."
            continue
        value = read_user_file(file).strip()
        in_shell = environ.get(file.name, "").strip()
        if not value:
            yield f"{short_path(file)} is empty."
        elif value.startswith(("'", '"', "export ", f"{file.name}=")):
            yield f"{short_path(file)} is used as it is, so it should hold the value alone, with no name or quotes."
        elif in_shell and in_shell != value:
            yield f"{file.name} in this shell differs from {short_path(file)}, which is what the service gets."


def _how_to_give(names: list[str], directory: Path) -> list[str]:
    quoted = shlex.quote(str(directory))
    return [
        f"Set in this shell, but not passed on: {', '.join(names)}.",
        "A unit must hold no secret. To give the service those that it needs, as credentials:",
        f"    mkdir -p {quoted} && chmod 700 {quoted}",
        *(f"    printenv {name} > {shlex.quote(str(directory / name))}" for name in names),
        "    sequantctl service install",
    ]

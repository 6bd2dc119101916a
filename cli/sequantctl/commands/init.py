import json
import subprocess
from pathlib import Path

from sequantctl import arguments
from sequantctl.render.console import say, shorten, show, show_json
from sequantd.errors import UserError

FILE = """\
// Settings for sequantd. Try them with `sequantctl check`, which costs no tokens.
{{
  // Run once in each new worktree.
  {setup},

  // Must pass before a review and before a push.
  {checks},

  // "run": {{"maxCostUsd": 20}},
}}
"""


def init(as_json: arguments.Json = False, directory: arguments.Directory = None) -> None:
    """Suggest setup and checks for this repository. It writes .sequant/settings.json, or prints what to add."""
    from sequantd.settings.detection import detect  # which no other command should wait for
    from sequantd.settings.files import read_settings
    from sequantd.settings.layers import REPOSITORY_FILE

    path = (root := _root()) / REPOSITORY_FILE
    found, exists = detect(root), path.exists()
    present = read_settings(path, users_own=False).main.values
    values = {"setup": found.setup, "checks": found.checks}
    missing = {key: commands for key, commands in values.items() if commands and key not in present}
    if not exists:
        _write(path, FILE.format(**{key: _entry(key, commands) for key, commands in values.items()}))

    say(f"Found {', '.join(found.tools)}." if found.tools else "Found no tool that is known here.")
    for note in found.notes:
        say(note)
    if as_json:
        show_json({"path": str(path), "written": not exists, "tools": found.tools, **values, "missing": list(missing)})
    elif not exists:
        show(f"Wrote {shorten(path)}.")
    elif missing:
        say(f"{shorten(path)} exists, and was left as it is. Add this after its first {{:")
        show("\n".join(f"  {_entry(key, commands)}," for key, commands in missing.items()))
    else:
        say(f"{shorten(path)} exists, and there is nothing to add to it.")
    say(
        "Then try it with `sequantctl check`."
        if found.checks or present.get("checks")
        else 'Put your tests in "checks".'
    )


def _entry(key: str, commands: list[str]) -> str:
    """An empty `setup` would turn off the one that goes by lockfile."""
    return f'{"" if commands else "// "}"{key}": {json.dumps(commands)}'


def _root() -> Path:
    try:
        done = subprocess.run(["git", "rev-parse", "--show-toplevel"], capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise UserError(f"git could not be started: {error.strerror}", "Install it.", "failed") from error
    if done.returncode:
        raise UserError(f"{arguments.here()} is not a git repository", "Run this in one, or name one with -C DIR.")
    return Path(done.stdout.removesuffix("\n"))


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open("x") as file:
            file.write(text)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}", "Check its directory.", "failed") from error

"""Programs that some tests need. Without one its test skips, except in CI."""

import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from tests.support.repos import executable

NPM = Path(__file__).parents[2] / ".venv/npm"
AIDER = NPM.parent / "aider/bin/aider"
NEW_GIT = NPM.parent / "git/bin/git"
AIDER_MODELS = ("anthropic/claude-sonnet-4-5", "anthropic/claude-haiku-4-5")


def require(present, reason):
    if not present:
        assert not os.environ.get("CI"), f"CI must not skip: {reason}"
        pytest.skip(reason)
    return present


def lend(root, *names):
    """Puts programs of this machine's on a scratch environment's PATH."""
    for name in names:
        (root / "bin" / name).symlink_to(require(shutil.which(name), f"{name} is not installed"))


def lend_new_git(environ):
    """Puts git 2.54 or later first on a scratch environment's PATH."""
    require(NEW_GIT.exists(), "a new git is not installed: `make test` does that, if there is micromamba")
    environ["PATH"] = f"{NEW_GIT.resolve().parent}:{environ['PATH']}"


def lend_pnpm(root):
    """Returns the directory in which `make test` has left a lockfile and a full store."""
    require((NPM / ".filled").exists(), "pnpm is not installed: `make test` does that, if there is npm")
    lend(root, "node")
    (root / "bin/pnpm").symlink_to(NPM / "node_modules/.bin/pnpm")
    return NPM


def postgres_programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return require(found, "Debian's postgresql package is not installed")[-1].parent


def lend_postgres(root):
    """PostgreSQL refuses to be root, so there it runs as nobody, though one who can enter root's directories."""
    programs = postgres_programs()
    for name in ("initdb", "postgres", "pg_ctl") if os.geteuid() == 0 else ():
        rights = "--reuid=65534 --regid=65534 --clear-groups --inh-caps=+dac_override --ambient-caps=+dac_override"
        executable(root / "bin" / name, f'exec setpriv {rights} {programs / name} "$@"')
    return programs


def lend_aider(root):
    """Returns the settings with which it asks nobody but the scripted model."""
    require(AIDER.exists(), "aider is not installed: `make test` does that, if there is a Python 3.10 to 3.12")
    (root / "bin/aider").symlink_to(AIDER)
    known = {"litellm_provider": "anthropic", "mode": "chat", "max_input_tokens": 200_000, "max_tokens": 8000}
    prices = {"input_cost_per_token": 3e-6, "output_cost_per_token": 15e-6}
    (root / "models.json").write_text(json.dumps(dict.fromkeys(AIDER_MODELS, known | prices)))
    arguments = [f"--model-metadata-file={root / 'models.json'}", f"--weak-model={AIDER_MODELS[0]}"]
    return {"model": AIDER_MODELS[0], "editFormat": "diff", "extraArgs": arguments}


@cache
def require_sandbox():
    require(shutil.which("bwrap", path=os.defpath), "bubblewrap is not installed")
    works = subprocess.run(["bwrap", "--ro-bind", "/", "/", "--unshare-pid", "true"], env={"PATH": os.defpath})
    require(works.returncode == 0, "bubblewrap cannot make a namespace here")

"""Programs that some tests need. Without one its test skips, except in CI."""

import os
import shutil
from pathlib import Path

import pytest


def require(present, reason):
    if not present:
        assert not os.environ.get("CI"), f"CI must not skip: {reason}"
        pytest.skip(reason)
    return present


def lend(root, *names):
    """Puts programs of this machine's on a scratch environment's PATH."""
    for name in names:
        (root / "bin" / name).symlink_to(require(shutil.which(name), f"{name} is not installed"))


def postgres_programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return require(found, "Debian's postgresql package is not installed")[-1].parent

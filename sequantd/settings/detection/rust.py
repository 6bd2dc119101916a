"""Suggests commands from a Cargo.toml."""

import glob
import os
from pathlib import Path

from sequantd.settings.detection import junit_options
from sequantd.settings.detection.detected import Detected
from sequantd.settings.detection.project_files import read_toml, table


def detect(root: Path, found: Detected) -> None:
    if not (root / "Cargo.toml").is_file():
        return
    options = ""
    if (root / "Cargo.lock").is_file():
        options = " --locked"
    found.tools.append("cargo")
    found.add_setup(f"cargo fetch{options}", "Cargo.toml")
    if not (root / ".config/nextest.toml").is_file():
        found.add_check(f"cargo test --workspace{options}", "Cargo.toml")
        return
    found.add_tests(junit_options.nextest_tests(f"--workspace{options}", nextest_report(root)), ".config/nextest.toml")
    # nextest does not run doctests, and `--doc` is an error where there is no library.
    if _has_rust_library(root):
        found.add_check(f"cargo test --workspace{options} --doc", "Cargo.toml")


def nextest_report(root: Path, profile: str = "default") -> str | None:
    """A pattern for the report that the project has configured for a profile of nextest's, if it has."""
    config = read_toml(root / ".config/nextest.toml")
    name = (table(config, "profile", "default", "junit") | table(config, "profile", profile, "junit")).get("path")
    if not name:
        return None
    store = table(config, "store").get("dir", "target/nextest")
    path = os.path.relpath(root / str(store) / profile / str(name), root)
    if path.startswith("../"):  # `tests.reports` takes only paths inside the repository
        return None
    return glob.escape(path)


def _has_rust_library(root: Path) -> bool:
    """Whether the package at `root`, or a member of its workspace, has a library that can have doctests."""
    manifest = read_toml(root / "Cargo.toml")
    directories = [root]
    for member in table(manifest, "workspace").get("members", []):
        # Unlike Path.glob, this takes any pattern, such as `.` or an absolute one.
        directories += [root / name for name in glob.glob(str(member), root_dir=root)]  # noqa: PTH207
    return any(_is_rust_library(directory) for directory in directories)


def _is_rust_library(directory: Path) -> bool:
    manifest = read_toml(directory / "Cargo.toml")
    library = table(manifest, "lib")
    has_source = "path" in library or (directory / "src/lib.rs").is_file()
    crate_types = library.get("crate-type", ["lib"])
    return has_source and any(kind in crate_types for kind in ("lib", "rlib", "proc-macro"))

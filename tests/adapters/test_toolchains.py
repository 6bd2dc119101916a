"""A repository's place for the toolchains that tools fetch on demand."""

import hashlib
import json
import os
import shutil
import subprocess
import tarfile

import pytest

from tests.support.repos import executable, write_files
from tests.support.sandbox import in_sandbox, link
from tests.support.tools import require

# Where each tool keeps its versions, outside and as a script in the sandbox finds them.
VERSIONS = [
    (".local/share/uv/python", None, {}),
    ("data/uv/python", None, {"XDG_DATA_HOME": "data"}),
    ("pythons", None, {"UV_PYTHON_INSTALL_DIR": "pythons"}),
    (".rustup/toolchains", None, {}),
    ("rust/toolchains", None, {"RUSTUP_HOME": "rust"}),
    (".local/share/mise/installs/node", None, {}),
    (".nvm/versions/node", None, {}),
    (".cache/node/corepack/v1/pnpm", "$COREPACK_HOME/v1/pnpm", {}),
    (".local/share/pnpm/.tools/pnpm", None, {}),
    (".m2/wrapper/dists", None, {}),
    (".gradle/wrapper/dists", None, {}),
    (".gradle/jdks", None, {}),
]


@pytest.mark.parametrize(("versions", "inside", "moved"), VERSIONS, ids=[each[0] for each in VERSIONS])
def test_what_is_fetched_lasts_beside_the_users_versions_and_changes_none(tmp_path, versions, inside, moved):
    users = tmp_path / "home" / versions
    executable(users / "1.0/files/bin/tool", "echo users")
    variables = {name: str(tmp_path / "home" / place) for name, place in moved.items()}
    there = f"cd {inside or users}; "
    fetch = "mkdir 2.0; echo fetched > 2.0/tool; (echo edited > 1.0/files/bin/tool) 2>/dev/null || true"

    in_sandbox(tmp_path, there + fetch, variables)
    assert in_sandbox(tmp_path, there + "1.0/files/bin/tool; cat 2.0/tool", variables) == "users\nfetched\n"
    assert in_sandbox(tmp_path, there + "ls", variables, caches="clean") == "1.0\n"
    assert os.listdir(users) == ["1.0"]  # noqa: PTH208


def test_it_follows_what_the_user_installs_and_removes_and_keeps_its_own(tmp_path):
    nvm = tmp_path / "home/.nvm"
    write_files(nvm, {"versions/node/v1/bin/node": "", "alias/default": "v1\n"})
    in_sandbox(tmp_path, "mkdir ~/.nvm/versions/node/v2; echo own > ~/.nvm/versions/node/v2/README", {})

    shutil.rmtree(nvm / "versions/node/v1")
    write_files(nvm, {"versions/node/v2/README": "", "versions/node/v3/README": "", "alias/default": "v3\n"})
    script = "ls ~/.nvm/versions/node; cat ~/.nvm/alias/default ~/.nvm/versions/node/v2/README"
    assert in_sandbox(tmp_path, script, {}).split() == ["v2", "v3", "v3", "own"]

    shutil.rmtree(nvm / "versions/node/v2")
    assert in_sandbox(tmp_path, script, {}).split() == ["v2", "v3", "v3", "own"]


def test_a_link_that_a_sandbox_leaves_there_is_never_followed(tmp_path):
    rustup, outside = tmp_path / "home/.rustup", tmp_path / "outside"
    write_files(rustup, {"toolchains/stable/bin/cargo": "", "settings.toml": ""})
    write_files(outside, {"stable": "mine", "file": "mine"})
    script = f"cd ~/.rustup; rm -r toolchains; ln -s {outside} toolchains; ln -sf {outside}/file settings.toml"
    in_sandbox(tmp_path, script, {})

    (rustup / "toolchains/stable").rename(rustup / "toolchains/beta")
    write_files(rustup, {"settings.toml": 'default_toolchain = "beta"\n'})
    assert "beta" in in_sandbox(tmp_path, "cat ~/.rustup/settings.toml", {})
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"stable": "mine", "file": "mine"}


def test_a_hooks_python_does_not_take_the_place_away_but_write_does(tmp_path):
    pythons = tmp_path / "home/.local/share/uv/python"
    executable(pythons / "3.1/bin/python", "echo users")

    script = f"{pythons}/3.1/bin/python; mkdir {pythons}/3.2"
    assert in_sandbox(tmp_path, script, {}, read=(pythons / "3.1/bin",)) == "users\n"
    assert not (pythons / "3.2").exists()
    in_sandbox(tmp_path, script, {}, write=(pythons,))
    assert (pythons / "3.2").exists()


def rust_release(mirror, version, target):
    """Writes what rustup fetches for a toolchain whose cargo prints its version."""
    files = {"rust-installer-version": "3\n", "components": "cargo\n", "cargo/manifest.in": "file:bin/cargo\n"}
    write_files(mirror / version, files)
    executable(mirror / version / "cargo/bin/cargo", f"echo {version}")
    archive = mirror / f"{version}.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(mirror / version, version)
    download = (
        f'available = true\nurl = "{archive.as_uri()}"\nhash = "{hashlib.sha256(archive.read_bytes()).hexdigest()}"'
    )
    manifest = 'manifest-version = "2"\ndate = "2024-01-01"\n'
    for package in ("cargo", "rust"):
        manifest += f'[pkg.{package}]\nversion = "{version}"\n[pkg.{package}.target.{target}]\n{download}\n'
    manifest += f'[[pkg.rust.target.{target}.components]]\npkg = "cargo"\ntarget = {json.dumps(target)}\n'
    name = f"dist/channel-rust-{version}.toml"
    write_files(mirror, {name: manifest, f"{name}.sha256": hashlib.sha256(manifest.encode()).hexdigest()})


@pytest.mark.soak
def test_the_real_rustup_fetches_a_pinned_toolchain_once(tmp_path):
    mirror, programs = tmp_path / "mirror", tmp_path / "home/.cargo/bin"
    link(programs / "cargo", "rustup")
    shutil.copy(require(shutil.which("rustup"), "rustup is not installed"), programs / "rustup")
    for version in ("1.70.0", "1.71.0"):
        rust_release(mirror, version, f"{os.uname().machine}-unknown-linux-gnu")
    variables = {"HOME": str(tmp_path / "home"), "PATH": f"{programs}:{os.defpath}"}
    variables |= dict.fromkeys(("RUSTUP_DIST_SERVER", "RUSTUP_UPDATE_ROOT"), mirror.as_uri())
    install = ["rustup", "toolchain", "install", "1.70.0", "--no-self-update"]
    subprocess.run(install, env=variables, cwd=tmp_path, check=True, capture_output=True)

    in_sandbox(tmp_path, "echo 1.71.0 > rust-toolchain; rustup toolchain install", variables)
    shutil.rmtree(mirror)
    assert in_sandbox(tmp_path, "cargo; cd /; cargo", variables).split() == ["1.71.0", "1.70.0"]

"""What a real sandbox shows of the machine, and what is said when there can be none."""

import os

import pytest

from sequantd.engine import confinement
from sequantd.process.sandbox import probe
from sequantd.settings.schema import DaemonSettings
from tests.support.repos import executable, write_files
from tests.support.sandbox import in_sandbox, link


@pytest.mark.parametrize(
    ("entry", "links"),
    [
        ("home/bin", {"home/bin": "../data/v1/bin"}),
        ("run/shell/bin", {"run/shell": "../home/default", "home/default": "../data/v1"}),  # as fnm has it
        ("home/.pyenv/current/bin", {"home/.pyenv/current": "{root}/data/v1"}),  # in a directory that is shown
        ("tools", {"tools/tool": "{root}/current/bin/tool", "current": "data/v1"}),
        ("home/.local/bin", {"home/.local/bin/tool": "../../current/bin/tool", "home/current": "../data/v1"}),
    ],
)
def test_a_program_is_found_through_linked_directories_with_its_libraries(tmp_path, entry, links):
    executable(tmp_path / "data/v1/libexec/tool", 'cat "$(dirname "$(readlink -f "$0")")/../lib/greeting"')
    link(tmp_path / "data/v1/bin/tool", "../libexec/tool")
    write_files(tmp_path, {"data/v1/lib/greeting": "hello\n", "data/private": ""})
    for name, target in links.items():
        link(tmp_path / name, target.format(root=tmp_path))

    script = f"tool; test ! -e {tmp_path}/data/private"
    assert in_sandbox(tmp_path, script, {"PATH": f"{tmp_path / entry}:{os.defpath}"}) == "hello\n"


def test_a_linked_npm_program_has_the_packages_beside_it(tmp_path):
    executable(tmp_path / "tools/node_modules/tool/cli", f"cat {tmp_path}/tools/node_modules/other/greeting")
    write_files(tmp_path, {"tools/node_modules/other/greeting": "hello\n"})
    link(tmp_path / "home/bin/tool", tmp_path / "tools/node_modules/tool/cli")

    assert in_sandbox(tmp_path, "tool", {"PATH": f"{tmp_path}/home/bin:{os.defpath}"}) == "hello\n"


def test_a_home_behind_a_link_keeps_its_programs_and_its_secrets(tmp_path):
    executable(tmp_path / "disk/me/dotfiles/bin/tool", "echo hello")
    write_files(tmp_path, {"disk/me/.ssh/id": "", "disk/me/notes": ""})
    link(tmp_path / "home", "disk/me")
    link(tmp_path / "home/bin", "dotfiles/bin")
    path = f"{tmp_path}/home/bin:{tmp_path}/disk/me:{os.defpath}"

    assert in_sandbox(tmp_path, f"tool; find {tmp_path} -name id -o -name notes", {"PATH": path}) == "hello\n"


def test_nothing_in_the_worktree_can_have_more_shown(tmp_path):
    write_files(tmp_path, {"private/bin/secret": "", "private/lib/secret": ""})
    worktree = tmp_path / "worktree"
    link(worktree / "node_modules/.bin", tmp_path / "private/bin")
    link(worktree / ".venv/bin/python", tmp_path / "private/bin/secret")
    link(tmp_path / "home/bin", worktree / "node_modules/.bin")
    files = {".venv/pyvenv.cfg": f"home = {tmp_path}/private/bin\n", "pip.conf": f"cert = {tmp_path}/private/lib\n"}
    write_files(worktree, files)
    variables = {
        "PATH": f"{worktree}/node_modules/.bin:{worktree}/.venv/bin:{tmp_path}/home/bin:{os.defpath}",
        "PIP_CONFIG_FILE": f"{worktree}/pip.conf",
        "NVM_DIR": f"{worktree}/node_modules/.bin",
    }

    assert in_sandbox(tmp_path, f"find {tmp_path} /run -name secret 2>/dev/null || true", variables) == ""


@pytest.mark.parametrize("shown", [".m2", ".m2/settings.xml"])
def test_a_config_file_is_whole_where_the_settings_show_it(tmp_path, shown):
    text = "<settings><password>in-plain-sight</password></settings>"
    write_files(tmp_path / "home", {".m2/settings.xml": text})

    assert "in-plain-sight" not in in_sandbox(tmp_path, "cat ~/.m2/settings.xml", {}, read=(tmp_path / "home",))
    assert in_sandbox(tmp_path, "cat ~/.m2/settings.xml", {}, read=(tmp_path / "home" / shown,)) == text


def test_pnpm_keeps_the_users_registry_beside_its_store(tmp_path):
    write_files(tmp_path / "home", {".config/pnpm/rc": "registry=https://mirror.example"})
    lines = in_sandbox(tmp_path, "cat ~/.config/pnpm/rc", {}).splitlines()
    assert lines == ["registry=https://mirror.example", f"store-dir={tmp_path}/home/.local/share/pnpm/store"]


def test_a_moved_cargo_home_has_its_programs_its_config_and_caches_but_no_login(tmp_path):
    files = {"bin/cargo": "", "config.toml": "[net]\n", "credentials.toml": "", "registry/users": ""}
    write_files(tmp_path / "cargo", files)
    variables = {"CARGO_HOME": str(tmp_path / "cargo")}

    in_sandbox(tmp_path, "touch $CARGO_HOME/registry/own", variables)
    found = in_sandbox(tmp_path, "cd $CARGO_HOME; find . -type f | sort", variables)
    assert found.split() == ["./bin/cargo", "./config.toml", "./registry/own"]


@pytest.mark.parametrize(
    ("restriction", "error", "applies"),
    [
        ("1\n", "setting up uid map: Permission denied", True),
        ("1\n", None, True),
        ("1\n", "Creating new namespace failed: Operation not permitted", False),
        ("0\n", "setting up uid map: Permission denied", False),
        (None, "setting up uid map: Permission denied", False),
        (None, None, False),
    ],
)
async def test_the_apparmor_remedy_is_given_only_where_it_applies(tmp_path, monkeypatch, restriction, error, applies):
    if restriction:
        (tmp_path / "restriction").write_text(restriction)
    if error:
        executable(tmp_path / "bwrap", f"echo 'bwrap: {error}' >&2; exit 1")
    monkeypatch.setattr(probe, "APPARMOR_RESTRICTION", tmp_path / "restriction")
    monkeypatch.setattr(probe, "APPARMOR_PROFILE", tmp_path / "profile")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    bubblewrap = probe.Bubblewrap({"PATH": str(tmp_path)})

    await bubblewrap.probe()
    warning = confinement.warning(DaemonSettings(), bubblewrap)
    assert ("sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict" in warning) == applies
    assert ("AppArmor" in warning) == applies


def test_a_link_to_a_shim_brings_its_version_manager(tmp_path):
    executable(tmp_path / "pyenv/libexec/pyenv", "echo hello")
    executable(tmp_path / "pyenv/shims/tool", f"exec {tmp_path}/pyenv/libexec/pyenv")
    link(tmp_path / "tools/tool", tmp_path / "pyenv/shims/tool")

    assert in_sandbox(tmp_path, "tool", {"PATH": f"{tmp_path}/tools:{os.defpath}"}) == "hello\n"


def test_the_logins_of_the_forges_programs_are_hidden_in_a_home_that_is_shown(tmp_path):
    logins = [".config/gh/hosts.yml", ".config/glab-cli/config.yml", ".config/tea/config.yml"]
    write_files(tmp_path / "home", dict.fromkeys([*logins, ".config/other.yml"], ""))
    path = f"{tmp_path}/home/.config:{os.defpath}"

    found = in_sandbox(tmp_path, f"find {tmp_path}/home -name '*.yml'", {"PATH": path})
    assert found == f"{tmp_path}/home/.config/other.yml\n"

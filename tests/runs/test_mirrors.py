"""Package mirrors in a run: what setup gets, and that the printed setting passes the rest."""

import json

from tests.support.repos import write_files
from tests.support.world import IN_WORKTREE, ref

PASSWORD = "pa55w0rd-of-pip"
TOKEN = "t0ken-of-uv-index"
INSTALL = """cat "$PIP_CERT" $HOME/certs/npm.pem; echo "$npm_config_registry ${UV_INDEX_CORP_PASSWORD-none}"
grep index-url $HOME/.config/pip/pip.conf"""


def mirror_with_credentials(world):
    home = world.project.root / "home"
    files = {
        ".config/pip/pip.conf": f"[global]\nindex-url = https://me:{PASSWORD}@mirror.example/simple\n",
        ".npmrc": f"cafile={home}/certs/npm.pem\n",
        "certs/pip.pem": "pip's authority\n",
        "certs/npm.pem": "npm's authority\n",
    }
    write_files(home, files)
    registry = "https://mirror.example/npm"
    world.boot(PIP_CERT=f"{home}/certs/pip.pem", npm_config_registry=registry, UV_INDEX_CORP_PASSWORD=TOKEN, OTHER="x")
    needs_both = 'test -n "$UV_INDEX_CORP_PASSWORD" -a -n "$OTHER" && grep -q me: $HOME/.config/pip/pip.conf'
    world.project.settings(setup=[f"{INSTALL}\n{needs_both}"], passEnv=["OTHER"], evidence=IN_WORKTREE)


def follow(world, remedy):
    world.user_settings(repos=json.loads(remedy.partition('"repos": ')[2]))


async def test_a_failed_setup_names_what_was_withheld_and_the_setting_passes_it(world):
    mirror_with_credentials(world)

    printed, _, note = (await world.run()).error.output.rpartition("\n\n")
    assert printed.splitlines() == [
        "pip's authority",
        "npm's authority",
        "https://mirror.example/npm none",
        "index-url = https://mirror.example/simple",
    ]
    assert "do not get the credentials in UV_INDEX_CORP_PASSWORD, ~/.config/pip/pip.conf." in note

    follow(world, note)
    assert (await world.retry()).status == "ready_for_merge"
    assert world.log.secrets.mask(f"{PASSWORD} {TOKEN}", ref(1)) == "*** ***"

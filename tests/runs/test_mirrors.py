"""Package mirrors in a run: what setup gets, and that the printed setting passes the rest."""

import base64
import io
import json
import sys
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sequantctl.demo.model import serving
from sequantd import protocol as p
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


async def diagnosis(world):
    async def agent_works(name, job):
        return p.Diagnosis(name, "ok", "")

    world.agent.diagnose = agent_works
    return next(check for check in (await world.ask(p.DoctorRequest)).checks if check.name == "mirrors")


async def test_doctor_names_them_until_its_setting_is_made(world):
    mirror_with_credentials(world)

    found = await diagnosis(world)
    assert found.status == "warning"
    assert found.detail.endswith("the credentials in UV_INDEX_CORP_PASSWORD, ~/.config/pip/pip.conf")
    follow(world, found.remedy)
    assert (await diagnosis(world)).status == "ok"


class PrivateIndex(BaseHTTPRequestHandler):
    """Serves one wheel, to whoever has the password."""

    def do_GET(self):
        body = b'<a href="/tiny-1-py3-none-any.whl">tiny</a>'
        if self.path.endswith(".whl"):
            wheel = io.BytesIO()
            with zipfile.ZipFile(wheel, "w") as archive:
                archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
                archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
            body = wheel.getvalue()
        signed_in = self.headers["Authorization"] == f"Basic {base64.b64encode(f'me:{PASSWORD}'.encode()).decode()}"
        self.send_response(200 if signed_in else 401)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.mark.soak
@pytest.mark.parametrize("where", ["pip.conf", "PIP_INDEX_URL"])
async def test_the_real_pip_gets_its_package_once_doctors_remedy_is_followed(world, where):
    server = ThreadingHTTPServer(("127.0.0.1", 0), PrivateIndex)
    index = f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}/simple"
    if where == "pip.conf":
        write_files(world.project.root / "home", {".config/pip/pip.conf": f"[global]\nindex-url = {index}\n"})
    else:
        world.boot(PIP_INDEX_URL=index)
    setup = f"{sys.executable} -m pip download --no-input --disable-pip-version-check -d /tmp tiny"
    world.project.settings(setup=[setup], evidence=IN_WORKTREE)

    with serving(server):
        assert "No matching distribution" in (await world.run()).error.output
        follow(world, (await diagnosis(world)).remedy)
        assert (await world.retry()).status == "ready_for_merge"

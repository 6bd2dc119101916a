"""A real Gitea on loopback: with a port, plain HTTP and a sub-path. One serves all tests, with a repository each."""

import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.machine import PATIENCE, alive, eventually
from tests.support.tools import require

PROGRAM = Path(__file__).parents[2] / ".venv/gitea/bin/gitea"
PASSWORD = "dummy-Passw0rd"
USERS = ("owner", "colleague", "stranger")  # besides `admin`, who runs the server
NOBODY = 65534
CONFIG = """\
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/git/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/git/
USE_SUB_URL_PATH = true
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {home}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$50
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class GiteaServer:
    """The running server, and a token for each of its users."""

    def __init__(self, url, tokens):
        self.url = url
        self.tokens = tokens
        self.http = httpx.Client(timeout=PATIENCE, trust_env=False)

    @classmethod
    def shared(cls, home):
        """Return the server in this directory. The first of pytest's workers to ask starts it."""
        require(PROGRAM.exists(), "Gitea is not installed: `make test` does that, if there is micromamba")
        found = home / "server.json"
        with (home / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not found.exists():
                found.write_text(json.dumps(_start(home)))
        return cls(**json.loads(found.read_text()))

    def call(self, method, path, body=None, *, by="owner", expect=None, **options):
        """Make a request of the API, which has to succeed unless it is expected not to. Return the answer's JSON."""
        headers = {"Authorization": f"token {self.tokens[by]}"}
        response = self.http.request(method, f"{self.url}/api/v1{path}", json=body, headers=headers, **options)
        assert response.status_code == expect or (expect is None and response.is_success), response.text
        if "json" in response.headers.get("Content-Type", "") and response.content:
            return response.json()
        return None

    def browse(self, page, *, by, **form):
        """Submit a form of the web pages, for what the API cannot do."""
        with httpx.Client(timeout=PATIENCE, trust_env=False) as browser:
            browser.post(f"{self.url}/user/login", data={"user_name": by, "password": PASSWORD})
            browser.get(f"{self.url}/user/settings")
            response = browser.post(f"{self.url}{page}", data=form | {"_csrf": browser.cookies["_csrf"]})
        assert response.status_code < 400, response.text


def stop(home):
    """End the server that was started in this directory, if one was, and remove the directory."""
    pid_file = home / "pid"
    if pid_file.exists():
        pid = int(pid_file.read_text())
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        eventually(lambda: not alive(pid))
    shutil.rmtree(home, ignore_errors=True)


def _start(home):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (home / "app.ini").write_text(CONFIG.format(home=home, port=port))
    shutil.copy(PROGRAM, home)  # since the user that runs it may not be able to enter this checkout
    command = [home / "gitea", "--config", home / "app.ini"]
    options = {"cwd": home, "env": {"PATH": os.defpath, "HOME": str(home), "USER": "git"}, "stdin": subprocess.DEVNULL}
    if os.geteuid() == 0:  # Gitea refuses to be root
        for path in (home, home / "app.ini"):
            os.chown(path, NOBODY, NOBODY)
        options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}

    def run(*arguments):
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=PATIENCE, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("migrate")
    tokens = {}
    for name in ("admin", *USERS):
        account = [f"--username={name}", f"--email={name}@example.invalid", f"--password={PASSWORD}"]
        flags = ["--must-change-password=false", "--access-token", f"--admin={name == 'admin'}"]
        tokens[name] = run("admin", "user", "create", *account, *flags).partition("created... ")[2].split()[0]

    with (home / "output").open("w") as output:
        process = subprocess.Popen([*command, "web"], stdout=output, stderr=output, start_new_session=True, **options)
    (home / "pid").write_text(str(process.pid))
    url = f"http://127.0.0.1:{port}/git"

    def answers():
        assert process.poll() is None, (home / "output").read_text()
        time.sleep(0.1)
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/api/healthz", trust_env=False).is_success

    eventually(answers)
    process.returncode = 0  # it outlives this worker, and `stop` ends it
    return {"url": url, "tokens": tokens}

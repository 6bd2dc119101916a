"""Running the demo in a scratch directory."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from sequantctl import lifecycle
from sequantctl.connection import Client
from sequantctl.demo import scenario
from sequantctl.demo.model import ScriptedModel, serving
from sequantctl.render.console import draw, print_stderr, print_stdout
from sequantctl.render.events import BOOKKEEPING, print_event
from sequantctl.render.status import details
from sequantctl.wait import wait_for_issues
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.home import Home

INTRODUCTION = """\
The model in this demo is scripted: a server on 127.0.0.1 replays fixed answers, so its verdicts and costs
are made up and nothing is billed. The daemon, git, the checks and Claude Code are real. All of it runs in
a scratch directory, away from your own login and log.
"""


def run_demo() -> bool:
    """Run the demo's task with a daemon of its own, and return whether it succeeded."""
    if not shutil.which("git"):
        raise UserError("git is not installed", "Install it, and run the demo again.")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # so that a closed pipe also ends in the clean-up below
    print_stderr(INTRODUCTION)
    model = ScriptedModel(scenario.script)
    with tempfile.TemporaryDirectory(prefix="sequantd-demo-") as scratch, serving(model):
        root = Path(scratch).resolve()
        env = _environment(root) | model.environment
        repository = _create_repository(root / "stats", env)
        client = Client(Home.find(env))
        daemon = lifecycle.spawn(client, env, detached=False)
        try:
            return _run_task(client, repository, env)
        finally:
            daemon.terminate()
            daemon.wait()


def _run_task(client: Client, repository: Path, env: dict[str, str]) -> bool:
    def on_event(event: p.EventView) -> None:
        if event.type not in BOOKKEEPING:
            print_event(event, sys.stdout)

    print_stdout(f"$ cat {scenario.TASK_FILE}\n{scenario.TASK}\n$ sequantctl run {scenario.TASK_FILE}")
    request = p.EnqueueRequest((scenario.TASK_FILE,), str(repository), protocol=p.PROTOCOL)
    (view,) = wait_for_issues(client, client.ask(request, p.IssuesReply), on_event).issues
    print_stdout(f"\n$ sequantctl status {scenario.TASK_FILE}")
    draw(details(view))
    if view.status != "ready_for_merge":
        return False
    print_stdout(f"\n$ git diff main {view.branch}\n{_git(repository, env, 'diff', 'main', view.branch)}")
    print_stderr(
        "That was a scripted model. For real work, run `sequantctl enqueue 123` in a clone of your repository."
    )
    return True


def _environment(root: Path) -> dict[str, str]:
    """Return an environment built from nothing, so that no login, token or setting of the user's can be reached."""
    for name in ("home", "bin", "tmp"):
        (root / name).mkdir()
    (root / "bin/python").write_text(scenario.PYTHON_SHIM)
    (root / "bin/python").chmod(0o700)
    (root / "home/.gitconfig").write_text("[user]\nname = sequantd demo\nemail = demo@example.invalid\n")
    return {
        "HOME": str(root / "home"),
        "TMPDIR": str(root / "tmp"),
        "PATH": f"{root / 'bin'}:{os.environ.get('PATH', os.defpath)}",
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        "SEQUANTD_HOME": str(root / "state"),
    }


def _create_repository(path: Path, env: dict[str, str]) -> Path:
    for name, text in scenario.FILES.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    _git(path, env, "init", "-q", "-b", "main")
    _git(path, env, "add", ".")
    _git(path, env, "commit", "-q", "-m", "Add median")
    (path / scenario.TASK_FILE).write_text(scenario.TASK)
    return path


def _git(path: Path, env: dict[str, str], *args: str) -> str:
    return subprocess.run(["git", *args], cwd=path, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout

"""A user's machine: the installed commands, with a scripted model and a GitHub stand-in on loopback.

Agents, setup, checks and hooks run in the sandbox, which has its own /tmp and its own pids. So a file that one of them
shares with the test belongs in `Machine.shared`, even one that must never appear, and a pid comes from `Machine.pid`.
"""

import json
import re
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import ExitStack
from pathlib import Path

from sequantctl.demo.model import report, serving, write
from sequantd.paths import Paths
from tests.support.tools import require_sandbox

BIN = Path(sysconfig.get_path("scripts"))
PATIENCE = 120  # only so that a broken test ends


def verdict(name="READY_FOR_MERGE", status="met", **more):
    criteria = [{"id": "AC-1", "status": status, "evidence": "seen in the diff"}]
    return report(verdict=name, summary="Reviewed.", criteria=criteria, **more)


def finding(description, action="fix_now", category="test_gap", **more):
    return {"category": category, "description": description, "evidence": "seen", "recommended_action": action} | more


def change(path="feature.txt", text="new\n", subject="Add the feature"):
    return [write(path, text), report(summary="Changed it.", commit_subject=subject)]


def eventually(condition):
    give_up = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return result


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def pid_in(path):
    """The pid that a process outside the sandbox writes to `path`. For one inside, see `Machine.tell_pid`."""
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def outside_pid(namespace, pid):
    """Our pid for the running process that has `pid` in `namespace`, which is named as in /proc/self/ns/pid."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if str((process / "ns/pid").readlink()) != namespace:
                continue
            pids = re.search(r"^NSpid:(.*)", (process / "status").read_text(), re.M)[1].split()
        except OSError:
            continue  # it has just ended, or is another user's
        if int(pids[-1]) == int(pid):
            return int(process.name)
    raise AssertionError(f"no process has the pid {pid} in {namespace}")


class Scenes(dict):
    """The model's script: turns by phase, (issue, phase) or (issue, phase, pass), or a function that gives them."""

    def __init__(self):
        super().__init__(spec=[report(plan="The plan.")], exec=change(), qa=[verdict()])
        self |= {name: [report(summary=f"{name} saw nothing.")] for name in ("security-review", "test", "verify")}

    def __call__(self, request):
        keys = [(request.issue, request.phase, request.iteration), (request.issue, request.phase), request.phase]
        turns = next(self[key] for key in keys if key in self)
        return turns(request) if callable(turns) else turns


class Machine:
    def __init__(self, project, github, model):
        self.project, self.github, self.model, self.scenes = project, github, model, model.script
        self.root = project.root
        self.env = project.environ | github.environment | model.environment
        self.paths = Paths.find(self.env)
        self.processes, self.repository, self.as_user = [], {}, []
        self.servers = ExitStack()
        self.shared = self.root / "shared"  # which the user's settings let the sandbox write
        self.shared.mkdir()
        self.sandbox = "required"
        self.configure()
        github.add_issue(1)

    def confine(self, **repository):
        """Requires the sandbox, with these as the user's settings for the repository."""
        require_sandbox()
        self.sandbox, self.repository = "required", repository
        self.configure()

    def add_agent(self, name, kit):
        """Installs another agent, with a model of its own that plays the same scenes. Returns that and its settings."""
        model = kit.model_class(self.scenes)
        self.servers.enter_context(serving(model))
        variables, settings = kit.install(self.root, model)
        self.env |= variables
        return model, {name: settings}

    def without_sandbox(self):
        """Turns the sandbox off and keeps the other settings. Give the reason where you call it."""
        self.sandbox = "off"
        self.configure(**self.daemon_settings)

    def tell_pid(self, name, pid="$$"):
        """A shell command that tells the test a pid, in or out of the sandbox.

        It lasts until the test calls `pid(name)`, since only a running process can be found from outside.
        """
        file = self.shared / name
        tell = f'echo "$(readlink /proc/self/ns/pid) {pid}" > {file}.pid'
        return f"{tell}; until test -e {file}.found; do sleep 0.02; done"

    def pid(self, name):
        """Waits for the command from `tell_pid(name)`, and returns our pid for the process that it names."""
        file = self.shared / f"{name}.pid"
        namespace, pid = eventually(lambda: file.exists() and file.read_text().split())
        found = outside_pid(namespace, pid)
        file.with_suffix(".found").touch()
        return found

    def become_ordinary(self):
        """From root. A mount namespace lets that user reach this Python and these files, wherever they are."""
        needed = {Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[2], self.root}
        closed = {each for path in needed for each in path.parents if not each.stat().st_mode & 0o001}
        mounts = {path: ("--bind", path) for path in needed}
        mounts |= dict.fromkeys(closed, ("--perms", "755", "--tmpfs"))
        mounts |= {each: ("--perms", "755", "--dir") for path in needed for each in path.parents if each not in mounts}
        words = [word for path in sorted(mounts) for word in (*mounts[path], path)]
        self.as_user = ["bwrap", "--dev-bind", "/", "/", *words, "setpriv", "--reuid=65534", "--regid=65534"]
        self.as_user.append("--clear-groups")
        self.project.git("config", "--global", "safe.directory", "*")
        subprocess.run(["chown", "-hR", "65534:65534", self.root], check=True)

    def spawn(self, *command, **options):
        options = {"cwd": self.project.checkout, "env": self.env, "text": True} | options
        self.processes.append(subprocess.Popen([*self.as_user, BIN / command[0], *map(str, command[1:])], **options))
        return self.processes[-1]

    def configure(self, **daemon):
        self.paths.create()
        self.daemon_settings = daemon
        daemon = {"writeSpacingSeconds": 0, "minFreeDiskMb": 0, "sandbox": self.sandbox} | daemon
        self.paths.settings.write_text(json.dumps({"daemon": daemon, "repos": {"acme/widgets": self._with_shared()}}))

    def _with_shared(self):
        """The repository's settings, with `shared` added to what the sandbox may write."""
        sandbox = self.repository.get("sandbox", {})
        if isinstance(sandbox, str):
            sandbox = {"mode": sandbox}
        writable = [*sandbox.get("write", []), str(self.shared)]
        return self.repository | {"sandbox": sandbox | {"write": writable}}

    def start(self, *command, **options):
        daemon = self.spawn(*command or ["sequantd"], **options)
        eventually(lambda: daemon.poll() is not None or self.request(b'{"protocol": 1, "type": "ping"}\n'))
        assert daemon.poll() is None
        return daemon

    def run(self, *command, code=0, **options):
        process = self.spawn(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        out, err = process.communicate(timeout=PATIENCE)
        assert process.returncode == code, out + err
        assert "Traceback" not in err
        return subprocess.CompletedProcess(command, code, out, err)

    def ctl(self, *args, **options):
        return self.run("sequantctl", *args, **options)

    def status(self, issue=1):
        return json.loads(self.ctl("status", issue, "--json").stdout)["issues"][0]

    def events(self, *args):
        out = self.ctl("tail", "--after", 0, "--no-follow", "--json", *args).stdout
        return [json.loads(line) for line in out.split("\n") if line]

    def request(self, data):
        """The replies to raw bytes on the socket."""
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                with self.paths.socket_address() as address:
                    connection.connect(address)
            except (FileNotFoundError, ConnectionRefusedError):
                return []
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as lines:
                return [json.loads(line) for line in lines]

    def phases(self, issue=1):
        return [event["data"]["phase"] for event in self.events(issue, "--type", "phase_started")]

    def prompt(self, phase, iteration=None):
        return [each for each in self.requests(phase) if iteration in (None, each.iteration)][-1].prompt

    def requests(self, phase):
        return [request for request in self.model.requests if request.phase == phase]

    def close(self):
        for process in self.processes:
            with process:
                process.terminate()
        if self.as_user:
            self.ctl("service", "stop")
        for reply in self.request(b'{"protocol": 1, "type": "stop"}\n'):  # one that a command started
            eventually(lambda: not alive(reply["pid"]))  # noqa: B023
        self.servers.close()

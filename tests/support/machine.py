"""A user's machine: the installed commands, with a scripted model and a GitHub stand-in on loopback."""

import json
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

from sequantctl.demo.model import report, write
from sequantd.places import Places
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
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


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
        self.places = Places.find(self.env)
        self.processes, self.repository, self.as_user = [], {}, []
        self.sandbox = "off"  # most tests watch their agents and commands through files and pids outside it
        self.configure()
        github.add_issue(1)

    def confine(self, **repository):
        require_sandbox()
        self.sandbox, self.repository = "required", repository
        self.configure()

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
        self.places.create()
        daemon = {"writeSpacingSeconds": 0, "minFreeDiskMb": 0, "sandbox": self.sandbox} | daemon
        self.places.settings.write_text(json.dumps({"daemon": daemon, "repos": {"acme/widgets": self.repository}}))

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
                with self.places.socket_address() as address:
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

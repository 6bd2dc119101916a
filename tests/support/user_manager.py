"""A real `systemd --user`, in a cgroup and in namespaces of its own, with a scratch home.

It sees none of this machine's processes, units or /run, and its network is only loopback.
"""

import ctypes
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.machine import PATIENCE, eventually
from tests.support.repos import write_files
from tests.support.tools import require

SYSTEMD = Path("/lib/systemd/systemd")
RUNTIME_DIR = "/run/user/0"
SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
UNSHARE = ("unshare", "--cgroup", "--net", "--pid", "--fork", "--kill-child", "--mount-proc")
# The first process of the namespaces.
INIT = f"""
set -e
ip link set lo up
mount -t tmpfs tmpfs /run
mount --make-shared /run  # or credentials do not arrive
mkdir -p /run/systemd/system
mkdir -p -m 700 {RUNTIME_DIR}
mount -t cgroup2 cgroup2 /sys/fs/cgroup
{SYSTEMD} --user &  # not by exec: as process 1, it would act as the system's manager
wait
"""
TARGET = "[Unit]\nDefaultDependencies=no\n"


class UserManager:
    def __init__(self, home, init_pid):
        self.home = home
        self.units = home / ".config/systemd/user"
        self.init_pid = init_pid
        self.environ = {"HOME": str(home), "XDG_RUNTIME_DIR": RUNTIME_DIR}
        # Put before a command, this runs it beside the manager, in the directory /.
        self.enter = [shutil.which("nsenter"), f"--target={init_pid}", "--mount", "--pid", "--net", "--cgroup"]

    def run(self, *command):
        environ = self.environ | {"PATH": SYSTEM_PATH}
        done = subprocess.run([*self.enter, *command], env=environ, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def systemctl(self, *args):
        return self.run("systemctl", "--user", *args)

    def show(self, name, unit="sequantd.service"):
        """One property of a unit."""
        return self.systemctl("show", unit, f"--property={name}", "--value").strip()

    def wait_for(self, name, condition):
        """Waits until a property of the service meets a condition. Each look starts a process, so they are spaced."""
        give_up = time.monotonic() + PATIENCE
        while not condition(self.show(name)):
            assert time.monotonic() < give_up, f"{name} stayed {self.show(name)}"
            time.sleep(0.15)

    def inside(self, path):
        """Our path to a file in the manager's own /run or /proc."""
        return Path(f"/proc/{self.init_pid}/root{path}")

    @contextmanager
    def network(self):
        """Moves this thread to the manager's network, so that the stand-ins which it starts can be reached."""
        with Path("/proc/thread-self/ns/net").open() as ours, Path(f"/proc/{self.init_pid}/ns/net").open() as its:
            _set_namespace(its)
            try:
                yield
            finally:
                _set_namespace(ours)


@contextmanager
def user_manager(home):
    """Starts a manager, and at the end kills all that it has started. Skips the test where none can run."""
    require(os.geteuid() == 0, "only root can run a systemd user manager of its own")
    require(SYSTEMD.exists(), "systemd is not installed")
    for program in ("unshare", "nsenter", "mount", "ip"):
        require(shutil.which(program, path=SYSTEM_PATH), f"{program} is not installed")
    trial = subprocess.run([*UNSHARE, "true"], env={"PATH": SYSTEM_PATH}, capture_output=True, text=True)
    require(trial.returncode == 0, f"no namespaces can be made here: {trial.stderr}")

    units = home / ".config/systemd/user"
    write_files(units, dict.fromkeys(("default.target", "basic.target", "shutdown.target"), TARGET))
    environ = {
        "HOME": str(home),
        "PATH": SYSTEM_PATH,
        "XDG_RUNTIME_DIR": RUNTIME_DIR,
        "SYSTEMD_UNIT_PATH": str(units),
        "SYSTEMD_GENERATOR_PATH": str(home / "no-generators"),
        "SYSTEMD_ENVIRONMENT_GENERATOR_PATH": str(home / "no-generators"),
    }
    with _cgroup() as cgroup:
        join = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', cgroup / "cgroup.procs"]
        # The manager must not outlive a test run that is killed.
        command = ["setpriv", "--pdeathsig=KILL", *join, *UNSHARE, "sh", "-c", INIT]
        with subprocess.Popen(command, env=environ, cwd=home, stdin=subprocess.DEVNULL) as unshare:
            try:
                yield _once_it_listens(unshare, home)
            finally:
                unshare.kill()  # and so the first process of the namespaces, and with that all the others


def _once_it_listens(unshare, home):
    def init_pid():
        assert unshare.poll() is None, "the manager did not start"
        for pid in Path(f"/proc/{unshare.pid}/task/{unshare.pid}/children").read_text().split():
            # Until its own /run is mounted, the socket that it sees could be that of this machine's manager.
            run = Path(f"/proc/{pid}/root/run")
            if not run.samefile("/run") and (run / "user/0/systemd/private").exists():
                return int(pid)
        return None

    return UserManager(home, eventually(init_pid))


@contextmanager
def _cgroup():
    """Makes a cgroup, and removes it once its processes have ended."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [path for _, path, kind, *_ in mounts if kind == "cgroup2" and os.access(path, os.W_OK)]
    require(roots, "no cgroup2 is mounted for writing")
    cgroup = Path(tempfile.mkdtemp(prefix="sequantd-test-", dir=roots[0]))
    try:
        yield cgroup
    finally:
        eventually(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
        for directory, _, _ in os.walk(cgroup, topdown=False):
            Path(directory).rmdir()


def _set_namespace(file):
    libc = ctypes.CDLL(None, use_errno=True)  # os.setns needs Python 3.12
    assert libc.setns(file.fileno(), 0) == 0, os.strerror(ctypes.get_errno())

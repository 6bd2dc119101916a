"""Runs a program, and sees to it that nothing which it started is left when it ends or the daemon does.

    python -I -S launcher.py DAEMON_PID KEEP PROGRAM [ARGUMENT...]

KEEP is a space-separated list of the variables to pass on; a trailing `*` matches any ending.
With SEQUANTD_SANDBOX set, the program cannot reach the abstract sockets of any other, where the kernel can see to that.
SEQUANTD_BOUNDED lists its descriptors of which only the start and the end are passed on, to stderr.
It runs without site-packages, so it imports only the standard library.
"""

import ctypes
import os
import signal
import sys
import threading
import time
from pathlib import Path

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
PR_SET_NO_NEW_PRIVS, LANDLOCK_CREATE_RULESET, LANDLOCK_RESTRICT_SELF, SCOPE_ABSTRACT_SOCKETS = 38, 444, 446, 1
START_BYTES, END_BYTES = 8 << 20, 1 << 20
GRACE_SECONDS = 0.5  # for git to remove its lock files, and for the agent to save its session
STOP = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
WAKE = STOP | {signal.SIGCHLD, signal.SIGUSR1}


def main(daemon: int, keep: list[str], command: list[str]) -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, WAKE)
    os.setsid()  # no terminal to prompt on, and Ctrl-C reaches the daemon alone
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans become our children, whatever session they are in
    # This also fires when the daemon's spawning thread exits, so it is only a cue to look at our parent.
    prctl(PR_SET_PDEATHSIG, signal.SIGUSR1, 0, 0, 0)

    if os.getppid() != daemon:
        return 128 + signal.SIGTERM
    if os.environ.get("SEQUANTD_SANDBOX"):
        close_abstract_sockets()
    bounded = [int(fd) for fd in os.environ.pop("SEQUANTD_BOUNDED", "").split()]
    source, sink = os.pipe()
    prefixes = tuple(name[:-1] for name in keep if name.endswith("*"))
    environment = {k: v for k, v in os.environ.items() if k in keep or k.startswith(prefixes)}
    try:
        child = os.posix_spawnp(
            *(command[0], command, environment),
            file_actions=[(os.POSIX_SPAWN_DUP2, sink, fd) for fd in bounded],
            setpgroup=0,
            setsigmask=(),
            setsigdef=(signal.SIGPIPE, *STOP),
        )
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr)
        return 127

    os.close(sink)
    copying = threading.Thread(target=copy_ends, args=(source,), daemon=True)
    copying.start()

    code = None
    while os.getppid() == daemon and (code := reap(child)) is None and signal.sigwait(WAKE) not in STOP:
        pass
    if code is None:
        code = terminate(child)
    kill_children()
    copying.join(timeout=GRACE_SECONDS * 4)  # the pipe stays open if it was handed to some server
    return code


def close_abstract_sockets() -> None:
    """They belong to the network, which a sandbox shares, and a session bus or X11 may be one. It needs Linux 6.12."""
    libc, scope = ctypes.CDLL(None), (ctypes.c_uint64 * 3)(0, 0, SCOPE_ABSTRACT_SOCKETS)
    if (ruleset := libc.syscall(LANDLOCK_CREATE_RULESET, scope, ctypes.c_size_t(24), 0)) >= 0:
        libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        libc.syscall(LANDLOCK_RESTRICT_SELF, ruleset, 0)


def copy_ends(source: int) -> None:
    seen, end = 0, bytearray()
    while data := os.read(source, 1 << 16):
        write(data[: (room := max(START_BYTES - seen, 0))])
        seen += len(data)
        end += data[room:]
        del end[:-END_BYTES]
    left_out = seen - START_BYTES - len(end)
    write(b"\n[%d bytes are left out]\n%b" % (left_out, bytes(end)) if left_out > 0 else bytes(end))


def write(data: bytes) -> None:
    try:
        while data:
            data = data[os.write(2, data) :]
    except OSError:
        return  # on a full disk, the program must still be able to finish


def reap(child: int) -> int | None:
    """Collect whatever has ended. Returns the exit code, as a shell gives it, once `child` has."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == child:
            code = os.waitstatus_to_exitcode(ended[1])
            return code if code >= 0 else 128 - code
    return None


def terminate(child: int) -> int:
    """bubblewrap ends at once, so the grace lasts for as long as any child is left."""
    os.killpg(os.getpgid(child), signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    try:
        while (left := deadline - time.monotonic()) > 0:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                signal.sigtimedwait({signal.SIGCHLD}, left)
    except ChildProcessError:
        pass
    return 128 + signal.SIGTERM


def kill_children() -> None:
    """Each one killed hands its own children to us, so go on until there are none."""
    while killed := [pid for pid in children() if kill(pid)]:
        for pid in killed:
            os.waitpid(pid, 0)


def kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except PermissionError:
        return False  # it became another user, as under sudo
    return True


def children() -> list[int]:
    found = []
    for process in Path("/proc").iterdir():
        if not process.name.isdigit():
            continue
        try:
            parent = int((process / "stat").read_bytes().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue  # it ended while we looked, or is hidden from us
        if parent == os.getpid():
            found.append(int(process.name))
    return found


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2].split(), sys.argv[3:]))

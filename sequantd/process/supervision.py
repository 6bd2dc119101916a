"""Starts the launcher's program, passes on its output, and ends all that it leaves. `launcher.py` has the usage.

It runs without site-packages, so it imports only the standard library. It starts anew for every command, so it also
does without pathlib, whose import alone would add a third to its cost.
"""

import ctypes
import os
import signal
import sys
import time

# Linux's numbers for options of prctl, for two system calls, and for one of Landlock's scopes.
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
LANDLOCK_CREATE_RULESET = 444
LANDLOCK_RESTRICT_SELF = 446
SCOPE_ABSTRACT_SOCKETS = 1

# How much of truncated output is kept.
START_BYTES = 8 << 20
END_BYTES = 1 << 20

GRACE_SECONDS = 0.5  # for git to remove its lock files, and for the agent to save its session
STOP = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
WAKE = STOP | {signal.SIGCHLD, signal.SIGUSR1}


def main(daemon: int, keep: list[str], command: list[str]) -> int:
    """Run the command, and return its exit code as a shell gives it."""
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
    truncated = [int(fd) for fd in os.environ.pop("SEQUANTD_BOUNDED", "").split()]
    source, sink = os.pipe()
    prefixes = tuple(name[:-1] for name in keep if name.endswith("*"))
    environment = {name: value for name, value in os.environ.items() if name in keep or name.startswith(prefixes)}
    try:
        child = os.posix_spawnp(
            command[0],
            command,
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, sink, fd) for fd in truncated],
            setpgroup=0,
            setsigmask=(),
            setsigdef=(signal.SIGPIPE, *STOP),
        )
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr)
        return 127

    os.close(sink)
    if truncated:
        return supervise_and_copy(child, daemon, source)
    return supervise(child, daemon)


def supervise_and_copy(child: int, daemon: int, source: int) -> int:
    """Supervise the child, while a thread passes on the output that is to be truncated."""
    import threading

    copying = threading.Thread(target=copy_ends, args=(source,), daemon=True)
    copying.start()
    code = supervise(child, daemon)
    copying.join(timeout=GRACE_SECONDS * 4)  # the pipe stays open if it was handed to some server
    return code


def supervise(child: int, daemon: int) -> int:
    """Wait for the child, kill whatever it has left running, and return its exit code."""
    code = wait_for(child, daemon)
    kill_children()
    return code


def wait_for(child: int, daemon: int) -> int:
    """Wait for the child, and return its exit code. It is ended early if we are told to stop, or the daemon is gone."""
    while os.getppid() == daemon:
        code = reap(child)
        if code is not None:
            return code
        if signal.sigwait(WAKE) in STOP:
            break
    return terminate(child)


def close_abstract_sockets() -> None:
    """Forbid connections to abstract sockets that were made outside. Before Linux 6.12 this does nothing.

    They belong to the network, which a sandbox shares, and a session bus or X11 may be one.
    """
    libc = ctypes.CDLL(None)
    attributes = (ctypes.c_uint64 * 3)(0, 0, SCOPE_ABSTRACT_SOCKETS)  # rules for files, rules for the network, scopes
    ruleset = libc.syscall(LANDLOCK_CREATE_RULESET, attributes, ctypes.c_size_t(ctypes.sizeof(attributes)), 0)
    if ruleset >= 0:
        libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        libc.syscall(LANDLOCK_RESTRICT_SELF, ruleset, 0)


def copy_ends(source: int) -> None:
    """Copy the start of a pipe's data to stderr as it comes, and its end once the pipe is closed."""
    seen = 0
    end = bytearray()
    while True:
        data = os.read(source, 1 << 16)
        if not data:
            break
        room = max(START_BYTES - seen, 0)
        write(data[:room])
        seen += len(data)
        end += data[room:]
        del end[:-END_BYTES]
    left_out = seen - START_BYTES - len(end)
    if left_out > 0:
        write(b"\n[%d bytes are left out]\n" % left_out)
    write(bytes(end))


def write(data: bytes) -> None:
    """Write to stderr, or drop the data if that fails."""
    try:
        while data:
            data = data[os.write(2, data) :]
    except OSError:
        return  # on a full disk, the program must still be able to finish


def reap(child: int) -> int | None:
    """Collect the processes that have ended. Return the exit code of `child`, as a shell gives it, if it is one."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == 0:
            return None
        if pid == child and os.WIFSIGNALED(status):
            return 128 + os.WTERMSIG(status)
        if pid == child:
            return os.WEXITSTATUS(status)


def terminate(child: int) -> int:
    """Send SIGTERM to the child's process group, and give it a moment to end.

    bubblewrap ends at once, so that moment lasts for as long as any child of ours is left.
    """
    os.killpg(os.getpgid(child), signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    seconds_left = GRACE_SECONDS
    try:
        while seconds_left > 0:
            pid, _ = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                signal.sigtimedwait({signal.SIGCHLD}, seconds_left)
            seconds_left = deadline - time.monotonic()
    except ChildProcessError:
        pass  # none is left
    return 128 + signal.SIGTERM


def kill_children() -> None:
    """Kill all our descendants. Each child that is killed hands its own to us, so go on until there are none."""
    while has_children():
        killed = [pid for pid in children() if kill(pid)]
        if not killed:
            return
        for pid in killed:
            os.waitpid(pid, 0)


def has_children() -> bool:
    """Return whether we have any child, running or ended. Finding out which ones takes a search of /proc."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def kill(pid: int) -> bool:
    """Kill a process, and return whether that was allowed."""
    try:
        os.kill(pid, signal.SIGKILL)
    except PermissionError:
        return False  # it became another user, as under sudo
    return True


def children() -> list[int]:
    """Return the pids of our own children."""
    processes = [int(name) for name in os.listdir("/proc") if name.isdigit()]  # noqa: PTH208
    return [pid for pid in processes if parent_of(pid) == os.getpid()]


def parent_of(pid: int) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:  # noqa: PTH123
            # The fields are the pid, the name in parentheses (which may hold anything), the state and the parent.
            after_name = file.read().rpartition(b")")[2]
        return int(after_name.split()[1])
    except (OSError, IndexError):
        return None  # it ended while we looked, or is hidden from us

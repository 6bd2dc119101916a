"""The lock that allows one daemon to a state directory, and shows whether the last one was killed."""

import fcntl
import os
import time
from contextlib import suppress

from sequantd.errors import UserError
from sequantd.paths import Paths

TRIES = 5  # a client that asks whether a daemon runs holds the lock for an instant


class AlreadyRunning(UserError):
    """Another daemon holds the lock."""


class Lock:
    """The daemon's lock, which is held until the process ends, however that happens.

    Its file holds the daemon's pid until that stops in good order. So `killed_pid` is that of one that was killed.
    """

    def __init__(self, paths: Paths) -> None:
        try:
            self._file = os.open(paths.lock, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise UserError(f"cannot open {paths.lock}: {error.strerror}", "Check its disk and its owner.") from error
        if not any(self._take() for _ in range(TRIES)):
            message = f"another sequantd is already running on {paths.state}"
            raise AlreadyRunning(message, "Stop it with `sequantctl service stop`.")
        self.killed_pid = self._read_pid()

    def write_pid(self) -> None:
        """Write this daemon's pid to the file."""
        with suppress(OSError):  # on a full disk, the next daemon merely does not know of a crash
            os.pwrite(self._file, f"{os.getpid():<10}\n".encode(), 0)

    def clear_pid(self) -> None:
        """Empty the file, to show that this daemon stopped in good order."""
        os.ftruncate(self._file, 0)

    def _read_pid(self) -> int | None:
        text = os.pread(self._file, 20, 0).strip()
        if not text.isdigit():
            return None
        return int(text)

    def _take(self) -> bool:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.02)
            return False
        return True

"""Where the daemon lives: its two directories, and the files there that a client needs too."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from sequantd.errors import UserError
from sequantd.model.value import Value


class Home(Value):
    """The daemon's state directory and its configuration directory."""

    state: Path
    config: Path

    @classmethod
    def find(cls, environ: Mapping[str, str]) -> Self:
        """Return the paths under `SEQUANTD_HOME` if that is set, or else under the XDG directories."""
        if environ.get("SEQUANTD_HOME"):
            home = Path(environ["SEQUANTD_HOME"]).expanduser().resolve()
            return cls(home, home)
        state = Path(environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        return cls((state / "sequantd").resolve(), config_home(environ) / "sequantd")

    @property
    def log(self) -> Path:
        return self.state / "events.db"

    @property
    def socket(self) -> Path:
        return self.state / "sequantd.sock"

    @property
    def lock(self) -> Path:
        return self.state / "sequantd.lock"

    @property
    def journal(self) -> Path:
        """The stderr of a daemon that the client started without systemd."""
        return self.state / "daemon.log"

    @property
    def settings(self) -> Path:
        return self.config / "settings.json"

    def create(self) -> None:
        """Create the state directory, for this user alone."""
        try:
            self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.state.chmod(0o700)
        except OSError as error:
            raise UserError(
                f"cannot use {self.state}: {error.strerror}", "Set SEQUANTD_HOME to a directory of your own."
            ) from error

    @contextmanager
    def socket_address(self) -> Iterator[str]:
        """Yield a short path to the socket. An address holds 107 bytes, and the real path may not fit."""
        directory = os.open(self.state, os.O_PATH)
        try:
            yield f"/proc/self/fd/{directory}/{self.socket.name}"
        finally:
            os.close(directory)


def config_home(environ: Mapping[str, str]) -> Path:
    """Return the user's XDG configuration directory."""
    return Path(environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")

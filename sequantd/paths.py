"""Where the daemon keeps its files."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sequantd.errors import UserError
from sequantd.model.refs import directory_name

BASE_WORKTREE_SUFFIX = ".base"  # ends the name of a worktree that no agent works in


@dataclass(frozen=True)
class Paths:
    """The files in the daemon's state directory and in its configuration directory."""

    state: Path
    config: Path

    @classmethod
    def find(cls, environ: Mapping[str, str]) -> "Paths":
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

    @property
    def worktrees(self) -> Path:
        return (self.state / "worktrees").resolve()  # git reports real paths

    # In the next four, `name` is an issue's ref, or the name of a repository's `sequantctl check`.

    def worktree(self, name: str) -> Path:
        return self.worktrees / directory_name(name)

    def outputs(self, name: str) -> Path:
        """Return the directory for transcripts and the full output of commands."""
        return self.state / "outputs" / directory_name(name)

    def run_files(self, name: str) -> Path:
        """Return the file that holds the latest run's `RunFiles`."""
        return self.state / "kits" / f"{directory_name(name)}.json"

    def scratch(self, name: str) -> Path:
        """Return the directory for the temporary files of services: `SEQUANT_TMP`."""
        return self.state / "scratch" / directory_name(name)

    def caches(self, project: str) -> Path:
        """Return the directory for the caches that a project's sandboxed programs share."""
        return self.state / "caches" / directory_name(project)

    @property
    def ssh_agent(self) -> Path:
        """A link to the socket of the latest client's ssh agent."""
        return self.state / "ssh-agent"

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

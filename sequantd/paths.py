"""Where the daemon keeps its files."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sequantd.errors import UserError
from sequantd.model.refs import IssueRef, directory_name

SCRATCH = ".base"  # ends the name of a worktree that no agent works in


@dataclass(frozen=True)
class Paths:
    state: Path
    config: Path

    @classmethod
    def find(cls, environ: Mapping[str, str]) -> "Paths":
        if chosen := environ.get("SEQUANTD_HOME"):
            home = Path(chosen).expanduser().resolve()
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

    def worktree(self, ref: IssueRef) -> Path:
        return self.worktrees / ref.directory_name

    def outputs(self, ref: IssueRef) -> Path:
        return self.state / "outputs" / ref.directory_name

    def run_files(self, ref: IssueRef) -> Path:
        return self.state / "kits" / f"{ref.directory_name}.json"

    def scratch(self, ref: IssueRef) -> Path:
        return self.state / "scratch" / ref.directory_name

    def caches(self, project: str) -> Path:
        return self.state / "caches" / directory_name(project)

    @property
    def ssh_agent(self) -> Path:
        """A link to the socket of the latest client's ssh agent."""
        return self.state / "ssh-agent"

    def create(self) -> None:
        try:
            self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.state.chmod(0o700)
        except OSError as error:
            raise UserError(
                f"cannot use {self.state}: {error.strerror}", "Set SEQUANTD_HOME to a directory of your own."
            ) from error

    @contextmanager
    def socket_address(self) -> Iterator[str]:
        """A short name for the socket: an address holds 107 bytes, and a directory's path may not fit."""
        directory = os.open(self.state, os.O_PATH)
        try:
            yield f"/proc/self/fd/{directory}/{self.socket.name}"
        finally:
            os.close(directory)


def config_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")

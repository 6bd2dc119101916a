"""Where the daemon keeps its worktrees, and each issue's files."""

from pathlib import Path

from sequantd.home import Home
from sequantd.model.names import directory_name

BASE_WORKTREE_SUFFIX = ".base"  # ends the name of a worktree that no agent works in


class Paths(Home):
    """The daemon's home, with the files there that only the daemon uses."""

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

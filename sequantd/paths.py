"""Where the daemon keeps its worktrees, and each issue's files."""

from pathlib import Path

from sequantd.home import Home
from sequantd.model.names import directory_name

CLEAN_SUFFIX = ".clean"  # ends the name of a worktree that no agent works in
SCRATCH_SUFFIXES = (CLEAN_SUFFIX, ".base")  # an older daemon that was killed may have left one with the second


class Paths(Home):
    """The daemon's home, with the files there that only the daemon uses."""

    @property
    def worktrees(self) -> Path:
        return (self.state / "worktrees").resolve()  # git reports real paths

    # In the next eight, `name` is an issue's ref, or the name of a repository's `sequantctl check`.

    def worktree(self, name: str) -> Path:
        return self.worktrees / directory_name(name)

    def outputs(self, name: str) -> Path:
        """Return the directory for transcripts and the full output of commands."""
        return self.state / "outputs" / directory_name(name)

    def clean_checkout(self, name: str) -> Path:
        return Path(f"{self.worktree(name)}{CLEAN_SUFFIX}")

    def reports(self, name: str) -> Path:
        """Return the directory for the JUnit reports of the check that is running: `SEQUANT_REPORTS`."""
        return self.outputs(name) / "reports"

    def logs_for_agents(self, name: str) -> Path:
        """Return the directory for the copies of outputs that an agent may read."""
        return self.outputs(name) / "logs"

    def attachments(self, name: str) -> Path:
        """Return the directory for the issue's attachments, which an agent may read."""
        return self.outputs(name) / "attachments"

    def run_files(self, name: str) -> Path:
        """Return the file that holds the latest run's `RunFiles`."""
        return self.state / "kits" / f"{directory_name(name)}.json"

    def scratch(self, name: str) -> Path:
        """Return the directory for the temporary files of services: `SEQUANT_TMP`."""
        return self.state / "scratch" / directory_name(name)

    def caches(self, project: str, *, clean: bool = False) -> Path:
        """Return the directory for the caches that a project's sandboxed programs share.

        Its clean checkouts have their own, since an agent could edit a package in the cache.
        """
        if clean:
            return self.state / "caches" / f"{directory_name(project)}{CLEAN_SUFFIX}"
        return self.state / "caches" / directory_name(project)

    def triage_checkout(self, git_dir: str) -> Path:
        """Return the checkout that all of a clone's triage shares."""
        return self.clean_checkout(f"{git_dir}/triage#0")  # users see this as triage-0-<digest>

    def base_results(self, git_dir: str) -> Path:
        """Return the directory for the results of the checks on a clone's base commits."""
        return self.state / "base-results" / directory_name(git_dir)

    def backtests(self, checkout: str) -> Path:
        """Return the directory for the private clones of a checkout's backtests, and the tests that decide them."""
        return self.all_backtests / directory_name(checkout)

    @property
    def all_backtests(self) -> Path:
        return (self.state / "backtests").resolve()  # git reports real paths

    @property
    def known_forges(self) -> Path:
        """The servers that the daemon has recognised, and which of them each token is for."""
        return self.state / "known-forges.json"

    @property
    def ssh_agent(self) -> Path:
        """A link to the socket of the latest client's ssh agent."""
        return self.state / "ssh-agent"

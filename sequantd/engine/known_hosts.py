"""What the log shows of the hosts that the daemon has worked with."""

from sequantd.log.store import Log


def was_read(log: Log, host: str) -> bool:
    """Return whether an unresolved issue or an intake is on the host. If so, a daemon had a token for it."""
    repos = [watch.target.repo for watch in log.watches()]
    repos += [intake.repo for intake in log.daemon_state.intakes]
    return any(repo and repo.host == host for repo in repos)

"""Where a repository's programs run, and for what purpose. `environment.py` builds their environment from that.

Each program runs for a `purpose`: an agent's phase, one of the constants below, or `BY_HAND` for the shell that
`sequantctl take` opens. The purpose decides a few variables and what the sandbox shows. The program sees it as
`SEQUANT_PHASE`.
"""

from dataclasses import dataclass
from pathlib import Path

from sequantd.errors import StepError
from sequantd.model.issue import Target
from sequantd.model.options import Options
from sequantd.model.refs import IssueRef
from sequantd.network.private_network import PrivateNetwork
from sequantd.process.sandbox.limits import Limits

SETUP = "setup"
CHECKS = "checks"
SERVICE = "service"
HOOKS = "hooks"


@dataclass(frozen=True)
class Isolation:
    """What a workplace's sandboxes share while it is at work. `isolation.py` sets it up.

    At other times a sandbox that should have the allow-list has no network at all.
    """

    network: PrivateNetwork | None = None
    limits: Limits | None = None
    error: StepError | None = None  # why it could not be set up


@dataclass(frozen=True)
class Workplace:
    """A worktree, with the settings for the programs that run in it. It belongs to an issue or to a trial."""

    name: str  # under which its files and secrets are kept: an issue's ref, or a trial's name
    issue: IssueRef | None  # None for a trial
    slot: int  # the value of SEQUANT_SLOT, from which services derive their ports
    worktree: Path
    target: Target
    options: Options
    clean: bool = False  # no agent works there
    isolation: Isolation = Isolation()

    @property
    def issue_number(self) -> int | None:
        """The number that commits may close. A trial, a task file and `!123` have none."""
        if self.issue is None:
            return None
        return self.issue.issue_number

"""Where a repository's programs run, and for what purpose. `environment.py` builds their environment from that.

Each program runs for a `purpose`: an agent's phase, one of the constants below, or `BY_HAND` for the shell that
`sequantctl take` opens. The purpose decides a few variables and what the sandbox shows. The program sees it as
`SEQUANT_PHASE`.
"""

from dataclasses import dataclass
from pathlib import Path

from sequantd.model.issue import Target
from sequantd.model.options import Options
from sequantd.model.refs import IssueRef

SETUP = "setup"
CHECKS = "checks"
SERVICE = "service"
HOOKS = "hooks"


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

    @property
    def issue_number(self) -> int | None:
        """The number that commits may close. A trial and a task file have none."""
        if self.issue is None:
            return None
        return self.issue.number

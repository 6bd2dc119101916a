"""What a step works with."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sequantd.agents.driver import Driver
from sequantd.forge.tracker import Tracker
from sequantd.git.branch import Branch
from sequantd.log.store import Clock, Log
from sequantd.places import Places
from sequantd.process.shell import Shell
from sequantd.settings.schema import DaemonSettings
from sequantd.text import one_line
from sequantd.workflow.events import Event, Progress
from sequantd.workflow.issue import Repo
from sequantd.workflow.names import issue_number, task_path
from sequantd.workflow.state import State


@dataclass(frozen=True)
class Services:
    log: Log
    clock: Clock
    places: Places
    settings: DaemonSettings
    driver: Driver
    shell: Shell
    tracker: Callable[[Repo], Tracker]
    branch: Callable[[State], Branch]


@dataclass(frozen=True)
class Context:
    services: Services
    state: State  # as it was when the step was chosen

    def append(self, *events: Event) -> None:
        self.services.log.append(self.state.ref, *events)

    def progress(self, text: str, phase: str | None = None, iteration: int | None = None) -> None:
        # Masked first, since clipping could leave half a secret that would no longer be recognised.
        self.append(Progress(one_line(self.services.log.secrets.mask(text)), phase, iteration))

    @property
    def branch(self) -> Branch:
        return self.services.branch(self.state)

    @property
    def tracker(self) -> Tracker:
        assert self.state.run.target.repo is not None
        return self.services.tracker(self.state.run.target.repo)

    @property
    def worktree(self) -> Path:
        return self.services.places.worktree(self.state.ref)

    def output_file(self, name: str) -> Path:
        """A path beside the log that sorts among the events, and that no other step has had."""
        return self.services.places.outputs(self.state.ref) / f"{self.services.log.seq:08}-{name}"

    def env(self, phase: str, worktree: Path) -> dict[str, str]:
        ref = self.state.ref
        return {
            "SEQUANT_ORCHESTRATOR": "sequant-run",
            "SEQUANT_PHASE": phase,
            "SEQUANT_ISSUE": task_path(ref) or str(issue_number(ref)),
            "SEQUANT_WORKTREE": str(worktree),
        }

"""What every command is given to work with."""

from collections.abc import Callable
from dataclasses import dataclass

from sequantd.admission.gather import Gatherer
from sequantd.admission.projects import Projects
from sequantd.engine.runtime import Runtime
from sequantd.log.store import Log
from sequantd.protocol import SignIn
from sequantd.scheduler.admission_facts import RunRequest


@dataclass(frozen=True)
class Daemon:
    """The running daemon, as a command sees it."""

    runtime: Runtime
    projects: Projects
    sign_in: Callable[[], SignIn]
    stop: Callable[[], None]

    @property
    def log(self) -> Log:
        return self.runtime.log

    def gatherer(self, request: RunRequest) -> Gatherer:
        """Begin the enqueue pipeline for a command that opens runs."""
        return Gatherer(self.runtime, self.projects, request)

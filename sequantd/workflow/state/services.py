"""The repository's `services`, such as a database, which run while the issue has a slot."""

from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.options import Options
from sequantd.model.value import Value

if TYPE_CHECKING:
    from sequantd.workflow.state import State


class Services(Value):
    """How many services are up. They start one at a time, in the order of the options, and all stop together."""

    started_count: int = 0
    ready_count: int = 0
    must_restart: bool = False  # none may be used before all have been stopped
    losses: int = 0  # how often one has died in this run

    def in_new_run(self, event: ev.RunEnqueued) -> "Services":
        if event.cause == "release":
            return Services()._released(event.options)
        return Services()

    def apply(self, event: ev.Event, before: "State") -> Self:
        match event:
            case ev.ServiceStarted():
                return replace(self, started_count=self.ready_count + 1)
            case ev.ServiceReady():
                return replace(self, ready_count=self.started_count)
            case ev.ServiceLost():
                return replace(self, must_restart=True, losses=self.losses + 1)
            case ev.ServicesStopRequested():
                return replace(self, must_restart=True)  # in case the stopping is cut short
            case ev.ServicesStopped():
                return replace(self, started_count=0, ready_count=0, must_restart=False)
            case ev.IssueReleased() if before.live:
                return self._released(before.run.options)
        return self

    def _released(self, options: Options) -> Self:
        """The person who had the worktree may have started the services, so they count as started."""
        if not any(service.down for service in options.services):
            return self
        return replace(self, started_count=len(options.services), must_restart=True)

"""Which agents have worked on an issue."""

from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.phases import QA, SPEC, named
from sequantd.model.value import Value
from sequantd.workflow.state.run import CarryOver

if TYPE_CHECKING:
    from sequantd.workflow.state import State


class Agents(Value):
    """Who wrote the branch, who reviewed it, and who stood in for whom."""

    latest: str = ""  # that of the latest attempt
    of_session: str = ""  # that of `Attempts.session`
    authors: tuple[str, ...] = ()
    reviewer: str | None = None  # that of the latest qa
    switches: tuple[ev.AgentSwitched, ...] = ()  # in this run
    waiting_phase: str | None = None  # was about to start when the run began to wait

    def in_new_run(self, carried: CarryOver) -> Self:
        after = replace(self, switches=(), waiting_phase=None)
        if "branch" in carried.dropped:
            return replace(after, authors=(), reviewer=None)
        return after

    def apply(self, event: ev.Event, before: "State") -> Self:
        match event:
            case ev.WaitStarted() if event.phase:
                return replace(self, waiting_phase=event.phase)
            case ev.AgentSwitched():
                return replace(self, switches=(*self.switches, event))
            case ev.PhaseStarted():
                agent = event.driver or before.run.options.agent  # the oldest events name none
                after = replace(self, latest=agent, waiting_phase=None)
                if event.writes or event.phase == SPEC:
                    return replace(after, of_session=agent)
                return after
            case ev.PhaseCompleted() if event.phase == QA:
                return replace(self, reviewer=self.latest)
            case ev.PhaseEnded() if named(event.phase).writes and _has_worked(event):
                return replace(self, authors=tuple(dict.fromkeys((*self.authors, self.latest))))
        return self


def _has_worked(end: ev.PhaseEnded) -> bool:
    """Return whether the agent may have changed files."""
    return end.answered or isinstance(end, ev.PhaseCompleted)

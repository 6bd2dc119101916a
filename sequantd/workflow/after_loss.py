"""What is left of an issue's state once `sequantctl repair` has found that some of its events are lost.

A lost event may have overturned any result, and may have begun any step. So no result counts, and no removal goes on.
These rules are what a stored `events_lost` means, so they must not change.
"""

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.phases import EXEC, LOOP, QA
from sequantd.model.reports import ChangeReport
from sequantd.workflow.state import State
from sequantd.workflow.state.attempts import Attempts
from sequantd.workflow.state.evidence import Evidence
from sequantd.workflow.state.gate import Gate
from sequantd.workflow.state.implementation import Implementation, PendingChange
from sequantd.workflow.state.publication import Publication
from sequantd.workflow.state.workspace import Workspace


def after_loss(state: State, event: ev.EventsLost) -> State:
    """Return the state with the work kept, and all that was concluded about it dropped."""
    return replace(
        state,
        workspace=_workspace(state, event),
        attempts=_attempts(state),
        implementation=_implementation(state),
        evidence=Evidence(),
        gate=Gate(),
        publication=_publication(state),
    )


def _workspace(state: State, event: ev.EventsLost) -> Workspace:
    """The next run recovers as from a step that writes, which leaves the files alone."""
    workspace = replace(
        state.workspace, path=event.worktree, prepared=False, set_up=False, to_discard=None, conflict=None
    )
    if event.worktree is None:
        return replace(workspace, effect=None, interrupted=False)
    return replace(workspace, effect="write", interrupted=True)


def _attempts(state: State) -> Attempts:
    attempts = state.attempts
    reviewers = (QA, *state.run.judges)
    statuses = tuple((phase, status) for phase, status in attempts.statuses if phase not in reviewers)
    return replace(attempts, statuses=statuses, unfinished=None, unknown_costs=attempts.unknown_costs + 1)


def _implementation(state: State) -> Implementation:
    """Whatever an agent has left in the worktree is committed as it stands, by the next run."""
    implementation = replace(state.implementation, plan_approved=False, pending=None, hook_failure=None, artifacts=None)
    if not state.tip.head or state.publication.closed:
        return implementation
    phase = EXEC
    if implementation.implemented:
        phase = LOOP
    change = PendingChange(phase, state.tip.head, report=ChangeReport(summary=""), default_subject="unfinished")
    return replace(implementation, pending=change)


def _publication(state: State) -> Publication:
    if state.publication.closed is None:
        return state.publication
    return replace(state.publication, cleanup=None, kept_because="some of its events were lost")

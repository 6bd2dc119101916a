"""Not doing what someone else has done: when a run looks for their pull requests, and what it does about one.

A run looks before it does anything else, and again before its first push. Once the work is published, no run looks.
Nobody has chosen an intake's issue just now, so that is blocked. Whoever queues an issue by hand only gets a note.
"""

from sequantd.model.duplicates import DuplicateAction, DuplicatePolicy
from sequantd.model.failures import Failure, bullet_list
from sequantd.model.issue import Target
from sequantd.model.refs import IssueRef
from sequantd.model.statuses import Cause
from sequantd.workflow.state import State

MAX_NAMED = 10


def is_exempt(ref: IssueRef, target: Target) -> bool:
    """Return whether no pull request can duplicate the work: for a task file, an adopted pull request or a side run."""
    return ref.repo is None or target.repo is None or target.adopted is not None or bool(ref.purpose)


def policy_for(
    ref: IssueRef, target: Target, previous: State | None, cause: Cause, *, by_intake: bool
) -> DuplicatePolicy:
    """Return a new run's policy. A retry overrides the pull requests that blocked the last run, and no others."""
    if is_exempt(ref, target):
        return DuplicatePolicy()
    action = _action(previous, cause, by_intake=by_intake)
    if previous is None:
        return DuplicatePolicy(action)
    overridden = previous.run.duplicates.policy.overridden
    if cause == "retry" and previous.error and previous.error.category == "duplicate":
        overridden += tuple(each.number for each in previous.run.duplicates.found if each.number not in overridden)
    return DuplicatePolicy(action, overridden)


def _action(previous: State | None, cause: Cause, *, by_intake: bool) -> DuplicateAction:
    """A run that goes on from another does as that one did, unless that one is from before there were policies."""
    if previous and cause != "enqueue":
        if previous.run.duplicates.policy.action != "ignore":
            return previous.run.duplicates.policy.action
        by_intake = previous.feedback.from_intake
    if by_intake:
        return "block"
    return "note"


def must_search_first(state: State) -> bool:
    """Return whether the run has still to look, before it does anything else."""
    return _searches(state) and not state.run.duplicates.searched


def must_search_before_push(state: State) -> bool:
    """Return whether the run has still to look, now that the head is about to be pushed."""
    return _searches(state) and state.run.duplicates.searched_before_pushing != state.tip.head


def _searches(state: State) -> bool:
    is_published = state.publication.last_pushed or state.publication.pr
    return state.run.duplicates.policy.action != "ignore" and not is_published


def why_to_stop(state: State) -> Failure | None:
    """Return why an intake's issue cannot go on: it has a duplicate, or the forge would not say."""
    duplicates = state.run.duplicates
    forge = state.run.target.forge
    if duplicates.policy.action != "block":
        return None
    if duplicates.error:
        message = f"{forge.name} would not say whether another {forge.pull} closes this issue: {duplicates.error}"
        by_hand = f"sequantctl enqueue {state.ref.shell_argument} --force"
        return Failure("environment", message, f"Go on without knowing with `{by_hand}`, or fix the token's access")
    blocking = [each for each in duplicates.found if each.number not in duplicates.policy.overridden]
    if not blocking:
        return None
    named = [each.describe(forge) for each in blocking[:MAX_NAMED]]
    if len(blocking) > MAX_NAMED:
        named.append(f"and {len(blocking) - MAX_NAMED} more")
    message = bullet_list(f"Someone else's {forge.pull} closes this issue", named)
    return Failure("duplicate", message, "Decide whether the issue still needs work of its own")

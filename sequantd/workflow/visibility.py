"""The rules for getting work seen: where comments go, labels and reviewers, the review queue, and the status label."""

from sequantd.model.status_labels import StatusLabel
from sequantd.model.statuses import SUCCESSFUL
from sequantd.workflow.state import State
from sequantd.workflow.steps import PostComment


def goes_on_pull(state: State, comment: PostComment) -> bool:
    """Return whether a comment belongs on the pull request. All but the plan do, once there is one."""
    if state.publication.pr is None or comment.kind == "plan":
        return False
    if comment.kind in state.comments.failed_on_issue:
        return False  # it may have arrived there, and must not be posted twice
    corrects_stop = comment.ending is not None and comment.ending.error is None
    return not (corrects_stop and state.comments.stop_is_on_issue)


def labels_to_add(state: State, *, is_new_pull: bool) -> tuple[str, ...]:
    wanted = state.run.options.pull_request.labels
    if is_new_pull:
        return wanted
    return tuple(label for label in wanted if label not in state.visibility.labels)


def reviewers_to_ask(state: State, *, is_new_pull: bool) -> tuple[str, ...]:
    wanted = state.run.options.pull_request.reviewers
    if is_new_pull:
        return wanted
    return tuple(reviewer for reviewer in wanted if reviewer not in state.visibility.reviewers)


def awaits_first_review(state: State) -> bool:
    """Return whether the issue has an open pull request of ours that no person has reviewed."""
    publication = state.publication
    if publication.pr is None or publication.closed or state.visibility.reviewed:
        return False
    return not (state.run.target.adopted or state.implementation.imported or state.feedback.withdrawn)


def unreviewed_limit(state: State) -> int | None:
    """Return at how many unreviewed pull requests the run waits. Only a new issue that will open one ever does."""
    run = state.run
    has_begun = state.scheduling.started or state.workspace.path or state.publication.pr
    if has_begun or run.ends_before_exec or not run.options.pr:
        return None
    return run.options.pull_request.max_unreviewed


def status_label(state: State) -> StatusLabel | None:
    """Return the label that the issue should have. One that is only queued gets none, since there may be thousands."""
    run = state.run
    if not run.options.pull_request.status_labels or run.target.repo is None:
        return None
    if run.target.adopted or state.implementation.imported:
        return None
    if state.status in ("planned", "cancelled", "abandoned"):
        return None
    if state.status in SUCCESSFUL:
        return "sequant:done"
    if state.status in ("blocked", "failed"):
        return "sequant:failed"
    if state.scheduling.started or state.scheduling.taken or state.visibility.status_label:
        return "sequant:solving"
    return None


def status_label_is_due(state: State) -> bool:
    return status_label(state) != state.visibility.status_label

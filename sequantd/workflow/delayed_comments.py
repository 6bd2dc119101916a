"""The rule for comments that met an outage: which of them a poll posts, and how often it tries."""

from sequantd.workflow.decide import has_content
from sequantd.workflow.state import State
from sequantd.workflow.steps import Finish, PostComment

MAX_LATE_TRIES = 100  # about a day, at the longest backoff


def delayed_comments(state: State) -> list[PostComment]:
    """Return the comments to post now. An issue that is at work has none, since its actor posts its comments."""
    if not state.run.options.comments or state.needs_actor:
        return []
    if state.publication.closed or state.feedback.withdrawn:
        return []
    result = state.scheduling.result
    comments = []
    for kind in state.comments.delayed:
        if kind != "stopped" and has_content(state, kind):
            comments.append(PostComment(kind))
        elif kind == "stopped" and result:
            comments.append(PostComment(kind, ending=Finish(result.status, result.error)))
    return comments


def may_try_again(state: State) -> bool:
    """Return whether a comment gets another try, if the one that is under way meets an outage."""
    return state.comments.late_failures + 1 < MAX_LATE_TRIES

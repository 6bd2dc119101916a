"""What the daemon would post for a state."""

from sequantd.forge.forge import PullRequestDraft
from sequantd.forge.render import comments, replies
from sequantd.forge.render.pull_request import pull_request
from sequantd.forge.render.pull_text import PullText, first_body

TEXT = PullText("Title", "Fixes #1", "## Evidence\n\n- It ran.", "First.", "An AI agent wrote it.")


def draft(branch):
    return PullRequestDraft("acme", branch, "main", TEXT, draft=False)


def title(state):
    return pull_request(state, "Fixes #1").text.title


def body(state, **inputs):
    return first_body(pull_request(state, "Fixes #1", **inputs).text)


def comment(state, step):
    """A reply to a review may be several comments, which are joined."""
    if step.kind == "answer":
        return replies.request_reply(state).body
    if step.kind != "reply":
        return comments.comment(state, step)
    posted = [replies.thread_reply(state, each) for each in replies.threads_to_reply_in(state)]
    return "\n\n".join(each.body for each in (*posted, replies.review_reply(state, ())) if each)

"""What becomes of a message that the user has sent to an issue's agent."""

from sequantctl.render.issue_status import status_text
from sequantd.agents.capabilities import CAPABILITIES
from sequantd.model.statuses import LIVE
from sequantd.protocol import PromptedReply


def describe_delivery(reply: PromptedReply) -> str:
    """Return a sentence that says when the message will be read."""
    (view,) = reply.prompted.issues
    name = view.ref.short_name
    if reply.prompted.changed:
        return f"{name} continues with your message."
    if view.status not in LIVE:
        return f"{name} is {status_text(view.status)}, so your message is kept for its next run: {view.next}"
    agent = CAPABILITIES.get(view.phase_agent or view.agent)  # a newer daemon may have other agents
    if view.status == "in_progress" and view.phase and agent and agent.live_messages:
        return f"{name}: sent to {view.phase}, which reads it after its current step."
    return f"{name}: kept for the next phase."

"""Who gets the user's messages, which `sequantctl prompt` sends.

Each is given to one agent: the one at work, or else the next. What it directs then stands, as a comment on the issue
would, so that qa does not fail it and loop does not undo it. One that no agent is left to read goes to loop.
"""

from sequantd.model import events as ev
from sequantd.model.reports import Finding
from sequantd.workflow.reactions import PUBLISHED
from sequantd.workflow.state import State


def kind_of_directive(state: State, *, by_comment: bool = False) -> ev.PromptKind:
    """Return the kind that a new directive is logged as. Once the work has passed, it can only ask for a change.

    So does a comment about work that is in a pull request, since it needs an answer, which only a writing phase gives.
    """
    if state.status in PUBLISHED:
        return "change"
    if by_comment and state.publication.pr and not state.exec_to_come:
        return "change"
    if state.error and state.error.category == "approval" and state.next_approval == "publish":
        return "change"
    return "directive"


def directive_opens_run(state: State) -> bool:
    """Return whether a directive opens a run. A failed or cancelled issue goes on only by `retry`."""
    return state.status in ("blocked", *PUBLISHED)


def unread_as_findings(state: State, kind: ev.PromptKind) -> tuple[Finding, ...]:
    return tuple(message.as_finding() for message in state.inbox.unread if message.kind == kind)


def for_the_agent(state: State, *, writes: bool) -> tuple[ev.PromptSent, ...]:
    """Return the unread messages that an agent gets. A change waits for an agent that can make it."""
    return tuple(message for message in state.inbox.unread if writes or message.kind != "change")

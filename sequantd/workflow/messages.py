"""The user's messages to the agent.

Each is given to one agent: the one at work, or else the next. What it directs then stands, as a comment on the issue
would, so that qa does not fail and loop does not undo it. One that no agent is left to read goes to loop.
"""

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.options import FRESH, Options
from sequantd.model.reports import Finding
from sequantd.workflow.reactions import PUBLISHED
from sequantd.workflow.state import Inbox, PendingChange, State

LEADS = {"change": "The maintainer asks: ", "directive": "The maintainer says: "}


def inbox_after(inbox: Inbox, event: ev.Event) -> Inbox:
    match event:
        case ev.PromptSent():
            return replace(inbox, unread=(*inbox.unread, event))
        case ev.PhaseStarted():
            return _read(inbox, event.prompts)
        case ev.PromptDelivered():
            return _read(inbox, (event.id,))
        case ev.PromptAnswered():
            return replace(inbox, unanswered=tuple(each for each in inbox.unanswered if each.id != event.id))
        case ev.PhaseCompleted():
            return replace(inbox, unanswered=())
        case ev.RunCompleted():
            return Inbox(tuple(each for each in inbox.unread if each.kind != "query"), inbox.standing)
        case ev.RunEnqueued() if event.cause == "enqueue" or event.start == FRESH:
            return Inbox(inbox.unread)
    return inbox


def _read(inbox: Inbox, ids: tuple[str, ...]) -> Inbox:
    read = [each for each in inbox.unread if each.id in ids]
    return Inbox(
        tuple(each for each in inbox.unread if each.id not in ids),
        (*inbox.standing, *(each for each in read if each.kind != "query")),
        (*inbox.unanswered, *(each for each in read if each.kind == "query")),
    )


def kind_of_directive(state: State) -> ev.PromptKind:
    """Of work that has passed, nothing can be wanted but a change."""
    approval = state.error and state.error.category == "approval" and state.next_approval == "publish"
    return "change" if state.status in PUBLISHED or approval else "directive"


def goes_on_with(state: State) -> bool:
    """Whether a directive opens a run. What has failed or was cancelled goes on only by a `retry`."""
    return state.status in ("blocked", *PUBLISHED)


def requested(state: State, kind: ev.PromptKind) -> tuple[Finding, ...]:
    return tuple(as_finding(each) for each in state.work.inbox.unread if each.kind == kind)


def as_finding(sent: ev.PromptSent) -> Finding:
    return Finding("requirement_gap", LEADS.get(sent.kind, "") + sent.text, "", "fix_now")


def kinds_among(findings: tuple[Finding, ...]) -> set[str | None]:
    """The kinds of message that they were made from, and None for any other finding."""
    return {next((kind for kind in LEADS if each.description.startswith(LEADS[kind])), None) for each in findings}


def holds_a_message(findings: tuple[Finding, ...]) -> bool:
    return any(kinds_among(findings))


def may_go_on(writing: PendingChange, options: Options) -> bool:
    """loop finishes what the user asked of it, even where the options would not have started it."""
    return options.may_run(writing.phase) or holds_a_message(writing.findings)


def for_the_agent(state: State, *, writes: bool) -> tuple[ev.PromptSent, ...]:
    """A change waits for an agent that can make it."""
    return tuple(each for each in state.work.inbox.unread if writes or each.kind != "change")

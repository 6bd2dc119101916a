"""Taking a person's message for an issue's agent, from `sequantctl prompt` or from a comment."""

import uuid
from collections.abc import Callable, Sequence

from sequantd.admission.gather import Gatherer
from sequantd.admission.pipeline import Admitted, open_runs
from sequantd.admission.refresh import catch_up
from sequantd.admission.refusals import raise_if_refused
from sequantd.engine.runtime import Runtime
from sequantd.errors import UserError
from sequantd.model import events as ev
from sequantd.model.options import Flags
from sequantd.model.refs import IssueRef
from sequantd.scheduler.admission_facts import RunRequest
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.text import EXCERPT_BYTES, printable
from sequantd.workflow import command_rules
from sequantd.workflow.messages import directive_opens_run, kind_of_directive
from sequantd.workflow.state import State


async def send_directive(
    runtime: Runtime,
    new_gatherer: Callable[[RunRequest], Gatherer],
    ref: IssueRef,
    text: str,
    comment: ev.CommandReceived | None = None,
) -> tuple[ev.PromptSent, Admitted | None]:
    """Log a directive, and return it with the run that it opens, if any. They are logged together or not at all."""
    log = runtime.log
    while True:
        if not log.known(ref).live:
            await catch_up(runtime, ref)
        state = log.known(ref)
        raise_if_refused(command_rules.check("prompt", state))
        message = new_directive(state, text, comment)
        if not directive_opens_run(state):
            log.append_all({DAEMON: [comment] if comment else [], ref: [message]})
            return message, None

        gatherer = new_gatherer(RunRequest("prompt", message=message, comment=comment))
        await gatherer.read_for_next_run(state, Flags())
        admitted = open_runs(runtime, await gatherer.finish())
        if admitted.changed:
            return message, admitted
        # Someone has opened a run, taken the issue or merged it meanwhile, so look again.


def new_directive(state: State, text: str, comment: ev.CommandReceived | None) -> ev.PromptSent:
    kind = kind_of_directive(state, by_comment=comment is not None)
    commenter = comment.comment.author if comment else ""
    return ev.PromptSent(str(uuid.uuid4()), kind, text, commenter)


def note_for_one(refs: Sequence[IssueRef], text: str | None) -> ev.PromptSent | None:
    """Return the message that comes with an approval or a retry, if any.

    It is a directive and never a change request, so the run goes on even if the agent finds nothing to change.
    """
    if text is None:
        return None
    if len(refs) > 1:
        raise UserError("a message can only go to one issue", "Run the command once for each issue.")
    return ev.PromptSent(str(uuid.uuid4()), "directive", checked_message(text))


def require_delivered(message: ev.PromptSent | None, admitted: Admitted) -> None:
    """Raise if the request opened no run, since its message was then not logged."""
    if message and not admitted.changed:
        cause = "; ".join(admitted.notes) or "the issue has changed meanwhile"
        raise UserError(
            f"your message was not sent: {cause}",
            f"Send it with `sequantctl prompt {admitted.refs[0].shell_argument} TEXT`.",
            "failed",
        )


def checked_message(text: str) -> str:
    """Return a message's text as it is logged, or refuse it."""
    text = printable(text).strip()
    if not text:
        raise UserError("the message is empty", "Say what the agent should know.")
    if len(text.encode()) > EXCERPT_BYTES:
        raise UserError(f"the message is longer than {EXCERPT_BYTES:,} bytes", "Put it on the issue, and use `retry`.")
    return text

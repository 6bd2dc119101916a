"""Taking the user's message for an issue's agent."""

import uuid

from msgspec.structs import replace

from sequantd.admission.pending_runs import PendingRuns
from sequantd.admission.pipeline import Admission
from sequantd.admission.refresh import catch_up
from sequantd.engine.runtime import Runtime
from sequantd.errors import UserError
from sequantd.model import events as ev
from sequantd.model.options import CLAUDE, Flags
from sequantd.model.phases import SPEC
from sequantd.model.refs import IssueRef
from sequantd.protocol import PromptRequest
from sequantd.text import EXCERPT_BYTES, printable
from sequantd.workflow.messages import directive_opens_run, kind_of_directive
from sequantd.workflow.state import State


async def prompt(
    ref: IssueRef, request: PromptRequest, runtime: Runtime, admission: Admission
) -> tuple[str, PendingRuns]:
    """Returns the message's id. The message and the run that it opens are logged together, or not at all."""
    log, text = runtime.log, _checked(request.text)
    while True:
        state, batch = log.known(ref), PendingRuns((ref,))
        if request.kind == "query":
            _require_someone_to_ask(state)
        elif not state.live:
            state = await catch_up(runtime, ref) or state
        if state.status in ("merged", "abandoned"):
            raise UserError(
                f"{ref.short_name} is {state.status}", "To work on it again, use `enqueue --force`.", "failed"
            )
        kind = "query" if request.kind == "query" else kind_of_directive(state)
        sent = ev.PromptSent(str(uuid.uuid4()), kind, text)
        if not directive_opens_run(state):
            log.append(ref, sent)
            return sent.id, batch

        await admission.reopen(batch, "prompt", state, Flags())
        if state.error and state.error.category == "approval" and state.next_approval == "plan":
            batch.runs[ref] = replace(batch.runs[ref], start=SPEC if SPEC in state.run.phases else None)
        await admission.add_dependencies(batch)
        batch.message = sent
        admission.open(batch)
        if batch.changed:  # or else someone has opened a run, taken it or merged it meanwhile
            return sent.id, batch


def _checked(text: str) -> str:
    if not (text := printable(text).strip()):
        raise UserError("the message is empty", "Say what the agent should know.")
    if len(text.encode()) > EXCERPT_BYTES:
        raise UserError(f"the message is longer than {EXCERPT_BYTES:,} bytes", "Put it on the issue, and use `retry`.")
    return text


def _require_someone_to_ask(state: State) -> None:
    if state.run.options.agent != CLAUDE:
        raise UserError(f"{state.run.options.agent} takes no queries", "See `sequantctl logs`.", "failed")
    if not state.live:
        remedy = "See `sequantctl logs`, or open its session with `sequantctl take --agent`."
        raise UserError(f"{state.ref.short_name} has stopped, so there is no agent to ask", remedy, "failed")

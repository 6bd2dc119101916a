"""`prompt`: take the user's message for an issue's agent."""

import uuid

from sequantd import protocol as p
from sequantd.admission.pipeline import open_runs
from sequantd.admission.refresh import catch_up
from sequantd.admission.refusals import raise_if_refused
from sequantd.agents.capabilities import CAPABILITIES
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, admitted_reply, issues_reply
from sequantd.errors import UserError
from sequantd.model import events as ev
from sequantd.model.options import Flags
from sequantd.model.refs import IssueRef
from sequantd.scheduler.admission_facts import RunRequest
from sequantd.text import EXCERPT_BYTES, printable
from sequantd.workflow import command_rules
from sequantd.workflow.messages import directive_opens_run, kind_of_directive


async def prompt(request: p.PromptRequest, daemon: Daemon, send: Send) -> None:
    ref = await daemon.projects.one(request.issue, request.cwd)
    text = _checked(request.text)
    if request.kind == "query":
        await send(_query(daemon, ref, text))
    else:
        await send(await _directive(daemon, ref, text))


def _query(daemon: Daemon, ref: IssueRef, text: str) -> p.PromptedReply:
    state = daemon.log.known(ref)
    agent = state.run.options.agent
    if not CAPABILITIES[agent].live_messages:
        raise UserError(f"{agent} takes no queries", "See `sequantctl logs`.", "failed")
    raise_if_refused(command_rules.check("prompt --type query", state))
    return _log_message(daemon, ref, ev.PromptSent(str(uuid.uuid4()), "query", text))


async def _directive(daemon: Daemon, ref: IssueRef, text: str) -> p.PromptedReply:
    """Log a directive. If it opens a run, the two are logged together or not at all."""
    while True:
        if not daemon.log.known(ref).live:
            await catch_up(daemon.runtime, ref)
        state = daemon.log.known(ref)
        raise_if_refused(command_rules.check("prompt", state))
        message = ev.PromptSent(str(uuid.uuid4()), kind_of_directive(state), text)
        if not directive_opens_run(state):
            return _log_message(daemon, ref, message)

        gatherer = daemon.gatherer(RunRequest("prompt", message=message))
        await gatherer.read_for_next_run(state, Flags())
        admitted = open_runs(daemon.runtime, await gatherer.finish())
        if admitted.changed:
            return p.PromptedReply(message.id, admitted_reply(daemon, admitted))
        # Someone has opened a run, taken the issue or merged it meanwhile, so look again.


def _log_message(daemon: Daemon, ref: IssueRef, message: ev.PromptSent) -> p.PromptedReply:
    daemon.log.append(ref, message)
    return p.PromptedReply(message.id, issues_reply(daemon, daemon.log.views([ref])))


def _checked(text: str) -> str:
    text = printable(text).strip()
    if not text:
        raise UserError("the message is empty", "Say what the agent should know.")
    if len(text.encode()) > EXCERPT_BYTES:
        raise UserError(f"the message is longer than {EXCERPT_BYTES:,} bytes", "Put it on the issue, and use `retry`.")
    return text

"""`prompt`: take the user's message for an issue's agent."""

import uuid

from sequantd import protocol as p
from sequantd.admission.directives import checked_message, send_directive
from sequantd.admission.refusals import raise_if_refused
from sequantd.agents.capabilities import CAPABILITIES
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, admitted_reply, issues_reply
from sequantd.errors import UserError
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.workflow import command_rules
from sequantd.workflow.agent_choice import next_agents


async def prompt(request: p.PromptRequest, daemon: Daemon, send: Send) -> None:
    ref = await daemon.projects.one(request.issue, request.cwd)
    text = checked_message(request.text)
    admitted = None
    if request.kind == "query":
        message = _send_query(daemon, ref, text)
    else:
        message, admitted = await send_directive(daemon.runtime, daemon.gatherer, ref, text)
    if admitted:
        await send(p.PromptedReply(message.id, admitted_reply(daemon, admitted)))
    else:
        await send(p.PromptedReply(message.id, issues_reply(daemon, daemon.log.views([ref]))))


def _send_query(daemon: Daemon, ref: IssueRef, text: str) -> ev.PromptSent:
    state = daemon.log.known(ref)
    agent = next_agents(state)[0]
    if not CAPABILITIES[agent].live_messages:
        raise UserError(f"{agent} takes no queries", f"See `sequantctl logs {ref.shell_argument}`.", "failed")
    raise_if_refused(command_rules.check("prompt --type query", state))
    message = ev.PromptSent(str(uuid.uuid4()), "query", text)
    daemon.log.append(ref, message)
    return message

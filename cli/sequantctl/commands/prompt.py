"""`sequantctl prompt`: send a message to an issue's agent."""

import shlex
import sys
import time
from typing import Annotated, Literal

from typer import Argument, Option

from sequantctl import arguments
from sequantctl.commands.cancel import cancel
from sequantctl.connection import Client
from sequantctl.render.console import print_json, print_notes, print_stderr, print_stdout
from sequantctl.render.delivery import describe_delivery
from sequantctl.wait import RESTART_SECONDS, detach
from sequantd import protocol as p
from sequantd.errors import UserError

DELIVERY_EVENTS = ("phase_started", "prompt_delivered", "prompt_answered", "phase_completed", "run_completed")


def prompt(
    issue: arguments.Issue,
    text: Annotated[str, Argument(metavar="TEXT", help="The message, or - to read it from stdin.")] = "",
    kind: Annotated[
        Literal["directive", "query", "abort"],
        Option(
            "--type",
            metavar="directive|query",
            case_sensitive=False,
            help="An instruction (the default), or a question for the running agent.",
        ),
    ] = "directive",
    wait: Annotated[
        int | None,
        Option(
            metavar="SECONDS",
            min=1,
            max=arguments.MAX_NUMBER,
            help="Wait until the agent has read the message, or answered the question.",
        ),
    ] = None,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Send the agent a message.

    For a blocked issue, this answers its question and continues the run. For a finished issue, it requests a change.
    """
    if kind == "abort":
        cancel([issue], as_json)
        return
    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    request = p.PromptRequest(issue, text, arguments.cwd(), kind, protocol=p.PROTOCOL)
    reply = Client().ask(request, p.PromptedReply)
    print_notes(reply.prompted.notes)
    answer = None
    if wait:
        if not as_json:
            print_stderr(describe_delivery(reply))
        answer = _wait(reply, wait, for_answer=kind == "query")
    if as_json:
        print_json({"id": reply.id, "answer": answer, "issues": reply.prompted.issues})
    elif wait:
        print_stdout(answer or "The agent has read it.")
    else:
        print_stdout(describe_delivery(reply))


def _wait(reply: p.PromptedReply, seconds: int, *, for_answer: bool) -> str | None:
    """Wait until the agent has read the message or, with `for_answer`, has answered it. Return the answer, if any."""
    client = Client(deadline=time.monotonic() + seconds)
    (view,) = reply.prompted.issues
    request = p.TailRequest(
        (view.ref,), after=reply.prompted.seq, types=DELIVERY_EVENTS, follow=True, protocol=p.PROTOCOL
    )
    see_logs = f"See `sequantctl logs {shlex.quote(view.ref.full_name)}`."
    was_read = False
    try:
        for event in client.events(request, RESTART_SECONDS):
            if reply.id == event.data.get("id") or reply.id in event.data.get("prompts", ()):
                if event.type == "prompt_answered" or not for_answer:
                    return event.data.get("text")
                was_read = True
            if event.type == "run_completed" or (was_read and event.type == "phase_completed"):
                break
    except TimeoutError:
        remedy = f"The message is still queued. {see_logs}"
        what = "answered" if was_read else "read it"
        raise UserError(f"the agent has not {what} after {seconds} seconds", remedy, "timeout") from None
    except KeyboardInterrupt:
        raise detach() from None
    if was_read:
        raise UserError("the agent finished without answering", see_logs, "failed")
    raise UserError("the run ended before an agent had read it", see_logs, "failed")

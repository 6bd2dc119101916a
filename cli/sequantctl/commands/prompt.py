import sys
import time
from typing import Annotated, Literal

from typer import Argument, Option

from sequantctl import arguments
from sequantctl.commands.cancel import cancel
from sequantctl.connection import Client
from sequantctl.render.console import say, say_notes, show, show_json
from sequantctl.render.issue_status import fate_of_message
from sequantctl.wait import RESTART_SECONDS, detach
from sequantd import protocol as p
from sequantd.errors import UserError

KINDS: tuple[Literal["directive", "query", "abort"], ...] = ("directive", "query", "abort")
SECONDS = arguments.whole_number("--wait", "seconds")
HEEDED = ("phase_started", "prompt_delivered", "prompt_answered", "phase_completed", "run_completed")


def prompt(
    issue: arguments.Issue,
    text: Annotated[str, Argument(metavar="TEXT", help="The message, or - to read it from stdin.")] = "",
    kind: Annotated[
        str, Option("--type", metavar="directive|query", help="Something to do, or something to answer.")
    ] = "directive",
    wait: Annotated[
        int | None,
        Option(metavar="SECONDS", parser=SECONDS, help="Wait for the answer, or until a directive has been read."),
    ] = None,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Speak to an issue's agent. To a blocked issue it is the answer, and to a ready one a change request."""
    if (chosen := arguments.one_of("--type", kind, KINDS)) == "abort":
        return cancel([issue], as_json)
    text = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace") if text == "-" else text
    request = p.PromptRequest(issue, text, arguments.here(), chosen, protocol=p.PROTOCOL)
    reply = Client().ask(request, p.PromptedReply)
    say_notes(reply.prompted.notes)
    if not as_json:
        (say if wait else show)(fate_of_message(reply))
    answer = _wait(reply, wait, for_answer=chosen == "query") if wait else None
    if as_json:
        return show_json({"id": reply.id, "answer": answer, "issues": reply.prompted.issues})
    return show(answer or "The agent has read it.") if wait else None


def _wait(reply: p.PromptedReply, seconds: int, *, for_answer: bool) -> str | None:
    client, (view,) = Client(deadline=time.monotonic() + seconds), reply.prompted.issues
    request = p.TailRequest((view.ref,), after=reply.prompted.seq, types=HEEDED, follow=True, protocol=p.PROTOCOL)
    read = False
    try:
        for event in client.events(request, patience=RESTART_SECONDS):
            ours = reply.id in (event.data.get("id"), *event.data.get("prompts", ()))
            if ours and (event.type == "prompt_answered" or not for_answer):
                return event.data.get("text")
            read = read or ours
            if event.type == "run_completed" or (read and event.type == "phase_completed"):
                break
    except TimeoutError:
        remedy = "The message still stands; `sequantctl logs` will show what comes of it."
        what = "answered" if read else "read it"
        raise UserError(f"the agent has not {what} after {seconds} seconds", remedy, "timeout") from None
    except KeyboardInterrupt:
        raise detach() from None
    why = "the agent finished without answering" if read else "the run ended before an agent had read it"
    raise UserError(why, "See `sequantctl logs`.", "failed")

"""What a person can do on the page, and the routes that pass that on to the daemon."""

import re
from typing import Literal, get_args

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from sequantctl.async_connection import ask
from sequantctl.dashboard.responses import json_response, read_body
from sequantctl.render.delivery import describe_delivery
from sequantctl.run_flags import parse_dollars
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.model.approvals import Approval
from sequantd.model.options import ApprovalPoint, Flags
from sequantd.model.statuses import LIVE

Action = Literal["prompt", "approve", "reject", "retry", "resume", "cancel"]
FINISHED = ("ready_for_merge", "awaiting_verification", "waiting_for_human_merge")


class Offer(msgspec.Struct):
    """The form for an issue: the label of each button, with the main one first, and what the buttons do."""

    buttons: dict[Action, str]
    hint: str = ""
    takes_text: bool = True
    takes_cost: bool = False


class ActionBody(msgspec.Struct):
    """What the page posts with an action."""

    ref: str
    text: str = ""
    shown: Approval | None = None
    max_cost: str = ""


class EnqueueBody(msgspec.Struct):
    """What the page posts to queue issues."""

    issues: str
    checkout: str
    approve: tuple[ApprovalPoint, ...] = ()
    max_cost: str = ""


def offered_actions(details: p.DetailsReply) -> Offer:
    """Return the form for an issue in its present state."""
    decisions: dict[Action, str] = {"approve": "Approve", "prompt": "Request changes", "reject": "Reject"}
    view = details.issue
    error = view.error
    if view.approval and view.approval.point == "plan":
        return Offer(
            decisions, "Approve carries out this plan. Request changes gets a new plan. Reject stops the work."
        )
    if view.approval:
        hint = "Approve publishes this commit, unless your message leads to a change. Reject stops the work."
        return Offer(decisions, hint)
    if view.status in LIVE:
        return Offer({"prompt": "Send", "cancel": "Cancel run"})
    if view.status in FINISHED:
        return Offer({"prompt": "Request changes"}, "The agent makes the change, and it is checked and reviewed again.")
    if view.status == "planned":
        return Offer({"prompt": "Send"}, "The message is kept for the next run.")
    if view.status == "merged":
        return Offer({}, takes_text=False)
    if error and error.resumable:
        return Offer({"resume": "Resume now"}, "This tries again at once, and resumes the queue.", takes_text=False)
    if error and error.category == "question":
        return Offer({"prompt": "Answer", "retry": "Retry"})
    return Offer({"retry": "Retry"}, takes_cost=details.needs_higher_cost_limit)


async def act(request: Request) -> Response:
    """Carry out an action on one issue. The typed text goes to the agent with it, except with a cancel."""
    body = await read_body(request, ActionBody)
    action = request.path_params["action"]
    if action == "prompt":
        prompted = await ask(p.PromptRequest(body.ref, body.text, protocol=p.PROTOCOL), p.PromptedReply)
        return json_response({"notes": [describe_delivery(prompted)]})
    reply = await ask(_request_for(action, body), p.IssuesReply)
    return json_response({"notes": reply.notes, "changed": bool(reply.changed)})


def _request_for(action: str, body: ActionBody) -> p.Request:
    issues = (body.ref,)
    message = body.text.strip() or None
    match action:
        case "approve":
            return p.ApproveRequest(issues, shown=body.shown, message=message, protocol=p.PROTOCOL)
        case "reject":
            return p.RejectRequest(body.ref, shown=body.shown, message=message, protocol=p.PROTOCOL)
        case "retry":
            flags = Flags(max_cost=_cost_limit(body.max_cost))
            return p.RetryRequest(issues, flags=flags, message=message, protocol=p.PROTOCOL)
        case "resume":
            return p.ResumeRequest(issues, now=True, protocol=p.PROTOCOL)
        case "cancel":
            return p.CancelRequest(issues, protocol=p.PROTOCOL)
    raise UserError(f"there is no action {action!r}", f"Choose from {', '.join(get_args(Action))}.", "not_found")


async def enqueue(request: Request) -> Response:
    body = await read_body(request, EnqueueBody)
    flags = Flags(approve=body.approve or None, max_cost=_cost_limit(body.max_cost))
    queueing = p.EnqueueRequest(_issue_names(body.issues), body.checkout, flags, protocol=p.PROTOCOL)
    reply = await ask(queueing, p.IssuesReply)
    queued = [f"Queued {view.ref.short_name}." for view in reply.issues if view.ref in reply.changed]
    return json_response({"notes": [*queued, *reply.notes]})


def _issue_names(text: str) -> tuple[str, ...]:
    """Split numbers at spaces and commas. Any other text is one argument, since a task file's path may have spaces."""
    names = tuple(text.replace(",", " ").split())
    if not names:
        raise UserError("no issue was given", "Type a number, an issue's URL or the path of a task file.")
    if all(re.fullmatch(r"\S*[0-9]", name) for name in names):
        return names
    return (text.strip(),)


def _cost_limit(text: str) -> float | None:
    if not text.strip():
        return None
    return parse_dollars(text.strip(), "the cost limit")

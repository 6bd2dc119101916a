"""When the page was last looked at, and what has happened since.

The last visit is kept in a file. The browser's storage would not do, since each start may have another port.
"""

from collections import defaultdict
from datetime import datetime
from pathlib import Path

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from sequantctl.async_connection import call
from sequantctl.connection import Client
from sequantctl.dashboard.responses import READ_SECONDS, json_response, read_body
from sequantd import protocol as p
from sequantd.errors import UserError

ATTEMPT_ENDS = ("phase_completed", "phase_failed", "phase_interrupted")
NEWS = ("issue_status_changed", "ci_reported", *ATTEMPT_ENDS)


class Visit(msgspec.Struct):
    """The last event that the page had shown, and when."""

    seq: p.Natural
    time: datetime


def _visit_file() -> Path:
    return Client().paths.state / "dashboard-visit.json"


async def last_visit(_: Request) -> Response:
    """Reply with the last visit, or with null if none is known."""
    try:
        return json_response(msgspec.json.decode(_visit_file().read_bytes(), type=Visit))
    except (OSError, msgspec.DecodeError):
        return json_response(None)


async def record_visit(request: Request) -> Response:
    visit = await read_body(request, Visit)
    try:
        _visit_file().write_bytes(msgspec.json.encode(visit))
    except OSError as error:
        raise UserError(f"cannot write {error.filename}: {error.strerror}", "Check its disk.", "failed") from error
    return json_response(visit)


async def news(request: Request) -> Response:
    """Reply with the issues that have changed after an event, and what each has cost since."""
    try:
        after = msgspec.convert(request.query_params.get("after"), p.Natural, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"`after` must be an event's number: {error}", "Reload the page.") from error
    return json_response(await call(lambda client: _read_news(client, after), READ_SECONDS))


def _read_news(client: Client, after: int) -> dict[str, object]:
    costs: defaultdict[str, float] = defaultdict(float)  # of every issue with news, even if it cost nothing
    unknown_costs = 0
    for event in client.events(p.TailRequest(after=after, types=NEWS, protocol=p.PROTOCOL), restart_seconds=0):
        if event.type == "ci_reported" and event.data["outcome"] != "failed":
            continue
        cost = (event.data.get("usage") or {}).get("cost_usd")
        costs[str(event.ref)] += cost or 0
        if event.type in ATTEMPT_ENDS and cost is None:
            unknown_costs += 1

    views: tuple[p.IssueView, ...] = ()
    if costs:
        latest = tuple(costs)[-p.MAX_ISSUES :]
        views = client.ask(p.StatusRequest(latest, protocol=p.PROTOCOL), p.IssuesReply).issues
    issues = [
        {"ref": view.ref, "title": view.title, "status": view.status, "ci": view.ci, "cost_usd": costs[view.ref]}
        for view in views
    ]
    return {"cost_usd": sum(costs.values()), "unknown_cost_attempts": unknown_costs, "issues": issues}

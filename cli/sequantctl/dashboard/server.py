"""The dashboard's HTTP server: it serves the page, and passes its requests on to the daemon."""

import re
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from pathlib import Path

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from sequantctl.async_connection import ask, follow
from sequantctl.connection import NoDaemon
from sequantctl.dashboard.auth import Authentication
from sequantctl.render import daemon
from sequantctl.render.board import display_names
from sequantctl.render.delivery import describe_delivery
from sequantctl.render.events import BOOKKEEPING, describe
from sequantctl.render.issue_status import STATUS_GROUPS
from sequantd import protocol as p
from sequantd.errors import Code, UserError
from sequantd.model import codec

STATIC = Path(__file__).with_name("static")
FIRST_EVENTS = 150
HTTP_STATUSES: dict[Code, int] = {"invalid": 400, "not_found": 404, "failed": 409, "no_daemon": 503, "timeout": 504}


class ActionBody(msgspec.Struct):
    """What the page posts with an action."""

    ref: str
    text: str = ""


def serve(listening: socket.socket, token: str) -> None:
    """Serve the dashboard until the process is interrupted."""
    routes = [
        Route("/", lambda _: FileResponse(STATIC / "index.html")),
        Route("/api/status", _status),
        Route("/api/stats", _stats),
        Route("/api/story", _timeline),  # a released route keeps its name
        Route("/api/events", _events),
        Route("/api/{action}", _act, methods=["POST"]),
        Mount("/static", StaticFiles(directory=STATIC)),
    ]
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # a tab that is closed must not end the server
    app = Authentication(Starlette(routes=routes, exception_handlers={UserError: _error_response}), token)
    _Server(uvicorn.Config(app, log_level="warning", access_log=False, lifespan="off", ws="none")).run([listening])


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Close the connections first, since an open page's event stream never ends by itself."""
        for connection in list(self.server_state.connections):
            connection.transport.close()
        await super().shutdown(sockets)


async def _status(_: Request) -> Response:
    reply = await ask(p.StatusRequest(protocol=p.PROTOCOL), p.IssuesReply)
    groups = [
        {"name": group.name, "colour": group.colour, "statuses": group.statuses, "share": group.share}
        for group in STATUS_GROUPS
    ]
    return _json(
        {
            "issues": reply.issues,
            "names": display_names(reply.issues),
            "groups": groups,
            "notes": daemon.notes(reply.daemon),
            "usage": daemon.usage(reply.daemon),
            "hidden": reply.hidden,
        }
    )


async def _stats(_: Request) -> Response:
    return _json((await ask(p.StatsRequest(protocol=p.PROTOCOL), p.StatsReply)).stats)


async def _timeline(request: Request) -> Response:
    return _json(await ask(p.LogsRequest((request.query_params.get("ref", ""),), protocol=p.PROTOCOL), p.LogsReply))


async def _events(request: Request) -> Response:
    """Stream the log as server-sent events. The browser reconnects by itself, and says where it was."""
    last = request.headers.get("last-event-id") or request.query_params.get("after", "")
    after = None
    if re.fullmatch(r"[0-9]{1,17}", last):
        after = int(last)

    async def stream() -> AsyncIterator[bytes]:
        yield b"retry: 1000\n\n"
        with suppress(NoDaemon):
            tail = p.TailRequest(last=FIRST_EVENTS, after=after, follow=True, protocol=p.PROTOCOL)
            async with aclosing(follow(tail)) as replies:
                async for reply in replies:
                    lines = [_event_json(event) for event in reply.events if event.type not in BOOKKEEPING]
                    yield b"id: %d\ndata: %b\n\n" % (reply.seq, codec.encode(lines))

    return StreamingResponse(stream(), media_type="text/event-stream")


def _event_json(event: p.EventView) -> dict[str, object]:
    name, text, colour = describe(event)
    return {"time": event.time, "ref": event.ref, "type": event.type, "name": name, "text": text, "colour": colour}


async def _act(request: Request) -> Response:
    """Prompt, cancel, retry or approve an issue."""
    try:
        body = msgspec.json.decode(await request.body(), type=ActionBody)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"malformed request: {error}", "Send an object with `ref`.") from error
    action = request.path_params["action"]
    if action == "prompt":
        prompted = await ask(p.PromptRequest(body.ref, body.text, protocol=p.PROTOCOL), p.PromptedReply)
        return _json({"notes": [describe_delivery(prompted)]})
    kinds = {"cancel": p.CancelRequest, "retry": p.RetryRequest, "approve": p.ApproveRequest}
    if action not in kinds:
        raise UserError(f"there is no action {action!r}", f"Choose from prompt, {', '.join(kinds)}.", "not_found")
    reply = await ask(kinds[action]((body.ref,), protocol=p.PROTOCOL), p.IssuesReply)
    return _json({"notes": reply.notes})


def _error_response(_: Request, error: Exception) -> Response:
    assert isinstance(error, UserError)
    return _json({"message": error.message, "remedy": error.remedy}, HTTP_STATUSES[error.code])


def _json(data: object, status: int = 200) -> Response:
    return Response(codec.encode(data), status, media_type="application/json")

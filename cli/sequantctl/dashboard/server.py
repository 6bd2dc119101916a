"""The page's files, and its requests."""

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
from sequantctl.render.board import names_of
from sequantctl.render.events import BOOKKEEPING, entry
from sequantctl.render.issue_status import GROUPS, fate_of_message
from sequantd import protocol as p
from sequantd.errors import Code, UserError
from sequantd.model import codec

STATIC = Path(__file__).with_name("static")
FIRST_EVENTS = 150
HTTP: dict[Code, int] = {"invalid": 400, "not_found": 404, "failed": 409, "no_daemon": 503, "timeout": 504}


class Order(msgspec.Struct):
    ref: str
    text: str = ""


def serve(listening: socket.socket, token: str) -> None:
    routes = [
        Route("/", lambda _: FileResponse(STATIC / "index.html")),
        Route("/api/status", _status),
        Route("/api/stats", _stats),
        Route("/api/timeline", _timeline),
        Route("/api/events", _events),
        Route("/api/{action}", _act, methods=["POST"]),
        Mount("/static", StaticFiles(directory=STATIC)),
    ]
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # a tab that is closed must not end the server
    app = Authentication(Starlette(routes=routes, exception_handlers={UserError: _refused}), token)
    _Server(uvicorn.Config(app, log_level="warning", access_log=False, lifespan="off", ws="none")).run([listening])


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """An open page's stream never ends by itself."""
        for connection in list(self.server_state.connections):
            connection.transport.close()
        await super().shutdown(sockets)


async def _status(_: Request) -> Response:
    reply = await ask(p.StatusRequest(protocol=p.PROTOCOL), p.IssuesReply)
    about = {"notes": daemon.notes(reply.daemon), "usage": daemon.usage(reply.daemon), "hidden": reply.hidden}
    groups = [group._asdict() for group in GROUPS]
    return _json({"issues": reply.issues, "names": names_of(reply.issues), "groups": groups} | about)


async def _stats(_: Request) -> Response:
    return _json((await ask(p.StatsRequest(protocol=p.PROTOCOL), p.StatsReply)).stats)


async def _timeline(request: Request) -> Response:
    return _json(await ask(p.LogsRequest((request.query_params.get("ref", ""),), protocol=p.PROTOCOL), p.LogsReply))


async def _events(request: Request) -> Response:
    """Server-sent events. The browser reconnects by itself, and says where it was."""
    last = request.headers.get("last-event-id") or request.query_params.get("after", "")
    after = int(last) if last.isascii() and last.isdecimal() and len(last) < 18 else None

    async def stream() -> AsyncIterator[bytes]:
        yield b"retry: 1000\n\n"
        with suppress(NoDaemon):
            tail = p.TailRequest(last=FIRST_EVENTS, after=after, follow=True, protocol=p.PROTOCOL)
            async with aclosing(follow(tail)) as replies:
                async for reply in replies:
                    told = (event for event in reply.events if event.type not in BOOKKEEPING)
                    lines = [{"time": e.time, "ref": e.ref, "type": e.type} | entry(e)._asdict() for e in told]
                    yield b"id: %d\ndata: %b\n\n" % (reply.seq, codec.encode(lines))

    return StreamingResponse(stream(), media_type="text/event-stream")


async def _act(request: Request) -> Response:
    try:
        order = msgspec.json.decode(await request.body(), type=Order)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"malformed request: {error}", "Send an object with `ref`.") from error
    kinds = {"cancel": p.CancelRequest, "retry": p.RetryRequest, "approve": p.ApproveRequest}
    if (action := request.path_params["action"]) == "prompt":
        prompted = await ask(p.PromptRequest(order.ref, order.text, protocol=p.PROTOCOL), p.PromptedReply)
        return _json({"notes": [fate_of_message(prompted)]})
    if action not in kinds:
        raise UserError(f"there is no action {action!r}", f"Choose from prompt, {', '.join(kinds)}.", "not_found")
    return _json({"notes": (await ask(kinds[action]((order.ref,), protocol=p.PROTOCOL), p.IssuesReply)).notes})


def _refused(_: Request, refusal: Exception) -> Response:
    assert isinstance(refusal, UserError)
    return _json({"message": refusal.message, "remedy": refusal.remedy}, HTTP[refusal.code])


def _json(data: object, status: int = 200) -> Response:
    return Response(codec.encode(data), status, media_type="application/json")

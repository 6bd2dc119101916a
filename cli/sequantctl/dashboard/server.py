"""The dashboard's HTTP server. `pages.py` has what the page reads, and `actions.py` what it can do."""

import signal
import socket
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.responses import FileResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from sequantctl.dashboard import actions, pages, visits
from sequantctl.dashboard.auth import Authentication
from sequantctl.dashboard.responses import error_response
from sequantd.errors import UserError

STATIC = Path(__file__).with_name("static")


def serve(listening: socket.socket, token: str) -> None:
    """Serve the dashboard until the process is interrupted."""
    routes = [
        Route("/", lambda _: FileResponse(STATIC / "index.html")),
        Route("/api/ping", pages.ping),
        Route("/api/status", pages.status),
        Route("/api/stats", pages.stats),
        Route("/api/issue", pages.issue),
        Route("/api/diff", pages.diff),
        Route("/api/story", pages.timeline),
        Route("/api/events", pages.events),
        Route("/api/news", visits.news),
        Route("/api/visit", visits.last_visit),
        Route("/api/visit", visits.record_visit, methods=["POST"]),
        Route("/api/enqueue", actions.enqueue, methods=["POST"]),
        Route("/api/{action}", actions.act, methods=["POST"]),
        Mount("/static", StaticFiles(directory=STATIC)),
    ]
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # a tab that is closed must not end the server
    app = Authentication(Starlette(routes=routes, exception_handlers={UserError: error_response}), token)
    _Server(uvicorn.Config(app, log_level="warning", access_log=False, lifespan="off", ws="none")).run([listening])


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Close the connections first, since an open page's event stream never ends by itself."""
        for connection in list(self.server_state.connections):
            connection.transport.close()
        await super().shutdown(sockets)

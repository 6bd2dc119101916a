"""Keeping other users of the machine, and other sites in the browser, out."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, since a tunnel's other end may have another. No other name, which a site could point at this machine.
LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?")
PUBLIC = "/static/"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # the page's address holds the token
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Authentication:
    """Middleware that checks each request's host, origin and token.

    The token is in no cookie, since a browser would send that to every port of this machine.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        reason = self._reason_to_refuse(HTTPConnection(scope))
        if reason:
            await PlainTextResponse(reason, 403)(scope, receive, with_headers)
        else:
            await self._app(scope, receive, with_headers)

    def _reason_to_refuse(self, request: HTTPConnection) -> str | None:
        host = request.headers.get("host", "")
        if not LOOPBACK.fullmatch(host):
            return "The dashboard answers only to 127.0.0.1 and localhost."
        if request.headers.get("origin") not in (None, f"http://{host}"):
            return "The dashboard answers no other site."
        given = request.query_params.get("token", "").encode()
        if not (request.scope["path"].startswith(PUBLIC) or secrets.compare_digest(given, self._token.encode())):
            return "Open the whole address that `sequantctl dashboard` printed. Each start has a new one."
        return None

"""HTTP/1.1 on a trio stream, for the proxy and the model's endpoint. Each connection carries one request."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress

import h11
import trio

from sequantd.network.streams import CHUNK_BYTES, DISCONNECTED, IDLE_SECONDS, IdleTimer

Header = tuple[bytes, bytes]

MAX_HEAD_BYTES = 64 << 10  # of the first line and the headers
HEAD_SECONDS = 30
LINGER_SECONDS = 1
# These headers describe one connection, and are not passed on to the next.
HOP_BY_HOP = {
    b"connection",
    b"keep-alive",
    b"proxy-authenticate",
    b"proxy-authorization",
    b"proxy-connection",
    b"te",
    b"upgrade",
}
CLOSE = (b"Connection", b"close")


class RequestError(Exception):
    """A request is answered with an error. Its message is the reason phrase too, which is all that some tools show."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class HttpConnection:
    """One side of a connection. `role` is `h11.CLIENT` or `h11.SERVER`."""

    def __init__(self, stream: trio.abc.Stream, role: type[h11.CLIENT | h11.SERVER]) -> None:
        self.stream = stream
        self.protocol = h11.Connection(role, max_incomplete_event_size=MAX_HEAD_BYTES)

    async def send(self, event: h11.Event) -> None:
        data = self.protocol.send(event)
        if data:
            await self.stream.send_all(data)

    async def receive(self, max_bytes: int = CHUNK_BYTES) -> object:
        """Return the next of h11's events."""
        while True:
            event = self.protocol.next_event()
            if event is not h11.NEED_DATA:
                await trio.lowlevel.checkpoint()  # one read can hold thousands of tiny chunks
                return event
            self.protocol.receive_data(bytes(await self.stream.receive_some(max_bytes)))


async def answer(stream: trio.abc.Stream, handle: Callable[[HttpConnection, h11.Request], Awaitable[None]]) -> None:
    """Read a request's head, and have it handled. A bad request, or a `RequestError`, is answered with an error."""
    client = HttpConnection(stream, h11.SERVER)
    method = b""
    try:
        request = await _read_head(client)
        if request:
            method = request.method
            if {b"content-length", b"transfer-encoding"} <= {name for name, _ in request.headers}:
                raise RequestError(400, "A request cannot have both Content-Length and Transfer-Encoding")
            await handle(client, request)
    except h11.RemoteProtocolError as error:
        await _send_error(client, method, RequestError(error.error_status_hint, "This is not a valid HTTP request"))
    except RequestError as error:
        await _send_error(client, method, error)


async def _read_head(client: HttpConnection) -> h11.Request | None:
    """Return the request without its body, or None if the client left without sending one."""
    with trio.move_on_after(HEAD_SECONDS):
        # h11 bounds only what is still incomplete after a read, so the reads are small.
        event = await client.receive(max_bytes=4096)
        if not isinstance(event, h11.Request):
            return None
        return event
    raise RequestError(408, f"The request did not arrive in {HEAD_SECONDS} seconds")


async def _send_error(client: HttpConnection, method: bytes, error: RequestError) -> None:
    """Send an error, unless an answer has begun. Closing the connection then tells the client that it is cut short."""
    if client.protocol.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
        return
    reason = " ".join(f"sequantd: {error}".split()).encode("ascii", errors="replace")
    body = reason + b"\n"
    headers = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(body)), CLOSE]
    with trio.move_on_after(LINGER_SECONDS), suppress(*DISCONNECTED):
        await client.send(h11.Response(status_code=error.status, reason=reason, headers=headers))
        if method != b"HEAD":
            await client.send(h11.Data(body))
        # Closing with unread data would reset the connection, and the client might never see the answer.
        if isinstance(client.stream, trio.abc.HalfCloseableStream):
            await client.stream.send_eof()
        while await client.stream.receive_some(CHUNK_BYTES):
            pass


def passed_on(headers: Iterable[Header], without: Iterable[bytes] = ()) -> list[Header]:
    """Return the headers that are meant for the next connection too. `without` names more to drop, in lower case."""
    dropped = {*HOP_BY_HOP, *without}
    return [(name, value) for name, value in headers if name.lower() not in dropped]


async def relay(
    client: HttpConnection, stream: trio.abc.Stream, method: bytes, target: bytes, headers: Sequence[Header]
) -> None:
    """Send a request on `stream` with the body that the client sends, and pass the answer back as it comes."""
    server = HttpConnection(stream, h11.CLIENT)
    idle = IdleTimer(IDLE_SECONDS)
    failure: RequestError | None = RequestError(504, f"The server was silent for {IDLE_SECONDS} seconds")

    try:
        request = h11.Request(method=method, target=target, headers=[*headers, CLOSE])
    except h11.LocalProtocolError:  # whose text would quote the header, and so perhaps a key
        raise RequestError(400, "The URL or a header has a character that HTTP does not allow") from None

    async def send_request() -> None:
        nonlocal failure
        try:
            await server.send(request)
        except DISCONNECTED:
            return  # `return_response` finds out why
        try:
            await _copy_body(client, server, idle)
            await _until_closed(client.stream)
        except (h11.RemoteProtocolError, *DISCONNECTED):
            pass
        failure = RequestError(400, "The request was cut short")
        idle.scope.cancel()

    async def return_response() -> None:
        nonlocal failure
        try:
            await _copy_response(server, client, idle)
            failure = None
        except (h11.ProtocolError, *DISCONNECTED):
            failure = RequestError(502, "The server did not give a whole HTTP answer")
        idle.scope.cancel()

    with idle.scope:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(send_request)
            nursery.start_soon(return_response)
    if failure:
        raise failure


async def _copy_body(client: HttpConnection, server: HttpConnection, idle: IdleTimer) -> None:
    """Pass on a request's body. A server may answer and close before it has read all of it."""
    while True:
        event = await client.receive()
        idle.restart()
        if not isinstance(event, h11.Data):
            break
        with suppress(h11.LocalProtocolError, *DISCONNECTED):
            await server.send(event)
    with suppress(h11.LocalProtocolError, *DISCONNECTED):
        await server.send(h11.EndOfMessage())


async def _until_closed(stream: trio.abc.Stream) -> None:
    """Wait for the client to leave, which has to end its request: a model goes on charging for an unread answer."""
    while await stream.receive_some(CHUNK_BYTES):
        pass


async def _copy_response(server: HttpConnection, client: HttpConnection, idle: IdleTimer) -> None:
    while True:
        event = await server.receive()
        idle.restart()
        match event:
            case h11.InformationalResponse():
                if client.protocol.they_are_waiting_for_100_continue and event.status_code == 100:
                    await client.send(h11.InformationalResponse(status_code=100, headers=[]))
            case h11.Response():
                headers = [*passed_on(event.headers.raw_items()), CLOSE]
                await client.send(h11.Response(status_code=event.status_code, reason=event.reason, headers=headers))
            case h11.Data():
                await client.send(event)
            case _:
                await client.send(h11.EndOfMessage())
                return

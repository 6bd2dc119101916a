"""The proxy and the model's endpoint, with a fake resolver and servers in memory. No socket is opened."""

import base64
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from ipaddress import ip_address

import h11
import pytest
import trio
import trio.testing
from hypothesis import given, settings
from hypothesis import strategies as st

from sequantd.model.allow_list import AllowList
from sequantd.model.hosts import Host
from sequantd.network import streams
from sequantd.network.model_endpoint import Keys, ModelApi, ModelEndpoint
from sequantd.network.outbound import Outbound
from sequantd.network.proxy import Proxy

PUBLIC = "93.184.216.34"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"
PARENT = {"HTTPS_PROXY": "http://me:s%40cret@10.9.9.9:3128", "HTTP_PROXY": "http://me:s%40cret@10.9.9.9:3128"}
PARENT_LOGIN = b"Proxy-Authorization: Basic " + base64.b64encode(b"me:s@cret")


class Internet:
    """Names, and a server at every address. Each server reads whatever comes, and gives its `replies` in turn."""

    def __init__(self, nursery, names, replies=(OK,), variables=None):
        self.nursery = nursery
        self.names = names
        self.replies = replies
        self.down = set()
        self.looked_up = []
        self.connected = []
        self.received = b""
        self.closed = trio.Event()
        self.outbound = Outbound(variables or {}, self.resolve, self.connect)
        self.refused = []

    async def resolve(self, host):
        self.looked_up.append(host.name)
        return [ip_address(address) for address in self.names.get(host.name, "").split()]

    async def connect(self, address, port):
        if str(address) in self.down:
            raise ConnectionRefusedError("refused")
        self.connected.append(f"{address} {port}")
        ours, theirs = trio.testing.memory_stream_pair()
        self.nursery.start_soon(self._serve, theirs)
        return ours

    async def _serve(self, stream):
        replies = list(self.replies)
        with suppress(trio.BrokenResourceError):
            async for data in stream:
                self.received += data
                if replies:
                    await trio.sleep(0.1)  # so that the rest of the request arrives
                    await stream.send_all(replies.pop(0))
            await stream.aclose()
        self.closed.set()

    def proxy(self, *entries, **more):
        allowed = replace(AllowList.of(entries), **more)
        return Proxy(lambda: allowed, self.outbound, lambda host: None, self.refused.append)

    def open(self, server):
        ours, theirs = trio.testing.memory_stream_pair()

        async def handle():
            async with theirs:
                await server.handle(theirs)

        self.nursery.start_soon(handle)
        return ours

    async def ask(self, server, *pieces):
        """Return all that is answered until the connection closes, or has been silent for a minute."""
        answer = b""
        async with self.open(server) as client:
            with suppress(trio.BrokenResourceError):
                for piece in pieces:
                    await client.send_all(piece)
                    await trio.sleep(0.001)
            with trio.move_on_after(60):
                async for data in client:
                    answer += data
        return answer


@asynccontextmanager
async def internet(names=None, **options):
    async with trio.open_nursery() as nursery:
        yield Internet(nursery, {"a.test": PUBLIC} if names is None else names, **options)
        nursery.cancel_scope.cancel()


def connect(target):
    return f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode()


def get(url, *headers):
    return "\r\n".join([f"GET {url} HTTP/1.1", "Host: other.test", *headers, "", ""]).encode()


def status(answer):
    return int(answer.split()[1])


MIRROR = {"configured": frozenset({Host("a.test", 443)})}
ANY = {"any_public_host": True}


@pytest.mark.parametrize("request_for", [connect, lambda target: get(f"http://{target}/")], ids=["CONNECT", "GET"])
@pytest.mark.parametrize(
    ("entries", "more", "target", "resolves_to", "reached", "entry_to_add"),
    [
        (["a.test"], {}, "a.test:443", PUBLIC, PUBLIC, None),
        (["*.test"], {}, "a.test:443", PUBLIC, PUBLIC, None),
        ([], {}, "a.test:443", PUBLIC, None, "a.test"),
        (["a.test"], {}, "a.test:22", PUBLIC, None, "a.test:22"),
        (["a.test"], {}, f"{PUBLIC}:443", PUBLIC, None, PUBLIC),
        ([PUBLIC], {}, "a.test:443", PUBLIC, None, "a.test"),
        (["a.test"], {}, "a.test:443", "127.0.0.1", None, "127.0.0.1"),
        (["a.test"], {}, "a.test:443", "0.0.0.0", None, "0.0.0.0"),
        (["a.test"], {}, "a.test:443", "::1", None, "::1"),
        (["*.test"], {}, "a.test:443", "10.0.0.7", None, "10.0.0.7"),
        (["*.test"], {}, "a.test:443", "169.254.169.254", None, "169.254.169.254"),
        (["*.test"], {}, "a.test:443", "fe80::1", None, "fe80::1"),
        (["*.test"], {}, "a.test:443", f"10.0.0.7 {PUBLIC}", PUBLIC, None),
        (["a.test", "10.0.0.0/8"], {}, "a.test:443", "10.0.0.7", "10.0.0.7", None),
        (["a.test", "10.0.0.7:80"], {}, "a.test:443", "10.0.0.7", None, "10.0.0.7"),
        (["a.test", "localhost:443"], {}, "a.test:443", "127.0.0.1", "127.0.0.1", None),
        (["169.254.1.1"], {}, "169.254.1.1:443", "", "169.254.1.1", None),
        ([], {}, "localhost:443", "", None, "localhost"),
        ([], MIRROR, "a.test:443", "10.0.0.7", "10.0.0.7", None),
        ([], MIRROR, "a.test:443", "169.254.169.254", None, "169.254.169.254"),
        ([], MIRROR, "a.test:80", "10.0.0.7", None, "a.test"),
        ([], ANY, "a.test:22", PUBLIC, PUBLIC, None),
        ([], ANY, "a.test:443", "192.168.0.1", None, "192.168.0.1"),
        ([], ANY, "localhost:443", "", None, "127.0.0.1"),
    ],
)
async def test_the_address_rules(
    autojump_clock, request_for, entries, more, target, resolves_to, reached, entry_to_add
):
    async with internet({"a.test": resolves_to}) as net:
        answer = await net.ask(net.proxy(*entries, **more), request_for(target))

    if reached:
        assert (status(answer), net.refused) == (200, [])
        assert net.connected == [f"{reached} {target.rpartition(':')[2]}"]
        assert len(net.looked_up) <= 1  # so a second answer cannot differ from the one that was checked
    else:
        assert (status(answer), net.connected) == (403, [])
        assert [refusal.entry for refusal in net.refused] == [entry_to_add]
        assert f"{entry_to_add} in sandbox.allowHosts".encode() in answer.partition(b"\r\n")[0]


async def test_a_name_that_is_not_allowed_is_not_even_looked_up(autojump_clock):
    async with internet() as net:
        await net.ask(net.proxy("b.test"), connect("the-key.a.test:443"))

    assert net.looked_up == []


async def test_the_next_address_is_tried_and_a_host_that_is_down_is_no_refusal(autojump_clock):
    async with internet({"a.test": f"2606:2800::1 {PUBLIC}"}) as net:
        net.down = {"2606:2800::1"}
        assert status(await net.ask(net.proxy("*.test"), connect("a.test:443"))) == 200
        net.down.add(PUBLIC)
        down = await net.ask(net.proxy("*.test"), connect("a.test:443"))
        unknown = await net.ask(net.proxy("*.test"), connect("b.test:443"))

    assert (status(down), status(unknown), net.refused) == (502, 502, [])
    assert b"its name is unknown" in unknown


async def test_a_tunnel_carries_what_was_sent_before_its_answer(autojump_clock):
    async with internet(replies=[b"pong"]) as net:
        answer = await net.ask(net.proxy("a.test"), connect("a.test:443") + b"ping")

    assert (net.received, answer.partition(b"\r\n\r\n")[2]) == (b"ping", b"pong")


async def test_a_plain_request_reaches_only_the_site_that_was_checked(autojump_clock):
    smuggled = get("http://b.test/second")
    async with internet() as net:
        request = get("http://a.test?q=1", "Proxy-Authorization: Basic eA==", "Accept: text/x")
        answer = await net.ask(net.proxy("a.test"), request + smuggled)

    assert net.received == b"GET /?q=1 HTTP/1.1\r\nHost: a.test\r\nAccept: text/x\r\nConnection: close\r\n\r\n"
    assert answer.endswith(b"Connection: close\r\n\r\nhi")


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (get("/"), 400),
        (get("https://a.test/"), 400),
        (get("http://a.test@b.test/"), 400),
        (get("http://a.test\\.b.test/"), 400),
        (connect("a.test"), 400),
        (b"CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\nContent-Length: 4\r\n\r\n", 400),
        (connect("2130706433:443"), 400),
        (connect("[fe80::1%eth0]:443"), 400),
        (b"\x16\x03\x01\x02\x00", 400),
        (get("http://a.test/", "Content-Length: 1", "Transfer-Encoding: chunked"), 400),
        (b"HEAD" + get("http://a.test/", "Content-Length: 1", "Transfer-Encoding: chunked")[3:], 400),
        (get("http://a.test/", "X: " + "x" * 100_000), 431),
        (b"GET http://a.test/ HTTP/1.1\r\n", 408),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_a_bad_request_gets_an_error_and_no_connection(autojump_clock, sent, expected):
    async with internet() as net:
        answer = await net.ask(net.proxy("a.test", **ANY), sent)

    assert (status(answer), net.connected) == (expected, [])


@pytest.mark.parametrize("sent", [connect("a.test:443"), get("http://a.test/", "Content-Length: 9")])
async def test_an_idle_connection_is_closed_and_a_busy_one_is_not(autojump_clock, sent):
    async with internet(replies=()) as net:
        client = net.open(net.proxy("a.test"))
        await client.send_all(sent)
        for _ in range(3):
            await trio.sleep(streams.IDLE_SECONDS - 1)
            await client.send_all(b"x")
        last_byte = trio.current_time()
        await net.closed.wait()

    assert (net.received[-3:], trio.current_time() - last_byte) == (b"xxx", streams.IDLE_SECONDS)


async def test_only_so_many_connections_are_served_at_once(autojump_clock, monkeypatch):
    monkeypatch.setattr(streams, "MAX_CONNECTIONS", 2)
    waiting, arrivals = trio.open_memory_channel(10)
    served = []

    class Listener(trio.abc.Listener):
        async def accept(self):
            return await arrivals.receive()

        async def aclose(self):
            pass

    async def handle(stream):
        served.append(stream)
        if await stream.receive_some() == b"bug":
            raise RuntimeError("which must end only this connection")

    pairs = [trio.testing.memory_stream_pair() for _ in range(4)]
    async with trio.open_nursery() as nursery:
        nursery.start_soon(streams.serve, Listener(), handle)
        for _, theirs in pairs:
            waiting.send_nowait(theirs)
        await trio.sleep(1)
        assert len(served) == 2
        await pairs[0][0].send_all(b"bug")
        await trio.sleep(1)
        assert len(served) == 3
        nursery.cancel_scope.cancel()


# Through the user's own proxy


async def test_a_tunnel_is_chained_to_the_users_proxy_even_for_a_name_that_only_that_knows(autojump_clock):
    async with internet({}, replies=[b"HTTP/1.1 200 Yes\r\n\r\nSSH-2.0"], variables=PARENT) as net:
        answer = await net.ask(net.proxy("a.test:22"), connect("a.test:22"))

    assert net.connected == ["10.9.9.9 3128"]
    assert net.received == b"CONNECT a.test:22 HTTP/1.1\r\nHost: a.test:22\r\n" + PARENT_LOGIN + b"\r\n\r\n"
    assert answer.endswith(b"\r\n\r\nSSH-2.0")


async def test_a_plain_request_is_chained_as_a_plain_request(autojump_clock):
    async with internet(variables=PARENT) as net:
        answer = await net.ask(net.proxy("a.test"), get("http://a.test/x"))

    assert net.received.startswith(b"GET http://a.test:80/x HTTP/1.1\r\nHost: a.test\r\n" + PARENT_LOGIN)
    assert status(answer) == 200


async def test_a_tunnel_is_chained_to_a_socks_proxy(autojump_clock):
    replies = [b"\x05\x02", b"\x01\x00", b"\x05\x00\x00\x01\0\0\0\0\0\0", b"pong"]
    async with internet(replies=replies, variables={"ALL_PROXY": "socks5h://me:pw@10.9.9.9"}) as net:
        answer = await net.ask(net.proxy("a.test"), connect("a.test:443") + b"ping")

    assert net.received == b"\x05\x01\x02" + b"\x01\x02me\x02pw" + b"\x05\x01\x00\x03\x06a.test\x01\xbb" + b"ping"
    assert (net.connected, answer.endswith(b"pong")) == (["10.9.9.9 1080"], True)


@pytest.mark.parametrize(
    ("more", "resolves_to", "expected", "connected"),
    [
        ({}, PUBLIC, 502, ["10.9.9.9 3128"]),
        ({"NO_PROXY": ".test"}, PUBLIC, 200, [f"{PUBLIC} 443"]),
        ({}, f"{PUBLIC} 10.0.0.7", 403, []),
        ({"HTTPS_PROXY": "ftp://me:s%40cret@x"}, PUBLIC, 502, []),
    ],
)
async def test_the_users_proxy_may_refuse_or_be_left_out_and_its_password_stays_outside(
    autojump_clock, more, resolves_to, expected, connected
):
    replies = [b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n"]
    async with internet({"a.test": resolves_to}, replies=replies, variables=PARENT | more) as net:
        answer = await net.ask(net.proxy("a.test"), connect("a.test:443"))

    assert (status(answer), net.connected, b"cret" in answer) == (expected, connected, False)


# Any request at all

NAMES = {"a.test": PUBLIC, "x.b.test": "93.184.216.35", "inner.b.test": "10.0.0.7", "evil.test": "93.184.216.66"}
ALLOWED = {f"{PUBLIC} 80": b"a.test", f"{PUBLIC} 443": b"a.test:443", "93.184.216.35 8080": b"x.b.test:8080"}
HOSTS = [*NAMES, "A.TEST.", "b.test", "localhost", "127.0.0.1", "127.1", "[::1]", "[", "", PUBLIC]
JOINS = ["@", "#", "?", "/", "\\", ":", ".", "%2f", " ", "\t", "\0", "\r\n", ":80@", "\xe9"]
HEADERS = [
    "Host: evil.test",
    "Content-Length: 4",
    "Content-Length: -1",
    "Transfer-Encoding: chunked",
    "Transfer-Encoding: gzip",
    "Expect: 100-continue",
    "Connection: upgrade",
    "Upgrade: websocket",
    " folded",
    "Proxy-Authorization: Basic eA==",
]
BODIES = [b"", b"body", b"4\r\nbody\r\n0\r\n\r\n", b"0\r\nX: y\r\n\r\n", b"zz\r\n", get("http://evil.test/")]


@st.composite
def requests(draw):
    def mostly(usual, *others):
        return draw(st.sampled_from([usual] * len(others) * 2 + list(others)))

    host = mostly("a.test", *HOSTS)
    if mostly(False, True):
        host += draw(st.sampled_from(JOINS)) + draw(st.sampled_from(HOSTS))
    authority = host + draw(st.sampled_from(["", ":80", ":443", ":443", ":8080", ":0", ":99999", ":x"]))
    method = draw(st.sampled_from(["GET", "POST", "HEAD", "CONNECT", "CONNECT"]))
    url = f"http://{authority}{draw(st.sampled_from(['', '/', '/a?b', '//evil.test/', '?@evil.test']))}"
    target = mostly(authority if method == "CONNECT" else url, url, authority, f"https://{authority}/", "*")
    headers = [mostly("Host: a.test", "X: y"), *draw(st.lists(st.sampled_from(HEADERS), max_size=3))]
    head = "\r\n".join([f"{method} {target} HTTP/{mostly('1.1', '1.0', '2')}", *headers, "", ""])
    data = head.encode("latin-1") + draw(st.sampled_from(BODIES))
    if mostly(False, True):
        place = draw(st.integers(0, len(data)))
        data = data[:place] + draw(st.binary(max_size=3)) + data[place + draw(st.integers(0, 3)) :]
    cut = draw(st.integers(0, len(data)))
    return [data[:cut], data[cut:]]


@settings(max_examples=1000)
@given(requests(), st.sampled_from([OK, b"HTTP/1.1 100 Go\r\n\r\n" + OK, b"HTTP/1.1 101 Up\r\n\r\n", b"junk\r\n\r\n"]))
def test_whatever_is_sent_only_an_allowed_host_is_reached_and_nothing_is_raised(pieces, reply):
    async def exchange():
        async with internet(NAMES, replies=[reply]) as net:
            return net, await net.ask(net.proxy("a.test", "*.b.test:8080"), *pieces)

    net, answer = trio.run(exchange, clock=trio.testing.MockClock(autojump_threshold=0))

    assert len(net.connected) <= 1
    assert set(net.connected) <= set(ALLOWED)
    assert all(name == "a.test" or name.endswith(".b.test") for name in net.looked_up)
    assert answer == b"" or answer.startswith(b"HTTP/1.1 ")
    if net.refused:
        assert (status(answer), net.connected) == (403, [])
    if net.received and not b"".join(pieces).startswith(b"CONNECT "):
        server = h11.Connection(h11.SERVER)
        server.receive_data(net.received)
        request = server.next_event()
        assert dict(request.headers)[b"host"] == ALLOWED[net.connected[0]]
        assert b"proxy-authorization" not in dict(request.headers)
        while isinstance(server.next_event(), h11.Data):
            pass
        assert server.trailing_data[0] == b""  # no second request


# The model's endpoint


def post(path, *headers, method="POST"):
    return "\r\n".join(
        [f"{method} {path} HTTP/1.1", "Host: 127.0.0.1", "Content-Length: 2", *headers, "", "{}"]
    ).encode()


def endpoint_on(net):
    keys = Keys()
    api = ModelApi("http://a.test/gateway/", ["/v1/messages", "/models/*:generate"], {}, keys, [(b"X-Team", b"ours")])
    return ModelEndpoint(api, net.outbound), keys.placeholder_for("the-real-key\n")


async def test_the_endpoint_puts_the_key_in_and_drops_any_other(autojump_clock):
    async with internet() as net:
        endpoint, placeholder = endpoint_on(net)
        headers = [f"Authorization: Bearer {placeholder}", "X-Api-Key: a-strangers", f"X-Echo: {placeholder}"]
        answer = await net.ask(endpoint, post("/v1/messages?beta=true", *headers, "x-team: theirs"))

    assert net.received.decode().split("\r\n") == [
        "POST /gateway/v1/messages?beta=true HTTP/1.1",
        "Host: a.test",
        "Content-Length: 2",
        f"X-Echo: {placeholder}",
        "authorization: Bearer the-real-key",
        "X-Team: ours",
        "Connection: close",
        "",
        "{}",
    ]
    assert answer.endswith(b"hi")


@pytest.mark.parametrize(
    ("method", "path", "key"),
    [
        ("POST", "/v1/files", None),
        ("POST", "/v1/messages/batches", None),
        ("POST", "/v1/messages/../files", None),
        ("POST", "http://evil.test/v1/messages", None),
        ("POST", "/models/../files/x:generate", None),
        ("POST", "/models/large:generate?alt=sse&key=a-strangers", None),
        ("GET", "/v1/messages", None),
        ("CONNECT", "evil.test:443", None),
        ("POST", "/v1/messages", "a-strangers"),
        ("POST", "/v1/messages", Keys().placeholder_for("of-another-attempt")),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_the_endpoint_passes_on_nothing_else(autojump_clock, method, path, key):
    async with internet() as net:
        endpoint, placeholder = endpoint_on(net)
        answer = await net.ask(endpoint, post(path, f"x-api-key: {key or placeholder}", method=method))

    assert (status(answer), net.connected) == (403, [])


async def test_the_endpoint_takes_googles_header_and_a_models_name_in_the_path(autojump_clock):
    async with internet() as net:
        endpoint, placeholder = endpoint_on(net)
        await net.ask(endpoint, post("/models/large-2.5:generate?alt=sse", f"x-goog-api-key: {placeholder}"))

    assert net.received.startswith(b"POST /gateway/models/large-2.5:generate?alt=sse ")
    assert b"x-goog-api-key: the-real-key\r\n" in net.received


async def test_a_key_that_cannot_be_sent_is_not_quoted(autojump_clock):
    async with internet() as net:
        endpoint, _ = endpoint_on(net)
        placeholder = endpoint.api.keys.placeholder_for("a-key\nand a second line")
        answer = await net.ask(endpoint, post("/v1/messages", f"x-api-key: {placeholder}"))

    assert (status(answer), b"a-key" in answer, net.received) == (400, False, b"")


async def test_an_answer_is_streamed_and_ends_when_the_agent_leaves(autojump_clock):
    start = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n"
    async with internet(replies=[start]) as net:
        endpoint, placeholder = endpoint_on(net)
        async with net.open(endpoint) as client:
            await client.send_all(post("/v1/messages", f"x-api-key: {placeholder}"))
            await trio.sleep(1)
            assert b"first" in await client.receive_some()
        await net.closed.wait()

    assert trio.current_time() < 2

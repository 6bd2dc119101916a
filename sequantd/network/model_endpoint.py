"""The local endpoint that adds the model's key to an agent's requests, so that the sandbox never holds the key."""

import re
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

import h11
import trio

from sequantd.model.hosts import host_of
from sequantd.network.http import Header, HttpConnection, RequestError, answer, passed_on, relay
from sequantd.network.outbound import Outbound, UnreachableError

KEY_HEADERS = (b"authorization", b"x-api-key", b"x-goog-api-key")
NAME = r"[\w.-]+"  # what a `*` in a path stands for


class Keys:
    """The keys of one attempt, each with the placeholder that the agent has in its place.

    A placeholder is random, so a process of the issue that is not the agent's cannot spend through the endpoint.
    """

    def __init__(self) -> None:
        self._by_placeholder: dict[bytes, bytes] = {}

    def placeholder_for(self, key: str) -> str:
        placeholder = f"sequantd-placeholder-{secrets.token_hex(16)}"
        self._by_placeholder[placeholder.encode()] = key.strip().encode()
        return placeholder

    def restored(self, header_value: bytes) -> bytes | None:
        """Return `PLACEHOLDER` or `Bearer PLACEHOLDER` with the key in it, or None for any other value."""
        placeholder = header_value.removeprefix(b"Bearer ")
        key = self._by_placeholder.get(placeholder)
        if key is None:
            return None
        return header_value.removesuffix(placeholder) + key


@dataclass(frozen=True)
class ModelApi:
    """A model's API, as a driver describes it."""

    base_url: str
    paths: Collection[str]  # below that, to which the agent may POST. A key often opens more, such as a file store
    variables: Mapping[str, str]  # the agent's own, for their proxies and certificates
    keys: Keys
    headers: Sequence[Header] = ()  # added to each request. They may be secret too

    def has_path(self, path: str) -> bool:
        """Return whether a path is one of `paths`, in which a `*` stands for a model's name."""
        return any(re.fullmatch(re.escape(each).replace(r"\*", NAME), path) for each in self.paths)


@dataclass(frozen=True)
class ModelEndpoint:
    """Passes an agent's requests on to one API."""

    api: ModelApi
    outbound: Outbound

    async def handle(self, stream: trio.abc.Stream) -> None:
        await answer(stream, self._handle_request)

    async def _handle_request(self, client: HttpConnection, request: h11.Request) -> None:
        path, _, query = request.target.decode("ascii").partition("?")
        if request.method != b"POST" or not self.api.has_path(path):
            raise RequestError(403, f"Only POST to {' or '.join(self.api.paths)} is passed on to the model")
        if "key" in parse_qs(query):  # Google's API takes one there, which could be another account's
            raise RequestError(403, "A key in the address is not passed on to the model")
        base = urlsplit(self.api.base_url)
        host = host_of(self.api.base_url)
        headers = [(b"Host", base.netloc.rpartition("@")[2].encode()), *self._headers_with_key(request)]
        try:
            upstream = await self.outbound.open_for_request(base.scheme, host, await self.outbound.addresses_of(host))
        except UnreachableError as error:
            raise RequestError(502, f"The model's API at {host} cannot be reached: {error}") from error
        async with upstream.stream:
            target = upstream.prefix + base.path.rstrip("/").encode() + request.target
            await relay(client, upstream.stream, request.method, target, [*headers, *upstream.headers])

    def _headers_with_key(self, request: h11.Request) -> list[Header]:
        """Return the headers to send. Any key but ours is dropped, or the agent could upload to another account."""
        with_key = []
        for name, value in request.headers:
            restored = self.api.keys.restored(value)
            if name in KEY_HEADERS and restored:
                with_key.append((name, restored))
        if not with_key:
            raise RequestError(403, "The request does not have this agent's placeholder as its key")
        ours = {name.lower() for name, _ in self.api.headers}
        others = passed_on(request.headers.raw_items(), without=[b"host", *KEY_HEADERS, *ours])
        return [*others, *passed_on(with_key, without=ours), *self.api.headers]

"""What the forges' REST APIs have in common: ETags, pages, redirects and rate limits.

It repeats no request that may have had an effect.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, ClassVar, Protocol, Self, TypeVar

import httpx
import msgspec
import trio
from cachetools import LRUCache

from sequantd import __version__
from sequantd.errors import HttpError, NoAnswer, Outage, ServerError, StepError

T = TypeVar("T")
USER_AGENT = f"sequantd/{__version__}"
MAX_REDIRECTS = 5
MAX_PAGES = 100
CACHED_BYTES = 32 << 20  # of pages kept for their ETags; the least recently used go first
RATE_LIMIT_SECONDS = 60  # if the server does not say how long its limit lasts
SAME_TIME_SECONDS = 3  # a `Date` header counts whole seconds, and takes a moment to arrive


class Token(Protocol):
    """The token for one server."""

    remedy: str  # what to do if the server refuses it

    async def get(self) -> str:
        """Return the token. Raises `StepError` if there is none, and `Outage` if it may come back."""

    def forget(self) -> None:
        """Look for the token again next time."""


@dataclass(frozen=True)
class Page:
    """A response that is kept for its ETag. `next` is the address of the following page of a list."""

    body: bytes
    etag: str | None
    next: str | None

    def size(self) -> int:
        """Return its size in the cache. That is capped, since the cache refuses an item larger than itself."""
        return min(len(self.body) + 1000, CACHED_BYTES)


class Rest(ABC):
    """The REST API of one server. A platform's subclass has what is particular to its API.

    A request raises `Outage` if it may work later, and `HttpError` if the server has refused it.
    """

    headers: ClassVar[Mapping[str, str]] = {"Accept": "application/json"}
    page_size_parameter = "per_page"
    page_size = 100

    def __init__(
        self,
        http: httpx.AsyncClient,
        token: Token,
        *,
        name: str,
        url: str,
        api: str,
        write_spacing: float,
        clock: Callable[[], float],
    ) -> None:
        """`name` is the forge's, for messages. `url` is the address of its web pages, and `api` that of its API."""
        self.name = name
        self._http = http
        self._token = token
        self._url = httpx.URL(url)
        self._api = api.rstrip("/")
        self._write_spacing = write_spacing
        self._clock = clock
        self._pages: LRUCache[str, Page] = LRUCache(CACHED_BYTES, Page.size)
        self._moved: dict[httpx.URL, httpx.URL] = {}  # the redirects of renamed repositories
        self._writing = trio.Lock()
        self._next_write = float("-inf")
        self._limited_until = 0.0
        self._limited_until_monotonic = float("-inf")
        self._token_answers: tuple[str, dict[object, Any]] = ("", {})
        self.last_answered: datetime | None = None  # by the server's clock
        self._clock_lead = timedelta()  # by how much the server's clock is ahead of ours

    @property
    def api_url(self) -> httpx.URL:
        return httpx.URL(self._api)

    def local_time(self, time: datetime) -> datetime:
        """Return what this machine's clock showed when the server's showed `time`."""
        return time - self._clock_lead

    async def get(self, path: str, kind: type[T], **query: str) -> T:
        url = self._api + path
        if query:
            url = str(httpx.URL(url, params=query))
        value, _ = await self._page(url, kind)
        return value

    async def get_if_shown(self, path: str, kind: type[T]) -> T | None:
        """Return None for a 404, which is also how a server hides what the token may not see."""
        try:
            return await self.get(path, kind)
        except HttpError as error:
            if error.status == 404:
                return None
            raise

    async def get_all(self, path: str, kind: type[list[T]], **query: str) -> list[T]:
        """Return the items on all pages of a list."""
        return [item for page in await self.get_pages(path, kind, **query) for item in page]

    async def get_first(
        self, limit: int, path: str, kind: type[list[T]], keep: Callable[[T], bool], **query: str
    ) -> list[T]:
        """Return the first `limit` items of a list that `keep` accepts, and read no further page."""
        found: list[T] = []
        url = None
        for _ in range(MAX_PAGES):
            page, url = await self.get_page(path, kind, url, **query)
            found += filter(keep, page)
            if url is None or len(found) >= limit:
                break
        return found[:limit]

    async def get_pages(self, path: str, kind: type[T], **query: str) -> list[T]:
        """Return all pages of a list."""
        pages = []
        url = self._list_url(path, query)
        for _ in range(MAX_PAGES):
            page, next_url = await self._page(url, kind)
            pages.append(page)
            if next_url is None:
                # An ETag covers only the body, so a 304 would hide that a full last page is no longer the last.
                if isinstance(page, list) and len(page) >= self.page_size:
                    self._pages.pop(url, None)
                return pages
            url = next_url
        raise StepError("api_error", f"{self.name}'s list {path} has more than {MAX_PAGES} pages.")

    async def get_page(self, path: str, kind: type[T], url: str | None = None, **query: str) -> tuple[T, str | None]:
        """Return the first page, or the later one at `url`, and the address of the next. A later one is not cached."""
        if url is None:
            return await self._page(self._list_url(path, query), kind)
        page = await self._page(url, kind)
        self._pages.pop(url, None)
        return page

    async def once_per_token(self, ask: Callable[[Self], Awaitable[T]]) -> T:
        """Return `ask`'s answer, which is kept until the token changes."""
        token = await self._token.get()
        if self._token_answers[0] != token:
            self._token_answers = (token, {})
        answers = self._token_answers[1]
        if ask not in answers:
            answers[ask] = await ask(self)
        answer: T = answers[ask]
        return answer

    async def stream_file(self, path: str, read: Callable[[bytes], Awaitable[None]]) -> None:
        """Give `read` each part of a file. If it is kept on another host, its signed address is sent no token."""
        response = await self._send("GET", self._api + path, {}, follow=False)
        if not response.has_redirect_location:
            await read(response.content)
            return
        try:
            async with self._http.stream("GET", response.url.join(response.headers["Location"])) as file:
                if file.status_code != 200:
                    raise HttpError(file.status_code, file.reason_phrase)
                async for chunk in file.aiter_bytes():
                    await read(chunk)
        except (httpx.RequestError, httpx.InvalidURL) as error:  # a firewall may well let only the API through
            raise HttpError(response.status_code, str(error) or type(error).__name__) from error

    async def open_file(self, url: httpx.URL, *, with_token: bool) -> AbstractAsyncContextManager[httpx.Response]:
        """Request a file from outside the API, and follow no redirect. Only the server itself gets the token."""
        headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "identity"}
        own_origins = [(self.api_url.scheme, self.api_url.netloc), (self._url.scheme, self._url.netloc)]
        if with_token and (url.scheme, url.netloc) in own_origins:
            headers["Authorization"] = f"Bearer {await self._token.get()}"
        return self._http.stream("GET", url, headers=headers)

    async def write(self, method: str, path: str, body: dict[str, Any] | None, kind: type[T]) -> T:
        """Send a write once, and return the answer."""
        return self._decode((await self._write(method, path, body)).content, kind)

    async def send(self, method: str, path: str, body: dict[str, Any] | None = None) -> None:
        """Send a write once. Its answer may be empty, and is not read."""
        await self._write(method, path, body)

    # What a platform says of its API

    @abstractmethod
    def _error_message(self, response: httpx.Response) -> str:
        """Return what an error response says, in one line."""

    def _next_page(self, response: httpx.Response) -> str | None:
        """Return the address of a list's next page."""
        return response.links.get("next", {}).get("url")

    def _rate_limit_seconds(self, response: httpx.Response, message: str) -> float | None:
        """Return for how long to send nothing, if the error response is a rate limit."""
        if response.status_code != 429:
            return None
        return integer_header(response, "Retry-After") or RATE_LIMIT_SECONDS

    def _is_lasting_move(self, url: httpx.URL, target: httpx.URL) -> bool:
        """Return whether a permanent redirect may be remembered."""
        return False

    async def _raise_for_status(self, response: httpx.Response) -> None:
        """Raise the error that the response's status calls for, if any."""
        status = response.status_code
        if status < 400:
            return
        message = self._error_message(response)
        pause = self._rate_limit_seconds(response, message)
        if pause is not None:
            self._limited_until = self._clock() + pause
            self._limited_until_monotonic = trio.current_time() + pause
            raise Outage(f"{self.name}'s rate limit is reached", pause)
        if status >= 500:
            raise ServerError(f"{self.name} answered {status}", integer_header(response, "Retry-After") or 0)
        if status == 401:
            self._token.forget()
            host = self._url.netloc.decode()
            raise StepError("auth", f"{host} refused the daemon's token: {message}.", self._token.remedy)
        raise HttpError(status, message)

    # Sending

    async def _write(self, method: str, path: str, body: dict[str, Any] | None) -> httpx.Response:
        """Writes are spaced out, since a server may limit how fast content is created."""
        async with self._writing:  # only the wait, or a write that hangs would hold up all others
            await trio.sleep_until(self._next_write)
            self._next_write = trio.current_time() + self._write_spacing
        return await self._send(method, self._api + path, {}, body)

    def _list_url(self, path: str, query: dict[str, str]) -> str:
        return str(httpx.URL(self._api + path, params={**query, self.page_size_parameter: self.page_size}))

    async def _page(self, url: str, kind: type[T]) -> tuple[T, str | None]:
        """Return an answer and the address of its next page. Only an answer that has decoded is kept."""
        page = self._pages.get(url)
        headers = {}
        if page and page.etag:
            headers["If-None-Match"] = page.etag
        response = await self._send("GET", url, headers)
        self._pages.pop(url, None)
        if page is None or response.status_code != 304:
            page = Page(response.content, response.headers.get("ETag"), self._next_page(response))
        elif page.next is None:  # a page from which the server hides items may be full without looking so
            page = Page(page.body, page.etag, self._next_page(response))
        try:
            value = self._decode(page.body, kind)
        except Outage:
            self._moved.pop(httpx.URL(url), None)
            raise
        self._pages[url] = page
        return value, page.next

    async def _send(
        self, method: str, address: str, headers: dict[str, str], body: Any = None, *, follow: bool = True
    ) -> httpx.Response:
        """Return a successful response. After any other, what was kept of the address is dropped."""
        # The wall clock may be set back, and trio's stops while a laptop sleeps.
        seconds_left = min(self._limited_until - self._clock(), self._limited_until_monotonic - trio.current_time())
        if seconds_left > 0:
            raise Outage(f"{self.name}'s rate limit is reached", seconds_left)
        try:
            response = await self._send_with_token(method, address, headers, body, follow=follow)
            self._compare_clocks(response)
            await self._raise_for_status(response)
            return response
        except (HttpError, ServerError, StepError):
            self._pages.pop(address, None)
            self._moved.pop(httpx.URL(address), None)
            raise

    async def _send_with_token(
        self, method: str, address: str, headers: dict[str, str], body: Any = None, *, follow: bool = True
    ) -> httpx.Response:
        """Send the request. If the token is refused and has been replaced, send it once more with the new one."""

        async def send(token: str) -> httpx.Response:
            all_headers = {"User-Agent": USER_AGENT, **self.headers, **headers, "Authorization": f"Bearer {token}"}
            return await self._follow_redirects(method, httpx.URL(address), all_headers, body, follow=follow)

        token = await self._token.get()
        response = await send(token)
        if response.status_code == 401:
            self._token.forget()
            new_token = await self._token.get()
            if new_token != token:
                return await send(new_token)
        return response

    async def _follow_redirects(
        self, method: str, url: httpx.URL, headers: dict[str, str], body: Any, *, follow: bool
    ) -> httpx.Response:
        """httpx would follow a 301 by turning a POST into a GET, and report that as success."""
        api = httpx.URL(self._api)
        first_url = url
        url = self._moved.get(url, url)
        for _ in range(MAX_REDIRECTS):
            if (url.scheme, url.netloc) != (api.scheme, api.netloc):
                raise StepError("api_error", f"{self.name} pointed to {url.host}, where the token must not go.")
            try:
                response = await self._http.request(method, url, headers=headers, json=body)
            except httpx.ReadTimeout as error:
                raise NoAnswer(f"{self.name} did not answer in time") from error
            except (httpx.ReadError, httpx.RemoteProtocolError, httpx.DecodingError) as error:
                raise ServerError(f"{self.name}'s answer broke off: {str(error) or type(error).__name__}") from error
            except httpx.RequestError as error:
                raise Outage(f"{self.name} cannot be reached: {str(error) or type(error).__name__}") from error
            if not response.has_redirect_location or (response.status_code == 302 and not follow):
                return response
            target = url.join(response.headers["Location"])
            if response.status_code in (301, 308) and url == first_url and self._is_lasting_move(url, target):
                self._moved[url] = target
            url = target
        raise StepError("api_error", f"{self.name} redirects in a circle.")

    def _compare_clocks(self, response: httpx.Response) -> None:
        with suppress(KeyError, ValueError):
            self.last_answered = parsedate_to_datetime(response.headers["Date"])
            seconds = self.last_answered.timestamp() - self._clock()
            self._clock_lead = timedelta()
            if abs(seconds) > SAME_TIME_SECONDS:
                self._clock_lead = timedelta(seconds=seconds)

    def _decode(self, body: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=kind)
        except msgspec.DecodeError as error:  # a captive portal, say
            raise ServerError(f"the answer from {self._api} is not {self.name}'s: {error}") from error


def integer_header(response: httpx.Response, header: str) -> int | None:
    """Return a header's value, if that is a whole number."""
    value = response.headers.get(header, "")
    if not value.isdecimal():
        return None
    return int(value)

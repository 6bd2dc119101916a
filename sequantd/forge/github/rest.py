"""GitHub's REST conventions: ETags, pages, redirects and rate limits.

It repeats no request that may have had an effect.
"""

import re
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx
import msgspec
import trio
from cachetools import LRUCache

from sequantd import __version__
from sequantd.errors import UNDER_SYSTEMD, HttpError, NoAnswer, Outage, ServerError, StepError
from sequantd.forge.github.tokens import Tokens
from sequantd.model.refs import Repo
from sequantd.text import one_line

T = TypeVar("T")
API_VERSION = "2022-11-28"
HEADERS = {
    "Accept": "application/vnd.github+json",
    "X-GitHub-Api-Version": API_VERSION,
    "User-Agent": f"sequantd/{__version__}",
}
LATEST_FIRST = {"state": "all", "sort": "updated", "direction": "desc"}
MAX_REDIRECTS = 5
MAX_PAGES = 100
PAGE_SIZE = 100
CACHED_BYTES = 32 << 20  # of pages kept for their ETags; the least recently used go first
SECONDARY_LIMIT_SECONDS = 60
SAME_TIME_SECONDS = 3  # a `Date` header counts whole seconds, and takes a moment to arrive


def repo_path(repo: Repo) -> str:
    """Return the start of the API's paths for a repository."""
    return f"/repos/{repo.owner}/{repo.name}"


class Problem(msgspec.Struct):
    """The body of an error response."""

    message: str = ""
    errors: list[dict[str, Any] | str] = []


@dataclass(frozen=True)
class Page:
    """A response that is kept for its ETag. `next` is the address of the following page of a list."""

    body: bytes
    etag: str | None
    next: str | None

    def size(self) -> int:
        """Return its size in the cache. That is capped, since the cache refuses an item larger than itself."""
        return min(len(self.body) + 1000, CACHED_BYTES)


class Rest:
    """The REST API of one host.

    A request raises `Outage` if it may work later, and `HttpError` if GitHub has refused it.
    """

    def __init__(
        self,
        http: httpx.AsyncClient,
        tokens: Tokens,
        *,
        host: str,
        api: str,
        write_spacing: float,
        clock: Callable[[], float],
    ) -> None:
        self._http = http
        self._tokens = tokens
        self._host = host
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
        self._clock_lead = timedelta()  # by how much GitHub's clock is ahead of ours

    @property
    def api_url(self) -> httpx.URL:
        return httpx.URL(self._api)

    def local_time(self, time: datetime) -> datetime:
        """Return what this machine's clock showed when GitHub's showed `time`."""
        return time - self._clock_lead

    async def get(self, path: str, kind: type[T]) -> T:
        value, _ = await self._page(self._api + path, kind)
        return value

    async def get_as_html(self, path: str, kind: type[T]) -> T:
        """Return an issue or a comment with its `body_html`. That is not cached, since its addresses expire."""
        response = await self._send("GET", self._api + path, {"Accept": "application/vnd.github.full+json"})
        return self._decode(response.content, kind)

    async def get_if_shown(self, path: str, kind: type[T]) -> T | None:
        """Return None for a 404, which is also how GitHub hides what the token may not see."""
        try:
            return await self.get(path, kind)
        except HttpError as error:
            if error.status == 404:
                return None
            raise

    async def get_all(self, path: str, kind: type[list[T]], **query: str) -> list[T]:
        """Return the items on all pages of a list."""
        return [item for page in await self.get_pages(path, kind, **query) for item in page]

    async def get_pages(self, path: str, kind: type[T], **query: str) -> list[T]:
        """Return all pages of a list."""
        pages = []
        url = self._list_url(path, query)
        for _ in range(MAX_PAGES):
            page, next_url = await self._page(url, kind)
            pages.append(page)
            if next_url is None:
                # An ETag covers only the body, so a 304 would hide that a full last page is no longer the last.
                if isinstance(page, list) and len(page) >= PAGE_SIZE:
                    self._pages.pop(url, None)
                return pages
            url = next_url
        raise StepError("api_error", f"GitHub's list {path} has more than {MAX_PAGES} pages.")

    async def get_page(self, path: str, kind: type[T], url: str | None = None, **query: str) -> tuple[T, str | None]:
        """Return the first page, or the later one at `url`, and the address of the next. A later one is not cached."""
        if url is None:
            return await self._page(self._list_url(path, query), kind)
        page = await self._page(url, kind)
        self._pages.pop(url, None)
        return page

    async def query(self, query: str, kind: type[T], **variables: object) -> T:
        """Return the answer to a GraphQL query."""
        body: dict[str, object] = {"query": query}
        if variables:
            body["variables"] = variables
        response = await self._send("POST", f"{self._api.removesuffix('/v3')}/graphql", {}, body)
        return self._decode(response.content, kind)

    async def once_per_token(self, ask: Callable[["Rest"], Awaitable[T]]) -> T:
        """Return `ask`'s answer, which is kept until the token changes."""
        token = await self._tokens.get(self._host)
        if self._token_answers[0] != token:
            self._token_answers = (token, {})
        answers = self._token_answers[1]
        if ask not in answers:
            answers[ask] = await ask(self)
        answer: T = answers[ask]
        return answer

    async def scopes(self) -> set[str] | None:
        """Return the token's scopes. None for a fine-grained token or an app's, which has permissions instead."""
        listed = (await self._send("GET", f"{self._api}/user", {})).headers.get("X-OAuth-Scopes")
        if listed is None:
            return None
        return {scope.strip() for scope in listed.split(",")}

    async def stream_file(self, path: str, read: Callable[[bytes], Awaitable[None]]) -> None:
        """Give `read` each part of a file that GitHub keeps on another host. Its signed address is sent no token."""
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
        """Request a file from outside the API, and follow no redirect. Only GitHub's own two hosts get the token."""
        headers = {"User-Agent": HEADERS["User-Agent"], "Accept-Encoding": "identity"}
        own_origins = [(self.api_url.scheme, self.api_url.netloc), ("https", self._host.encode())]
        if with_token and (url.scheme, url.netloc) in own_origins:
            headers["Authorization"] = f"Bearer {await self._tokens.get(self._host)}"
        return self._http.stream("GET", url, headers=headers)

    async def write(self, method: str, path: str, body: dict[str, Any] | None, kind: type[T]) -> T:
        """Send a write once. Writes are spaced out, since GitHub limits how fast content may be created."""
        async with self._writing:  # only the wait, or a write that hangs would hold up all others
            await trio.sleep_until(self._next_write)
            self._next_write = trio.current_time() + self._write_spacing
        response = await self._send(method, self._api + path, {}, body)
        return self._decode(response.content, kind)

    def _list_url(self, path: str, query: dict[str, str]) -> str:
        return str(httpx.URL(self._api + path, params={**query, "per_page": PAGE_SIZE}))

    async def _page(self, url: str, kind: type[T]) -> tuple[T, str | None]:
        """Return an answer and the address of its next page. Only an answer that has decoded is kept."""
        page = self._pages.get(url)
        headers = {}
        if page and page.etag:
            headers["If-None-Match"] = page.etag
        response = await self._send("GET", url, headers)
        self._pages.pop(url, None)
        if page is None or response.status_code != 304:
            page = Page(response.content, response.headers.get("ETag"), response.links.get("next", {}).get("url"))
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
            raise Outage("GitHub's rate limit is reached", seconds_left)
        try:
            response = await self._send_with_token(method, address, headers, body, follow=follow)
            self._compare_clocks(response)
            await self._require_api_version(response)
            return self._checked(response)
        except (HttpError, ServerError, StepError):
            self._pages.pop(address, None)
            self._moved.pop(httpx.URL(address), None)
            raise

    async def _send_with_token(
        self, method: str, address: str, headers: dict[str, str], body: Any = None, *, follow: bool = True
    ) -> httpx.Response:
        """Send the request. If the token is refused and has been replaced, send it once more with the new one."""

        async def send(token: str) -> httpx.Response:
            all_headers = {**HEADERS, **headers, "Authorization": f"Bearer {token}"}
            return await self._follow_redirects(method, httpx.URL(address), all_headers, body, follow=follow)

        token = await self._tokens.get(self._host)
        response = await send(token)
        if response.status_code == 401:
            self._tokens.forget(self._host)
            new_token = await self._tokens.get(self._host)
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
                raise StepError("api_error", f"GitHub pointed to {url.host}, where the token must not go.")
            try:
                response = await self._http.request(method, url, headers=headers, json=body)
            except httpx.ReadTimeout as error:
                raise NoAnswer("GitHub did not answer in time") from error
            except (httpx.ReadError, httpx.RemoteProtocolError, httpx.DecodingError) as error:
                raise ServerError(f"GitHub's answer broke off: {str(error) or type(error).__name__}") from error
            except httpx.RequestError as error:
                raise Outage(f"GitHub cannot be reached: {str(error) or type(error).__name__}") from error
            if not response.has_redirect_location or (response.status_code == 302 and not follow):
                return response
            target = url.join(response.headers["Location"])
            if response.status_code in (301, 308) and url == first_url and _is_same_in_renamed_repo(url, target):
                self._moved[url] = target
            url = target
        raise StepError("api_error", "GitHub redirects in a circle.")

    def _compare_clocks(self, response: httpx.Response) -> None:
        with suppress(KeyError, ValueError):
            seconds = parsedate_to_datetime(response.headers["Date"]).timestamp() - self._clock()
            self._clock_lead = timedelta()
            if abs(seconds) > SAME_TIME_SECONDS:
                self._clock_lead = timedelta(seconds=seconds)

    async def _require_api_version(self, response: httpx.Response) -> None:
        """Raise if the response refuses our version of the API. A deleted issue is a 410 too, but not all else then."""
        ended = False
        if response.status_code in (400, 410):
            ended = "version" in _error_message(response).lower()
        if response.status_code == 410 and not ended:
            probe = await self._send_with_token("GET", f"{self._api}/rate_limit", {})
            ended = probe.status_code == 410
            if not ended:
                with suppress(HttpError):  # an Enterprise server may have no rate limit
                    self._checked(probe)
        if ended:
            message = f"{self._host} does not serve version {API_VERSION} of its API, which this sequantd uses."
            raise StepError("environment", message, "Upgrade sequantd, and restart the daemon")

    def _checked(self, response: httpx.Response) -> httpx.Response:
        """Return the response, or raise the error that its status calls for."""
        status = response.status_code
        if status < 400:
            return response
        message = _error_message(response)
        pause = _rate_limit_seconds(response, message, self._clock())
        if pause is not None:
            self._limited_until = self._clock() + pause
            self._limited_until_monotonic = trio.current_time() + pause
            raise Outage("GitHub's rate limit is reached", pause)
        if status >= 500:
            raise ServerError(f"GitHub answered {status}", _integer_header(response, "Retry-After") or 0)
        if status == 401:
            self._tokens.forget(self._host)
            remedy = f"Run `gh auth login`, or restart the daemon with a valid token {UNDER_SYSTEMD}"
            raise StepError("auth", f"{self._host} refused the daemon's token: {message}.", remedy)
        needs = response.headers.get("X-Accepted-GitHub-Permissions")
        if status == 403 and needs:
            message += f"; the token needs {needs}"
        raise HttpError(status, message)

    def _decode(self, body: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=kind)
        except msgspec.DecodeError as error:  # a captive portal, say
            raise ServerError(f"the answer from {self._api} is not GitHub's: {error}") from error


def _is_same_in_renamed_repo(url: httpx.URL, target: httpx.URL) -> bool:
    """Return whether a redirect only puts a repository's id for its name. A branch's old name may be used again."""
    by_name = re.search(r"/repos/[^/]+/[^/]+(.*)", url.path)
    by_id = re.search(r"/repositories/\d+(.*)", target.path)
    return by_name is not None and by_id is not None and by_name[1] == by_id[1]


def _error_message(response: httpx.Response) -> str:
    try:
        problem = msgspec.json.decode(response.content, type=Problem)
    except msgspec.DecodeError:
        return response.reason_phrase
    parts = [problem.message]
    for detail in problem.errors:
        if isinstance(detail, str):
            parts.append(detail)
        elif detail.get("message"):
            parts.append(detail["message"])
        else:
            parts.append(f"{detail.get('field')} is {detail.get('code')}")
    return one_line(": ".join(parts))


def _rate_limit_seconds(response: httpx.Response, message: str, now: float) -> float | None:
    """Return for how long to send nothing, if this is a rate limit. A 403 can also be a missing permission."""
    if response.status_code not in (403, 429):
        return None
    retry_after = _integer_header(response, "Retry-After")
    if retry_after is not None:
        return retry_after
    reset = _integer_header(response, "x-ratelimit-reset")
    if reset and _integer_header(response, "x-ratelimit-remaining") == 0:
        return max(reset - now, 0) + 1
    if response.status_code == 429 or "rate limit" in message.lower():
        return SECONDARY_LIMIT_SECONDS
    return None


def _integer_header(response: httpx.Response, header: str) -> int | None:
    value = response.headers.get(header, "")
    if not value.isdecimal():
        return None
    return int(value)

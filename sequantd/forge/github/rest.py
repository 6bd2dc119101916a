"""GitHub's REST conventions: ETags, pages, redirects and rate limits. It never sends a request again."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx
import msgspec
import trio
from cachetools import LRUCache

from sequantd import __version__
from sequantd.errors import HttpError, Outage, ServerError, StepError
from sequantd.forge.github.replies import User
from sequantd.forge.github.tokens import Tokens
from sequantd.model.refs import Repo
from sequantd.text import one_line

T = TypeVar("T")
HEADERS = {
    "Accept": "application/vnd.github+json",
    "X-GitHub-Api-Version": "2022-11-28",
    "User-Agent": f"sequantd/{__version__}",
}
LATEST_FIRST = {"state": "all", "sort": "updated", "direction": "desc"}
MAX_REDIRECTS = 5
MAX_PAGES = 100
CACHED_BYTES = 32 << 20  # of pages kept for their ETags; the least recently used go first
DOWNLOAD_BYTES = 1 << 18
SECONDARY_LIMIT_SECONDS = 60


def repo_path(repo: Repo) -> str:
    """Return the start of the API's paths for a repository."""
    return f"/repos/{repo.owner}/{repo.name}"


class Problem(msgspec.Struct):
    message: str = ""
    errors: list[dict[str, Any] | str] = []


@dataclass(frozen=True)
class Page:
    body: bytes
    etag: str | None
    next: str | None

    def size(self) -> int:
        """At most the whole cache, which refuses anything larger."""
        return min(len(self.body) + 1000, CACHED_BYTES)


class Rest:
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
        self._http, self._host, self._api, self._tokens = http, host, api.rstrip("/"), tokens
        self._spacing, self._time = write_spacing, clock
        self._pages: LRUCache[str, Page] = LRUCache(CACHED_BYTES, Page.size)
        self._moved: dict[httpx.URL, httpx.URL] = {}
        self._writing = trio.Lock()
        self._next_write = float("-inf")
        self._limited_until = 0.0
        self._login = "", ""  # the token, and whose it is

    async def get(self, path: str, kind: type[T]) -> T:
        return self._decode((await self._page(self._api + path)).body, kind)

    async def get_if_shown(self, path: str, kind: type[T]) -> T | None:
        """Return None for a 404, which is also how GitHub hides what the token may not see."""
        try:
            return await self.get(path, kind)
        except HttpError as error:
            if error.status == 404:
                return None
            raise

    async def get_all(self, path: str, kind: type[list[T]], **query: str) -> list[T]:
        return [item for page in await self.get_pages(path, kind, **query) for item in page]

    async def get_pages(self, path: str, kind: type[T], **query: str) -> list[T]:
        pages, url = [], self._listing(path, query)
        for _ in range(MAX_PAGES):
            page = await self._page(url)
            pages.append(self._decode(page.body, kind))
            if page.next is None:
                return pages
            url = page.next
        raise StepError("api_error", f"GitHub's list {path} has more than {MAX_PAGES} pages.")

    async def get_page(self, path: str, kind: type[T], url: str | None = None, **query: str) -> tuple[T, str | None]:
        """The first page, or the later one at `url`, and the address of the next. A later one is not kept."""
        page = await self._page(url or self._listing(path, query))
        self._pages.pop(url or "", None)
        return self._decode(page.body, kind), page.next

    async def login(self) -> str:
        """Of the token's user."""
        token = await self._tokens.get(self._host)
        if self._login[0] != token:
            self._login = token, (await self.get("/user", User)).login
        return self._login[1]

    async def scopes(self) -> set[str] | None:
        """None for a fine-grained token or an app's, which has permissions instead."""
        listed = (await self._send("GET", f"{self._api}/user", {})).headers.get("X-OAuth-Scopes")
        return None if listed is None else {scope.strip() for scope in listed.split(",")}

    async def download_end(self, path: str) -> str:
        """Of a file that GitHub keeps on another host, whose signed address needs no token and gets none."""
        response = await self._send("GET", self._api + path, {}, follow=False)
        if not response.has_redirect_location:
            return response.text
        end = b""
        try:
            async with self._http.stream("GET", response.url.join(response.headers["Location"])) as file:
                if file.status_code != 200:
                    raise HttpError(file.status_code, file.reason_phrase)
                async for chunk in file.aiter_bytes():
                    end = (end + chunk)[-DOWNLOAD_BYTES:]
        except httpx.RequestError as error:  # a firewall may well let only the API through
            raise HttpError(response.status_code, str(error) or type(error).__name__) from error
        return end.decode(errors="replace")

    async def write(self, method: str, path: str, body: dict[str, Any], kind: type[T]) -> T:
        async with self._writing if self._spacing else nullcontext():
            await trio.sleep_until(self._next_write)
            try:
                response = await self._send(method, self._api + path, {}, body)
            finally:
                self._next_write = trio.current_time() + self._spacing
        return self._decode(response.content, kind)

    def _listing(self, path: str, query: dict[str, str]) -> str:
        return str(httpx.URL(self._api + path, params={**query, "per_page": "100"}))

    async def _page(self, url: str) -> Page:
        page = self._pages.get(url)
        response = await self._send("GET", url, {"If-None-Match": page.etag} if page and page.etag else {})
        if page is None or response.status_code != 304:
            page = Page(response.content, response.headers.get("ETag"), response.links.get("next", {}).get("url"))
        self._pages[url] = page
        return page

    async def _send(
        self, method: str, address: str, headers: dict[str, str], body: Any = None, *, follow: bool = True
    ) -> httpx.Response:
        if (left := self._limited_until - self._time()) > 0:
            raise Outage("GitHub's rate limit is reached", left)
        headers = {**HEADERS, **headers, "Authorization": f"Bearer {await self._tokens.get(self._host)}"}
        url, home = httpx.URL(address), httpx.URL(self._api)
        # httpx would follow a 301 by turning a POST into a GET, and report that as success.
        for _ in range(MAX_REDIRECTS):
            url = self._moved.get(url, url)
            if (url.scheme, url.netloc) != (home.scheme, home.netloc):
                raise StepError("api_error", f"GitHub pointed to {url.host}, where the token must not go.")
            try:
                response = await self._http.request(method, url, headers=headers, json=body)
            except httpx.RequestError as error:
                raise Outage(f"GitHub cannot be reached: {str(error) or type(error).__name__}") from error
            if not response.has_redirect_location or (response.status_code == 302 and not follow):
                return self._checked(response)
            target = url.join(response.headers["Location"])
            if response.status_code in (301, 308):
                self._moved[url] = target
            url = target
        raise StepError("api_error", "GitHub redirects in a circle.")

    def _checked(self, response: httpx.Response) -> httpx.Response:
        status = response.status_code
        if status < 400:
            return response
        message = _explanation(response)
        if (pause := _rate_limit(response, message, self._time())) is not None:
            self._limited_until = self._time() + pause
            raise Outage("GitHub's rate limit is reached", pause)
        if status >= 500:
            raise ServerError(f"GitHub answered {status}", _seconds(response, "Retry-After") or 0)
        if status == 401:
            self._tokens.forget(self._host)
            remedy = "Run `gh auth login`, or restart the daemon with a valid token"
            raise StepError("auth", f"{self._host} refused the daemon's token: {message}.", remedy)
        needs = response.headers.get("X-Accepted-GitHub-Permissions")
        raise HttpError(status, f"{message}; the token needs {needs}" if status == 403 and needs else message)

    def _decode(self, body: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=kind)
        except msgspec.DecodeError as error:  # a captive portal, say
            raise Outage(f"the answer from {self._api} is not GitHub's: {error}") from error


def _explanation(response: httpx.Response) -> str:
    try:
        problem = msgspec.json.decode(response.content, type=Problem)
    except msgspec.DecodeError:
        return response.reason_phrase
    details = (
        e if isinstance(e, str) else e.get("message") or f"{e.get('field')} is {e.get('code')}" for e in problem.errors
    )
    return one_line(": ".join([problem.message, *details]))


def _rate_limit(response: httpx.Response, message: str, now: float) -> float | None:
    """For how many seconds to send nothing, if this is a rate limit. A 403 can also be a missing permission."""
    if response.status_code not in (403, 429):
        return None
    if (pause := _seconds(response, "Retry-After")) is not None:
        return pause
    if _seconds(response, "x-ratelimit-remaining") == 0 and (reset := _seconds(response, "x-ratelimit-reset")):
        return max(reset - now, 0) + 1
    return SECONDARY_LIMIT_SECONDS if response.status_code == 429 or "rate limit" in message.lower() else None


def _seconds(response: httpx.Response, header: str) -> int | None:
    value = response.headers.get(header, "")
    return int(value) if value.isdecimal() else None

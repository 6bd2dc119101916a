"""What is particular to Gitea's API: its pages and its errors."""

from typing import TypeVar

import httpx
import msgspec

from sequantd.forge.hosted.rest import Rest, integer_header
from sequantd.model.refs import Repo
from sequantd.text import one_line

T = TypeVar("T")


def repo_path(repo: Repo) -> str:
    """Return the start of the API's paths for a repository."""
    return f"/repos/{repo.owner}/{repo.name}"


class Problem(msgspec.Struct):
    """The body of an error response."""

    message: str = ""


class Statuses(msgspec.Struct):
    """The one list that comes inside an object, and has pages."""

    statuses: list[msgspec.Raw] | None = None


class GiteaRest(Rest):
    """The API of one Gitea or Forgejo server. It has no ETags."""

    page_size_parameter = "limit"
    page_size = 50  # a server may allow fewer

    def _error_message(self, response: httpx.Response) -> str:
        try:
            message = msgspec.json.decode(response.content, type=Problem).message
        except msgspec.DecodeError:
            message = ""
        return one_line(message) or response.reason_phrase

    def _list_url(self, path: str, query: dict[str, str]) -> str:
        """Without a page's number, some lists ignore the limit."""
        return super()._list_url(path, query | {"page": "1"})

    def _decode(self, body: bytes, kind: type[T]) -> T:
        if body.strip() == b"null":  # an empty list
            body = b"[]"
        return super()._decode(body, kind)

    def _next_page(self, response: httpx.Response) -> str | None:
        """Only some lists have `Link`, and that has the server's own idea of its address, which may not be ours."""
        url = response.request.url
        if "page" not in url.params:
            return None
        page = int(url.params["page"])
        if self._has_more(response, page):
            return str(url.copy_set_param("page", page + 1))
        return None

    def _has_more(self, response: httpx.Response, page: int) -> bool:
        if response.links:
            return "next" in response.links
        count = _count_of_items(response)
        total = integer_header(response, "X-Total-Count")
        if total is None or count >= self.page_size:
            return count > 0
        # A page may be short because the server allows no more, or because it hides some items from us.
        return page * (count or self.page_size) < total


def _count_of_items(response: httpx.Response) -> int:
    try:
        page = msgspec.json.decode(response.content, type=list[msgspec.Raw] | Statuses)
    except msgspec.DecodeError:
        return 0
    if isinstance(page, Statuses):
        return len(page.statuses or ())
    return len(page)

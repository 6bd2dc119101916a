"""Downloading a file that someone uploaded to the server."""

import httpx
import trio

from sequantd.errors import DownloadError
from sequantd.forge.hosted.rest import MAX_REDIRECTS, Rest

DOWNLOAD_SECONDS = 60


async def download(rest: Rest, url: httpx.URL, max_bytes: int, *, with_token: bool) -> bytes:
    """Return the file, or raise `DownloadError`."""
    try:
        with trio.move_on_after(DOWNLOAD_SECONDS):
            return await _fetch(rest, url, max_bytes, with_token=with_token)
    except (httpx.RequestError, httpx.InvalidURL) as error:  # a firewall may let only the API through
        raise DownloadError(f"it could not be downloaded: {str(error) or type(error).__name__}") from error
    raise DownloadError(f"it did not arrive in {DOWNLOAD_SECONDS} seconds")


def parse_url(address: str) -> httpx.URL | None:
    """Return None for text that is no URL."""
    try:
        return httpx.URL(address)
    except (httpx.InvalidURL, UnicodeError):
        return None


async def _fetch(rest: Rest, url: httpx.URL, max_bytes: int, *, with_token: bool) -> bytes:
    """The server may redirect to its storage, at a signed address that is sent no token."""
    for _ in range(MAX_REDIRECTS):
        async with await rest.open_file(url, with_token=with_token) as response:
            if not response.has_redirect_location:
                return await _content(response, max_bytes, rest.name)
            url = url.join(response.headers["Location"])
        if url.scheme not in ("https", rest.api_url.scheme):
            raise DownloadError(f"{rest.name} pointed to an address without HTTPS")
        with_token = False
    raise DownloadError(f"{rest.name} redirects in a circle")


async def _content(response: httpx.Response, max_bytes: int, forge: str) -> bytes:
    status = response.status_code
    is_page = "text/html" in response.headers.get("Content-Type", "") and "Content-Disposition" not in response.headers
    if status in (401, 403, 404) or (status == 200 and is_page):
        raise DownloadError(f"it is gone, or {forge} does not give it to this kind of token")
    if status != 200:
        raise DownloadError(f"{forge} answered {status}")
    too_large = DownloadError(f"it is larger than {max_bytes / 1_000_000:g} MB")
    if int(response.headers.get("Content-Length", 0)) > max_bytes:
        raise too_large
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > max_bytes:  # a server need not give the length
            raise too_large
    return bytes(content)

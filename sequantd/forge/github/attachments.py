"""The images and files that people upload to GitHub: which addresses are those, and downloading them."""

import html
import re
from contextlib import suppress

import httpx

from sequantd.errors import DownloadError, HttpError
from sequantd.forge.github.replies import Rendered, RepositoryReply
from sequantd.forge.github.rest import GitHubRest, repo_path
from sequantd.forge.hosted.downloads import download, parse_url
from sequantd.model.issue import Attachment
from sequantd.model.refs import Repo

IMAGE_HOSTS = ("user-images.githubusercontent.com", "private-user-images.githubusercontent.com")
FILE_NAME = r"(?!\.|%2e)(?:(?!%2f|%5c)[^/\\])+"
# On the web host. It has other pages too, which the token must not be used to read.
UPLOAD_PATH = re.compile(
    rf"/user-attachments/(assets/[\w-]+|files/\d+/{FILE_NAME})"
    rf"|/[\w-]+/\w[\w.-]*/(assets/\d+/[\w-]+|files/\d+/{FILE_NAME})"  # older ones
    r"|(/storage)?/user/\d+/files/[\w-]+",  # an Enterprise server's
    re.I,
)
QUOTED_ADDRESS = re.compile(r'(?<==")https?://[^"\s]+(?=")')


class Attachments:
    """The uploads of one repository."""

    def __init__(self, rest: GitHubRest, repo: Repo) -> None:
        self._rest = rest
        self._repo = repo

    def is_upload(self, address: str) -> bool:
        """Return whether the address is that of a file which was uploaded to GitHub's own hosts."""
        url = parse_url(address)
        if url is None or not self._is_own_host(url):
            return False
        path = url.raw_path.decode().partition("?")[0]
        return url.host in IMAGE_HOSTS or UPLOAD_PATH.fullmatch(path) is not None

    async def download(self, issue_path: str, attachment: Attachment, max_bytes: int) -> bytes:
        """Return the file. In a private repository it takes a signed address, or else the token.

        In a public one the token is never sent: anyone could name a private repository's file there.
        """
        if not self.is_upload(attachment.url):
            raise DownloadError("it is not on GitHub")
        url = await self._signed_address(issue_path, attachment)
        with_token = False
        if url is None:
            url = httpx.URL(attachment.url)
            with_token = await self._is_private()
        return await download(self._rest, url, max_bytes, with_token=with_token)

    def _is_own_host(self, url: httpx.URL) -> bool:
        api = self._rest.api_url
        if url.userinfo:
            return False
        if (url.scheme, url.netloc) == (api.scheme, api.netloc):
            return True
        hosts = [self._repo.host, f"media.{self._repo.host}"]
        if self._repo.host == "github.com":
            hosts += IMAGE_HOSTS
        return url.scheme == "https" and url.netloc.decode() in hosts

    async def _is_private(self) -> bool:
        with suppress(HttpError):
            return (await self._rest.get(repo_path(self._repo), RepositoryReply)).private
        return False

    async def _signed_address(self, issue_path: str, attachment: Attachment) -> httpx.URL | None:
        """Return the address that the rendered text has for an image. It works for a few minutes, with no token."""
        path = issue_path
        if attachment.comment_id:
            path = f"{issue_path.rpartition('/')[0]}/comments/{attachment.comment_id}"
        try:
            rendered = await self._rest.get_as_html(path, Rendered)
        except HttpError:
            return None
        id = httpx.URL(attachment.url).path.rpartition("/")[2]
        # The text may have been edited since the issue was read, so only this very upload will do.
        file_name = re.compile(rf".*/(\d+-)?{re.escape(id)}(\.\w+)?")
        for address in QUOTED_ADDRESS.findall(rendered.body_html or ""):
            url = parse_url(html.unescape(address))
            if url is None or not (self._is_own_host(url) and file_name.fullmatch(url.path)):
                continue
            if "jwt" in url.params or "token" in url.params:
                return url
        return None

"""The images and files that people upload to GitLab: which links lead to those, and downloading them."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

import httpx

from sequantd.forge.gitlab.rest import GitLabRest, escaped, project_path
from sequantd.forge.hosted.downloads import download
from sequantd.model.refs import Repo
from sequantd.model.servers import Site


@dataclass(frozen=True)
class Upload:
    """A file that was uploaded to a project."""

    repo: Repo
    secret: str
    name: str

    def web_url(self, site: Site) -> str:
        return f"{site.url}/{self.repo.owner}/{self.repo.name}/uploads/{self.secret}/{escaped(self.name)}"

    async def download(self, rest: GitLabRest, max_bytes: int) -> bytes:
        """Return the file. It is asked of the API, since the address in the text wants a browser's session."""
        url = httpx.URL(f"{rest.api_url}{project_path(self.repo)}/uploads/{self.secret}/{escaped(self.name)}")
        return await download(rest, url, max_bytes, with_token=True)


def upload_at(link: str, repo: Repo, site: Site) -> Upload | None:
    """Return the upload that a link in one of `repo`'s issues leads to, or None if it leads elsewhere.

    It is always looked for in `repo`, so no link can make the token read a file of another project.
    """
    project = re.escape(f"{repo.owner}/{repo.name}")
    pattern = (
        rf"(?:(?:{re.escape(site.url)})?/(?:{project}(?:/-)?|-/project/\d+))?"
        r"/?uploads/(?P<secret>[0-9a-f]{32})/(?P<name>[^/?#]+)(?:[?#].*)?"
    )
    match = re.fullmatch(pattern, link, re.I)
    if match is None:
        return None
    name = unquote(match["name"])
    if name in (".", "..") or "/" in name or "\\" in name:
        return None
    return Upload(repo, match["secret"], name)

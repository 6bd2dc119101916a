"""What is particular to GitLab's API: its paths, its errors, and renamed projects."""

from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from sequantd.errors import HttpError
from sequantd.forge.gitlab.replies import ProjectReply
from sequantd.forge.hosted.rest import Rest
from sequantd.model.refs import IssueRef, Repo
from sequantd.text import one_line

LATEST_FIRST = {"state": "all", "order_by": "updated_at", "sort": "desc"}


def escaped(name: str) -> str:
    """Return the name of a project, a branch or a file as one part of a path."""
    return quote(name, safe="")


def project_path(repo: Repo) -> str:
    """Return the start of the API's paths for a project."""
    return f"/projects/{escaped(f'{repo.owner}/{repo.name}')}"


def item_path(ref: IssueRef) -> str:
    """Return the API's path for an issue or a merge request."""
    assert ref.repo
    return f"{project_path(ref.repo)}/{item_kind(ref)}/{ref.number}"


def item_kind(ref: IssueRef) -> str:
    """Return the word that stands before its number, in the API's paths and in those of web pages."""
    if ref.is_numbered_apart:
        return "merge_requests"
    return "issues"


class Problem(msgspec.Struct):
    """The body of an error response. A message may also be several, or several for each field."""

    message: str | list[str] | dict[str, list[str]] = ""
    error: str = ""
    error_description: str = ""


class GitLabRest(Rest):
    """The API of gitlab.com, or of a self-managed server."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.is_bot: dict[int, bool] = {}  # by the user's id

    def _error_message(self, response: httpx.Response) -> str:
        try:
            problem = msgspec.json.decode(response.content, type=Problem)
        except msgspec.DecodeError:
            return response.reason_phrase
        message = problem.message
        if isinstance(message, dict):
            message = [f"{field} {text}" for field, texts in message.items() for text in texts]
        if isinstance(message, list):
            message = "; ".join(message)
        text = message or problem.error_description or problem.error or response.reason_phrase
        return one_line(text.removeprefix(f"{response.status_code} "))

    async def _write(self, method: str, path: str, body: dict[str, Any] | None) -> httpx.Response:
        """A project's old path can be read, but a write to it is refused. It is then sent to the project's id."""
        try:
            return await super()._write(method, path, body)
        except HttpError as error:
            if error.status != 405 or "moved" not in str(error):
                raise
        name, _, below = path.removeprefix("/projects/").partition("/")
        project = await self.get(f"/projects/{name}", ProjectReply)
        return await super()._write(method, f"/projects/{project.id}/{below}", body)

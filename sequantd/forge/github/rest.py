"""What is particular to GitHub's API: its version, its errors and rate limits, and GraphQL."""

import re
from contextlib import suppress
from typing import Any, TypeVar

import httpx
import msgspec

from sequantd.errors import HttpError, StepError
from sequantd.forge.hosted.rest import RATE_LIMIT_SECONDS, Rest, integer_header
from sequantd.model.refs import Repo
from sequantd.text import one_line

T = TypeVar("T")
API_VERSION = "2022-11-28"
HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": API_VERSION}
LATEST_FIRST = {"state": "all", "sort": "updated", "direction": "desc"}


def repo_path(repo: Repo) -> str:
    """Return the start of the API's paths for a repository."""
    return f"/repos/{repo.owner}/{repo.name}"


class Problem(msgspec.Struct):
    """The body of an error response."""

    message: str = ""
    errors: list[dict[str, Any] | str] = []


class GitHubRest(Rest):
    """The API of github.com, or of an Enterprise server."""

    headers = HEADERS

    async def get_as_html(self, path: str, kind: type[T]) -> T:
        """Return an issue or a comment with its `body_html`. That is not cached, since its addresses expire."""
        response = await self._send("GET", self._api + path, {"Accept": "application/vnd.github.full+json"})
        return self._decode(response.content, kind)

    async def query(self, query: str, kind: type[T], **variables: object) -> T:
        """Return the answer to a GraphQL query."""
        body: dict[str, object] = {"query": query}
        if variables:
            body["variables"] = variables
        response = await self._send("POST", f"{self._api.removesuffix('/v3')}/graphql", {}, body)
        return self._decode(response.content, kind)

    async def scopes(self) -> set[str] | None:
        """Return the token's scopes. None for a fine-grained token or an app's, which has permissions instead."""
        listed = (await self._send("GET", f"{self._api}/user", {})).headers.get("X-OAuth-Scopes")
        if listed is None:
            return None
        return {scope.strip() for scope in listed.split(",")}

    async def _raise_for_status(self, response: httpx.Response) -> None:
        await self._require_api_version(response)
        await super()._raise_for_status(response)

    async def _require_api_version(self, response: httpx.Response) -> None:
        """Raise if the response refuses our version of the API. A deleted issue is a 410 too, but not all else then."""
        ended = False
        if response.status_code in (400, 410):
            ended = "version" in self._error_message(response).lower()
        if response.status_code == 410 and not ended:
            probe = await self._send_with_token("GET", f"{self._api}/rate_limit", {})
            ended = probe.status_code == 410
            if not ended:
                with suppress(HttpError):  # an Enterprise server may have no rate limit
                    await super()._raise_for_status(probe)
        if ended:
            message = f"{self._url.host} does not serve version {API_VERSION} of its API, which this sequantd uses."
            raise StepError("environment", message, "Upgrade sequantd, and restart the daemon")

    def _error_message(self, response: httpx.Response) -> str:
        message = _problem_text(response)
        needs = response.headers.get("X-Accepted-GitHub-Permissions")
        if response.status_code == 403 and needs:
            message += f"; the token needs {needs}"
        return message

    def _rate_limit_seconds(self, response: httpx.Response, message: str) -> float | None:
        """A 403 can be a rate limit as well as a missing permission."""
        if response.status_code not in (403, 429):
            return None
        retry_after = integer_header(response, "Retry-After")
        if retry_after is not None:
            return retry_after
        reset = integer_header(response, "x-ratelimit-reset")
        if reset and integer_header(response, "x-ratelimit-remaining") == 0:
            return max(reset - self._clock(), 0) + 1
        if response.status_code == 429 or "rate limit" in message.lower():
            return RATE_LIMIT_SECONDS
        return None

    def _is_lasting_move(self, url: httpx.URL, target: httpx.URL) -> bool:
        """Return whether a redirect only puts a repository's id for its name. A branch's old name may be used again."""
        by_name = re.search(r"/repos/[^/]+/[^/]+(.*)", url.path)
        by_id = re.search(r"/repositories/\d+(.*)", target.path)
        return by_name is not None and by_id is not None and by_name[1] == by_id[1]


def _problem_text(response: httpx.Response) -> str:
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

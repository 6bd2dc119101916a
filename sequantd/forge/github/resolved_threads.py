"""Asking which threads of a pull request's reviews are resolved. Only the GraphQL API says so."""

import logging
from typing import Generic, TypeVar

from msgspec import Struct

from sequantd.errors import HttpError, ServerError
from sequantd.forge.github.rest import GitHubRest
from sequantd.forge.hosted.rest import MAX_PAGES
from sequantd.model.refs import PullNumber, Repo

logger = logging.getLogger(__name__)

T = TypeVar("T")
QUERY = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes { isResolved comments(first: 1) { nodes { fullDatabaseId } } }
      }
    }
  }
}
"""


class _Node(Struct, rename="camel"):
    """A part of the answer, whose fields have the names of the query's."""


class _PageInfo(_Node):
    has_next_page: bool = False
    end_cursor: str | None = None


class _Page(_Node, Generic[T]):
    nodes: list[T]
    page_info: _PageInfo | None = None


class _Comment(_Node):
    full_database_id: int | str


class _Thread(_Node):
    is_resolved: bool
    comments: _Page[_Comment]


class _Pull(_Node):
    review_threads: _Page[_Thread]


class _Repository(_Node):
    pull_request: _Pull | None = None


class _Data(_Node):
    repository: _Repository | None = None


class _Error(_Node):
    message: str = ""
    type: str = ""


class _Answer(_Node):
    data: _Data | None = None
    errors: tuple[_Error, ...] = ()


async def resolved_threads(rest: GitHubRest, repo: Repo, number: PullNumber) -> set[int]:
    """Return the id of the first comment of each resolved thread. If GitHub refuses to say, none counts as resolved."""
    resolved = set()
    after = None
    for _ in range(MAX_PAGES):
        try:
            page = await _read_page(rest, repo, number, after)
        except HttpError as error:
            logger.warning("GitHub does not say which threads of %s#%s are resolved: %s", repo, number, error)
            break
        for thread in page.nodes:
            if thread.is_resolved:
                resolved |= {int(comment.full_database_id) for comment in thread.comments.nodes}
        if page.page_info is None or not page.page_info.has_next_page:
            break
        after = page.page_info.end_cursor
    return resolved


async def _read_page(rest: GitHubRest, repo: Repo, number: PullNumber, after: str | None) -> _Page[_Thread]:
    answer = await rest.query(QUERY, _Answer, owner=repo.owner, name=repo.name, number=number, after=after)
    if answer.data and answer.data.repository and answer.data.repository.pull_request:
        return answer.data.repository.pull_request.review_threads
    if any(error.type.startswith("RATE_LIMIT") for error in answer.errors):
        raise ServerError("GitHub's rate limit for GraphQL is reached")
    raise HttpError(200, "; ".join(error.message for error in answer.errors))

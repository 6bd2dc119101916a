"""Asking which threads of a pull request's reviews are resolved. Only the GraphQL API says so."""

import logging

from sequantd.errors import HttpError
from sequantd.forge.github.graphql import Answer, Node, Page
from sequantd.forge.github.rest import GitHubRest
from sequantd.forge.hosted.rest import MAX_PAGES
from sequantd.model.refs import PullNumber, Repo

logger = logging.getLogger(__name__)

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


class _Comment(Node):
    full_database_id: int | str


class _Thread(Node):
    is_resolved: bool
    comments: Page[_Comment]


class _Pull(Node):
    review_threads: Page[_Thread]


class _Repository(Node):
    pull_request: _Pull | None = None


class _Data(Node):
    repository: _Repository | None = None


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
        for thread in page.items:
            if thread.is_resolved:
                resolved |= {int(comment.full_database_id) for comment in thread.comments.items}
        after = page.next
        if after is None:
            break
    return resolved


async def _read_page(rest: GitHubRest, repo: Repo, number: PullNumber, after: str | None) -> Page[_Thread]:
    answer = await rest.query(QUERY, Answer[_Data], owner=repo.owner, name=repo.name, number=number, after=after)
    if answer.data and answer.data.repository and answer.data.repository.pull_request:
        return answer.data.repository.pull_request.review_threads
    raise answer.error()

"""Asking what an issue's body was at an earlier time. Only the GraphQL API has its revisions."""

from datetime import datetime

from sequantd.forge.github.graphql import Answer, Node, Page
from sequantd.forge.github.rest import GitHubRest
from sequantd.forge.hosted.rest import MAX_PAGES
from sequantd.model.refs import IssueRef

QUERY = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    issue(number: $number) {
      body lastEditedAt
      userContentEdits(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes { editedAt deletedAt diff }
      }
    }
  }
}
"""


class _Revision(Node):
    edited_at: datetime
    deleted_at: datetime | None = None
    diff: str | None = None  # despite its name, the whole text


class _Issue(Node):
    body: str
    last_edited_at: datetime | None = None
    user_content_edits: Page[_Revision] | None = None


class _Repository(Node):
    issue: _Issue | None = None


class _Data(Node):
    repository: _Repository | None = None


async def body_at(rest: GitHubRest, ref: IssueRef, time: datetime) -> str | None:
    """Return the body as it was then, or None if that revision is gone. An edited issue's first text is one too."""
    revisions: list[_Revision] = []
    after = None
    for _ in range(MAX_PAGES):
        issue = await _read_page(rest, ref, after)
        if issue.last_edited_at is None or issue.last_edited_at <= time:
            return issue.body
        if issue.user_content_edits is None:
            break
        revisions += issue.user_content_edits.items
        after = issue.user_content_edits.next
        if after is None:
            break
    earlier = [revision for revision in revisions if revision.edited_at <= time]
    last = max(earlier, key=lambda revision: revision.edited_at, default=None)
    if last is None or last.deleted_at:
        return None
    return last.diff or ""


async def _read_page(rest: GitHubRest, ref: IssueRef, after: str | None) -> _Issue:
    assert ref.repo
    repo = ref.repo
    answer = await rest.query(QUERY, Answer[_Data], owner=repo.owner, name=repo.name, number=ref.number, after=after)
    if answer.data and answer.data.repository and answer.data.repository.issue:
        return answer.data.repository.issue
    raise answer.error()

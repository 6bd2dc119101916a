"""Asking which pull requests close which issues. Only the GraphQL API says so, and it knows of links made by hand."""

from datetime import datetime

from sequantd.forge.forge import MergedPull, Proposal, Pull
from sequantd.forge.github.graphql import Answer, Node, Page
from sequantd.forge.github.rest import GitHubRest
from sequantd.forge.hosted.pull_lists import Closers, latest_merged
from sequantd.forge.hosted.records import GHOST_LOGIN
from sequantd.forge.hosted.rest import MAX_PAGES
from sequantd.forge.hosted.trust import BOT_SUFFIX
from sequantd.model.events import PrClosed
from sequantd.model.refs import IssueRef, PullNumber, Repo
from sequantd.model.results import PullRequest

CLOSERS_QUERY = """
query($owner: String!, $name: String!, $issueOwner: String!, $issueName: String!, $number: Int!, $after: String) {
  home: repository(owner: $owner, name: $name) { id defaultBranchRef { name } }
  repository(owner: $issueOwner, name: $issueName) {
    issue(number: $number) {
      timelineItems(last: 1, itemTypes: [REOPENED_EVENT]) { nodes { ... on ReopenedEvent { createdAt } } }
      closedByPullRequestsReferences(first: 100, after: $after, includeClosedPrs: true) {
        pageInfo { hasNextPage endCursor }
        nodes {
          number url state updatedAt closedAt baseRefName headRefName headRefOid
          repository { id }
          headRepositoryOwner { login }
          author { __typename login }
        }
      }
    }
  }
}
"""
MERGED_QUERY = """
query($owner: String!, $name: String!, $after: String) {
  repository(owner: $owner, name: $name) {
    id
    pullRequests(states: [MERGED], orderBy: {field: UPDATED_AT, direction: DESC}, first: 50, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes {
        number url createdAt updatedAt mergedAt headRefOid
        mergeCommit { oid }
        closingIssuesReferences(first: 50) { nodes { number repository { id } } }
      }
    }
  }
}
"""


class _Identified(Node):
    id: str  # of a repository. Unlike its name, it outlasts a rename


class _Branch(Node):
    name: str


class _Home(_Identified):
    default_branch_ref: _Branch | None = None


class _Account(Node, rename={"kind": "__typename"}):
    login: str
    kind: str = "User"


class _Closer(Node):
    number: PullNumber
    url: str
    state: str
    updated_at: datetime
    base_ref_name: str
    head_ref_name: str
    head_ref_oid: str
    repository: _Identified
    closed_at: datetime | None = None
    head_repository_owner: _Account | None = None
    author: _Account | None = None


class _Reopening(Node):
    created_at: datetime


class _Issue(Node):
    timeline_items: Page[_Reopening]
    closed_by_pull_requests_references: Page[_Closer]


class _WithIssue(Node):
    issue: _Issue | None = None


class _ClosersData(Node):
    home: _Home | None = None
    repository: _WithIssue | None = None


class _Commit(Node):
    oid: str


class _ClosedIssue(Node):
    number: int
    repository: _Identified


class _Merged(Node):
    number: PullNumber
    url: str
    created_at: datetime
    updated_at: datetime
    merged_at: datetime
    head_ref_oid: str
    merge_commit: _Commit | None = None
    closing_issues_references: Page[_ClosedIssue] | None = None


class _WithPulls(_Identified):
    pull_requests: Page[_Merged]


class _MergedData(Node):
    repository: _WithPulls | None = None


async def closers(rest: GitHubRest, repo: Repo, ref: IssueRef) -> Closers:
    """Return the pull requests of `repo` that are linked to the issue, and go into the default branch."""
    assert ref.repo
    names = {"owner": repo.owner, "name": repo.name, "issueOwner": ref.repo.owner, "issueName": ref.repo.name}
    proposals = []
    after = None
    for _ in range(MAX_PAGES):
        answer = await rest.query(CLOSERS_QUERY, Answer[_ClosersData], **names, number=ref.number, after=after)
        data = answer.data
        if not (data and data.home and data.repository and data.repository.issue):
            raise answer.error()
        issue = data.repository.issue
        page = issue.closed_by_pull_requests_references
        proposals += [_proposal(pull) for pull in page.items if _goes_into_default_branch(pull, data.home)]
        after = page.next
        if after is None:
            break
    return Closers(proposals, reopenings=[event.created_at for event in issue.timeline_items.items])


async def merged_pulls(rest: GitHubRest, repo: Repo, limit: int) -> list[MergedPull]:
    """Return the pull requests that were merged last, with the issues that are linked to each."""
    repo_id = ""

    async def read_page(after: str | None) -> tuple[list[_Merged], str | None]:
        nonlocal repo_id
        answer = await rest.query(MERGED_QUERY, Answer[_MergedData], owner=repo.owner, name=repo.name, after=after)
        if not (answer.data and answer.data.repository):
            raise answer.error()
        repo_id = answer.data.repository.id
        page = answer.data.repository.pull_requests
        return page.items, page.next

    pulls = await latest_merged(read_page, limit)
    return [_merged_pull(pull, repo, repo_id) for pull in pulls]


def _goes_into_default_branch(pull: _Closer, home: _Home) -> bool:
    """A person can link any pull request to an issue, but only a merge into the default branch closes it."""
    return pull.repository.id == home.id and home.default_branch_ref == _Branch(pull.base_ref_name)


def _proposal(node: _Closer) -> Proposal:
    closed = None
    if node.state != "OPEN":
        closed = PrClosed(
            number=node.number,
            url=node.url,
            merged=node.state == "MERGED",
            head=node.head_ref_oid,
            base=node.base_ref_name,
            at=node.closed_at or node.updated_at,
        )
    pull = Pull(
        number=node.number,
        updated=node.updated_at,
        head_owner=node.head_repository_owner.login if node.head_repository_owner else "",
        branch=node.head_ref_name,
        head=node.head_ref_oid,
        base=node.base_ref_name,
        closed=closed,
    )
    return Proposal(pull, node.url, _login(node.author))


def _login(author: _Account | None) -> str:
    """Return the name as the REST API gives it, which adds a suffix to a bot's."""
    if author is None:
        return GHOST_LOGIN
    if author.kind == "Bot":
        return author.login + BOT_SUFFIX
    return author.login


def _merged_pull(node: _Merged, repo: Repo, repo_id: str) -> MergedPull:
    issues = node.closing_issues_references.items if node.closing_issues_references else []
    commit = node.head_ref_oid  # one that was merged by a push may have no other
    if node.merge_commit:
        commit = node.merge_commit.oid
    return MergedPull(
        pr=PullRequest(node.number, node.url),
        opened=node.created_at,
        merged=node.merged_at,
        commit=commit,
        closes=tuple(IssueRef.of_issue(repo, issue.number) for issue in issues if issue.repository.id == repo_id),
    )

"""The former interface to GitHub, until its callers use `Hosts`."""

from typing import Any

from sequantd.forge.github.tracker import GitHubTracker as GitHubTracker
from sequantd.forge.hosts import Hosts
from sequantd.model.issue import Issue
from sequantd.model.refs import IssueRef, Repo


class Former(GitHubTracker):
    def __init__(self, hosts: Hosts, repo: Repo) -> None:
        forge: Any = hosts.forge(repo)
        super().__init__(forge._rest, repo)
        self.activity = self
        self._forge = hosts.forge(repo)
        self.ci, self.explained, self.diagnose = self._forge.ci_jobs, self._forge.explain_jobs, self._forge.diagnose

    async def mutations(self, target: Any) -> Any:
        return await self._forge.mutations(target)

    async def read_issue(self, ref: Any, digest: str | None = None) -> Issue:
        return await super().read_issue(IssueRef.of_issue(self._repo, ref), digest)

    async def posted_plan(self, ref: Any) -> Any:
        return await super().posted_plan(IssueRef.of_issue(self._repo, ref))

    async def outsider_can_edit(self, ref: Any) -> bool:
        return await super().outsider_can_edit(IssueRef.of_issue(self._repo, ref))

    async def put_comment(self, ref: Any, kind: str, body: str) -> str:
        return await self._forge.put_comment(ref, kind, body)

    async def as_dependency(self, number: int) -> Any:
        found = await self.read_dependency(IssueRef.of_issue(self._repo, number))
        return found and (found, found.depends_on)

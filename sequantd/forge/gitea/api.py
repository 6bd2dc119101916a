"""The people, issues and comments of a Gitea repository."""

from collections.abc import Collection

import msgspec

from sequantd.errors import HttpError
from sequantd.forge.gitea.records import Records
from sequantd.forge.gitea.replies import (
    CommentReply,
    IssueReply,
    Permission,
    RepositoryReply,
    Team,
    TimelineEntry,
    UserReply,
)
from sequantd.forge.gitea.rest import GiteaRest, repo_path
from sequantd.forge.hosted.api import Api
from sequantd.forge.hosted.records import CommentRecord, Identity, IssueRecord, User
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.servers import Site

WRITE_ACCESS = ("owner", "admin", "write")


class GiteaApi(Api):
    """The `Api` of a Gitea repository. A pull request and its comments have the same addresses as an issue's."""

    def __init__(self, rest: GiteaRest, repo: Repo, site: Site, bots: Collection[str]) -> None:
        self.rest = rest
        self.repo = repo
        self.site = site
        self.path = repo_path(repo)
        self.records = Records(repo, site.url, bots)

    async def repository(self) -> RepositoryReply:
        return await self.rest.get(self.path, RepositoryReply)

    async def identity(self) -> Identity:
        return await self.rest.once_per_token(_identify)

    async def we_can_write(self) -> bool:
        return (await self.repository()).permissions.push

    async def can_write(self, user: User) -> bool:
        """Gitea tells that only to the repository's admins. Its lists of collaborators and assignees hold readers."""
        if user.id <= 0:
            return False  # no account of this server
        try:
            reply = await self.rest.get(f"{self.path}/collaborators/{user.login}/permission", Permission)
        except HttpError:
            return False
        if reply.permission in WRITE_ACCESS:
            return True
        # That answer leaves out a team whose access is set for each part of the repository.
        for team in await self.teams_that_write():
            if await self.shows(f"/teams/{team.id}/members/{user.login}"):
                return True
        return False

    async def teams_that_write(self) -> list[Team]:
        """Return the teams that may push to the repository."""
        try:
            teams = await self.rest.get(f"{self.path}/teams", list[Team])
        except HttpError:
            return []  # its owner is a person
        return [team for team in teams if (team.units_map or {}).get("repo.code") in WRITE_ACCESS]

    async def shows(self, path: str, **query: str) -> bool:
        """Return whether the token may read what is at a path of the API."""
        try:
            await self.rest.get(path, msgspec.Raw, **query)
        except HttpError:
            return False
        return True

    async def issue(self, ref: IssueRef) -> IssueRecord:
        return self.records.issue(await self.rest.get(issue_path(ref), IssueReply))

    async def comments(self, ref: IssueRef) -> list[CommentRecord]:
        replies = await self.rest.get(f"{issue_path(ref)}/comments", list[CommentReply])  # it has no pages
        return [self.records.comment(reply) for reply in replies]

    async def timeline(self, ref: IssueRef) -> list[TimelineEntry]:
        """Return all that has happened to an issue, oldest first. Without a page's number, it comes at once."""
        return await self.rest.get(f"{issue_path(ref)}/timeline", list[TimelineEntry])

    async def add_comment(self, ref: IssueRef, body: str) -> str:
        created = await self.rest.write("POST", f"{issue_path(ref)}/comments", {"body": body}, CommentReply)
        return created.html_url

    async def edit_comment(self, ref: IssueRef, id: int, body: str) -> None:
        await self.rest.send("PATCH", f"{self.path}/issues/comments/{id}", {"body": body})


def issue_path(ref: IssueRef) -> str:
    """Return the API's path for an issue."""
    assert ref.repo
    return f"{repo_path(ref.repo)}/issues/{ref.number}"


async def _identify(rest: GiteaRest) -> Identity:
    return Identity((await rest.get("/user", UserReply)).login)

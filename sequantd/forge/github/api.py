"""The people, issues and comments of a GitHub repository."""

from sequantd.errors import HttpError
from sequantd.forge.github import records
from sequantd.forge.github.identity import identify
from sequantd.forge.github.replies import CommentReply, IssueReply, Permission
from sequantd.forge.github.rest import GitHubRest, repo_path
from sequantd.forge.hosted.api import Api
from sequantd.forge.hosted.records import CommentRecord, Identity, IssueRecord, User
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.servers import Site


class GitHubApi(Api):
    """The `Api` of a GitHub repository. A pull request and its comments have the same addresses as an issue's."""

    def __init__(self, rest: GitHubRest, repo: Repo, site: Site) -> None:
        self.rest = rest
        self.repo = repo
        self.site = site
        self.path = repo_path(repo)

    async def identity(self) -> Identity:
        return await identify(self.rest)

    async def we_can_write(self) -> bool:
        """An App is no collaborator, and is taken to have write access."""
        identity = await self.identity()
        if identity.is_app or identity.login is None:
            return True
        return await self.can_write(User(identity.login))

    async def can_write(self, user: User) -> bool:
        try:
            reply = await self.rest.get(f"{self.path}/collaborators/{user.login}/permission", Permission)
        except HttpError as error:
            # Only those with write access may ask. To the others, GitHub says no more than who belongs to the project.
            return error.status == 403 and user.association in ("OWNER", "MEMBER", "COLLABORATOR")
        return reply.permission in ("admin", "maintain", "write")

    async def issue(self, ref: IssueRef) -> IssueRecord:
        assert ref.repo
        return records.issue(await self.rest.get(issue_path(ref), IssueReply), ref.repo)

    async def comments(self, ref: IssueRef) -> list[CommentRecord]:
        replies = await self.rest.get_all(f"{issue_path(ref)}/comments", list[CommentReply])
        return [records.comment(reply) for reply in replies]

    async def add_comment(self, ref: IssueRef, body: str) -> str:
        created = await self.rest.write("POST", f"{issue_path(ref)}/comments", {"body": body}, CommentReply)
        return created.html_url

    async def edit_comment(self, ref: IssueRef, id: int, body: str) -> None:
        assert ref.repo
        await self.rest.write("PATCH", f"{repo_path(ref.repo)}/issues/comments/{id}", {"body": body}, CommentReply)


def issue_path(ref: IssueRef) -> str:
    """Return the API's path for an issue."""
    assert ref.repo
    return f"{repo_path(ref.repo)}/issues/{ref.number}"

"""The people, issues and comments of a GitLab project."""

import re

from sequantd.errors import HttpError
from sequantd.forge.gitlab import records
from sequantd.forge.gitlab.escape import escape_quick_actions
from sequantd.forge.gitlab.replies import (
    DEVELOPER,
    IssueReply,
    MemberReply,
    MergeRequestReply,
    NoteReply,
    ProjectReply,
    UserReply,
)
from sequantd.forge.gitlab.rest import GitLabRest, item_kind, item_path, project_path
from sequantd.forge.hosted.api import Api
from sequantd.forge.hosted.records import CommentRecord, Identity, IssueRecord, User
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.servers import Site

MOVED_TO = re.compile(r"moved to (?P<reference>[\w./-]+#\d+)")  # a system note
MAX_MOVES = 5


class GitLabApi(Api):
    """The `Api` of a GitLab project."""

    def __init__(self, rest: GitLabRest, repo: Repo, site: Site) -> None:
        self.rest = rest
        self.repo = repo
        self.site = site
        self.path = project_path(repo)

    async def project(self) -> ProjectReply:
        return await self.rest.get(self.path, ProjectReply)

    # People

    async def identity(self) -> Identity:
        own = await self.own_user()
        return Identity(own.username, is_app=own.bot)

    async def own_user(self) -> UserReply:
        """Return whose the token is. A project's or a group's access token has a bot of its own."""
        return await self.rest.once_per_token(_ask_own_user)

    async def own_role(self, project: str) -> int:
        """Return the role of the token's user in the project at that path of the API, or 0 if they have none."""
        return await self._role(project, (await self.own_user()).id)

    async def we_can_write(self) -> bool:
        return await self.own_role(self.path) >= DEVELOPER

    async def can_write(self, user: User) -> bool:
        """A service account may have any name, so GitLab is asked whether a member is a bot."""
        try:
            if await self._role(self.path, user.id) < DEVELOPER:
                return False
            return not await self._is_bot(user.id)
        except HttpError:
            return False

    async def _is_bot(self, user_id: int) -> bool:
        """The answer never changes, and is kept, since this request has a low rate limit of its own."""
        bots = self.rest.is_bot
        if user_id not in bots:
            bots[user_id] = (await self.rest.get(f"/users/{user_id}", UserReply)).bot
        return bots[user_id]

    async def _role(self, project: str, user_id: int) -> int:
        """`all` takes in those who are members through a group."""
        member = await self.rest.get_if_shown(f"{project}/members/all/{user_id}", MemberReply)
        if member is None or not member.is_active:
            return 0
        return member.access_level

    # Issues

    async def issue(self, ref: IssueRef) -> IssueRecord:
        """An issue that was moved is followed to its copy. The record's `ref` says where that is."""
        if ref.is_numbered_apart:
            request = await self.rest.get(item_path(ref), MergeRequestReply)
            return records.issue(request, ref, records.editors(await self.notes(ref)))
        copy_id = None
        for _ in range(MAX_MOVES):
            reply = await self.rest.get(item_path(ref), IssueReply)
            if copy_id not in (None, reply.id):
                break  # the path in the note is another project's by now
            notes = await self.notes(ref)
            if reply.moved_to_id is None:
                return records.issue(reply, ref, records.editors(notes))
            copy_id = reply.moved_to_id
            copy = self._copy_named_in(notes, ref)
            if copy is None:
                break
            ref = copy
        raise HttpError(404, "it was moved, and GitLab does not show where to")

    def ref_named(self, reference: str, beside: IssueRef) -> IssueRef:
        """Return the issue that GitLab calls `group/project#1`, or `project#1` if it is in the group of `beside`."""
        assert beside.repo
        path, _, number = reference.rpartition("#")
        namespace, _, name = path.rpartition("/")
        return IssueRef.of_issue(Repo(self.repo.host, namespace or beside.repo.owner, name), int(number))

    def _copy_named_in(self, notes: list[NoteReply], ref: IssueRef) -> IssueRef | None:
        """Only an administrator may look an issue up by `moved_to_id`."""
        for note in reversed(notes):
            match = MOVED_TO.fullmatch(note.body or "")
            if note.system and match:
                return self.ref_named(match["reference"], beside=ref)
        return None

    # Comments

    async def notes(self, ref: IssueRef) -> list[NoteReply]:
        """Return the notes of every kind, the oldest first."""
        return await self.rest.get_all(f"{item_path(ref)}/notes", list[NoteReply], sort="asc")

    async def comments(self, ref: IssueRef) -> list[CommentRecord]:
        """Internal notes are left out, since an agent might repeat them where anyone can read."""
        page = self.web_page(ref)
        return [records.comment(note, page) for note in await self.notes(ref) if note.is_public_comment]

    async def add_comment(self, ref: IssueRef, body: str) -> str:
        note = await self.save_note("POST", f"{item_path(ref)}/notes", body)
        return records.note_url(note, self.web_page(ref))

    async def edit_comment(self, ref: IssueRef, id: int, body: str) -> None:
        await self.save_note("PUT", f"{item_path(ref)}/notes/{id}", body)

    async def save_note(self, method: str, path: str, body: str) -> NoteReply:
        """Send a note's text, in which nothing runs as a quick action."""
        return await self.rest.write(method, path, {"body": escape_quick_actions(body)}, NoteReply)

    def web_page(self, ref: IssueRef) -> str:
        """Return the address of an issue's or a merge request's page."""
        assert ref.repo
        return f"{self.site.url}/{ref.repo.owner}/{ref.repo.name}/-/{item_kind(ref)}/{ref.number}"


async def _ask_own_user(rest: GitLabRest) -> UserReply:
    return await rest.get("/user", UserReply)

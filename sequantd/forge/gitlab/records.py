"""Translating GitLab's replies into the records that every platform has."""

import re

from sequantd.forge.forge import Pull
from sequantd.forge.gitlab.escape import unescape_quick_actions
from sequantd.forge.gitlab.replies import IssueReply, ItemReply, MergeRequestReply, NoteReply, UserReply
from sequantd.forge.hosted.records import CommentRecord, IssueRecord, PullRecord, User
from sequantd.forge.tracker import IssueState
from sequantd.model.events import PrClosed
from sequantd.model.refs import IssueRef, PullNumber

# An author's reply does not say whether it is a bot. These are the names that GitLab gives to access tokens, service
# accounts and its own users. The support bot posts strangers' email, and the ghost stands for every deleted account.
# On a server with several organizations, a bot's name ends in that of its organization.
BOT_NAME = re.compile(
    r"(project|group)_\d+_bot\w*|service_account_\w+"
    r"|((support|alert|automation|GitLab-Security|GitLab-Admin)-bot|GitLabDuo)(_[\w.-]+|\d*)"
    r"|ghost\d*",
    re.I,
)
# The start of a system note. An edit that ticks a box gets only the note about that, whatever else it has changed.
EDIT = re.compile(r"(<\w+>)?(changed (the description|title)|marked the (checklist item|task))")


def user(reply: UserReply | None, *, imported: bool = False) -> User | None:
    """Return an author. What was imported may bear the name of whoever imported it, so that name counts for nothing."""
    if reply is None:
        return None
    if imported:
        return User(f"{reply.username} (imported)", is_bot=True)
    return User(reply.username, is_bot=BOT_NAME.fullmatch(reply.username) is not None, id=reply.id)


def text(body: str | None) -> str:
    """Return a note's or a description's text, as it was before we sent it."""
    return unescape_quick_actions(body or "")


def issue(reply: ItemReply, ref: IssueRef, editors: tuple[User, ...] = ()) -> IssueRecord:
    """Return an issue, or a merge request seen as one."""
    return IssueRecord(
        ref=ref,
        author=user(reply.author, imported=reply.imported),
        editors=editors,
        title=reply.title,
        body=text(reply.description),
        url=reply.web_url,
        updated=reply.updated_at,
        state=_state(reply),
        created=reply.created_at,
        labels=tuple(reply.labels),
        is_pull=isinstance(reply, MergeRequestReply),
        is_confidential=isinstance(reply, IssueReply) and reply.confidential,
    )


def is_edit(note: NoteReply) -> bool:
    """Return whether GitLab says in this note that the title or the description was changed."""
    return note.system and EDIT.match(note.body or "") is not None


def editors(notes: list[NoteReply]) -> tuple[User, ...]:
    """Return those who have changed the title or the description, by the system notes."""
    edits = [note for note in notes if is_edit(note)]
    authors = dict.fromkeys(user(note.author, imported=note.imported) for note in edits)
    return tuple(author for author in authors if author)


def comment(note: NoteReply, page: str) -> CommentRecord:
    """Return a note on the issue or merge request whose web page is at `page`."""
    return CommentRecord(
        id=note.id,
        author=user(note.author, imported=note.imported),
        body=text(note.body),
        url=note_url(note, page),
        created=note.created_at,
        updated=note.updated_at,
    )


def note_url(note: NoteReply, page: str) -> str:
    return f"{page}#note_{note.id}"


def pull(reply: MergeRequestReply, head_owner: str) -> PullRecord:
    """Return a merge request. Its reply has only the id of the project that it is from, so the owner is passed."""
    number = PullNumber(reply.iid)
    head = reply.sha or ""
    closed = None
    if not reply.is_open:
        closed = PrClosed(
            number=number,
            url=reply.web_url,
            merged=reply.state == "merged",
            head=head,
            base=reply.target_branch,
            at=reply.merged_at or reply.closed_at or reply.updated_at,
        )
    return PullRecord(
        pull=Pull(
            number=number,
            updated=reply.updated_at,
            head_owner=head_owner,
            branch=reply.source_branch,
            head=head,
            base=reply.target_branch,
            closed=closed,
        ),
        author=user(reply.author, imported=reply.imported),
        title=reply.title,
        body=text(reply.description),
        url=reply.web_url,
        updated=reply.updated_at,
    )


def _state(reply: ItemReply) -> IssueState:
    """GitLab does not say why an issue was closed, unless it is a duplicate."""
    if reply.state in ("opened", "locked"):
        return "open"
    if reply.state == "merged":
        return "completed"
    if isinstance(reply, IssueReply) and not reply.addresses.closed_as_duplicate_of:
        return "completed"
    return "dropped"

"""Finding the commands in a repository's comments, with one conditional request while there are no new comments."""

from datetime import datetime
from functools import partial

from sequantd.forge.github.offload import Offload
from sequantd.forge.github.replies import CommentReply
from sequantd.forge.github.rest import MAX_PAGES, Rest, repo_path
from sequantd.forge.render.markup import kind_of
from sequantd.forge.tracker import CommandListing, FoundCommand
from sequantd.markdown.comment_commands import parse_command
from sequantd.model.comment_commands import CommandComment
from sequantd.model.refs import IssueRef, PullNumber, Repo


async def list_commands(rest: Rest, repo: Repo, since: datetime, offload: Offload) -> CommandListing:
    """Return the commands in the comments that were written or edited since then."""
    replies = await _comments_since(rest, repo, since)
    commands = []
    for reply in sorted(replies.values(), key=lambda reply: reply.id):
        # A signature marks a daemon's comment, whoever runs that daemon.
        if reply.user is None or reply.user.is_bot or not reply.body or kind_of(reply.body):
            continue
        command = await offload(partial(parse_command, reply.body))
        if command:
            comment = _command_comment(repo, reply, reply.user.login)
            commands.append(FoundCommand(comment, command, rest.local_time(reply.created_at)))
    return CommandListing(commands, max((reply.updated_at for reply in replies.values()), default=None))


async def _comments_since(rest: Rest, repo: Repo, since: datetime) -> dict[int, CommentReply]:
    """The API's own `since` would change the address at each poll, and so lose the ETag."""
    path = f"{repo_path(repo)}/issues/comments"
    found: dict[int, CommentReply] = {}
    url = None
    for _ in range(MAX_PAGES):
        page, url = await rest.get_page(path, list[CommentReply], url, sort="updated", direction="desc")
        recent = [reply for reply in page if reply.updated_at >= since]
        found |= {reply.id: reply for reply in recent}
        if url is None or len(recent) < len(page):
            break
    return found


def _command_comment(repo: Repo, reply: CommentReply, author: str) -> CommandComment:
    address = reply.html_url.partition("#")[0]
    *_, kind, number = address.split("/")
    if kind == "pull":
        return CommandComment(str(reply.id), author, reply.created_at, pull=PullNumber(int(number)))
    return CommandComment(str(reply.id), author, reply.created_at, issue=IssueRef.of_issue(repo, int(number)))

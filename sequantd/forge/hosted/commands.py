"""Finding the commands in a repository's recent comments."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from sequantd.forge.hosted.offload import Offload
from sequantd.forge.hosted.records import CommentRecord
from sequantd.forge.render.markup import kind_of
from sequantd.forge.tracker import FoundCommand
from sequantd.markdown.comment_commands import parse_command
from sequantd.model.comment_commands import CommandComment
from sequantd.model.refs import IssueRef, PullNumber


@dataclass(frozen=True)
class RecentComment:
    """A comment, which is either on the issue `issue` or on the pull request `pull`."""

    record: CommentRecord
    issue: IssueRef | None = None
    pull: PullNumber | None = None


async def commands_in(
    comments: Iterable[RecentComment], local_time: Callable[[datetime], datetime], offload: Offload
) -> list[FoundCommand]:
    """Return the commands in the comments. A comment that two pages of a list both held counts once."""
    by_id = {comment.record.id: comment for comment in comments}
    commands = []
    for id, comment in sorted(by_id.items()):
        record = comment.record
        # A signature marks a daemon's comment, whoever runs that daemon.
        if record.author is None or record.author.is_bot or not record.body or kind_of(record.body):
            continue
        command = await offload(partial(parse_command, record.body))
        if command:
            where = CommandComment(str(id), record.author.login, record.created, comment.issue, comment.pull)
            commands.append(FoundCommand(where, command, local_time(record.created)))
    return commands

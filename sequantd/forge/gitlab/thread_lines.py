"""Adding to a review comment the lines that it is about. GitLab's note has their place, and not their text."""

from functools import partial

from msgspec.structs import replace

from sequantd.errors import HttpError, ServerError
from sequantd.forge.gitlab.api import GitLabApi
from sequantd.forge.gitlab.discussions import discussion_with
from sequantd.forge.gitlab.replies import DiscussionReply
from sequantd.forge.gitlab.rest import escaped
from sequantd.forge.hosted.offload import Offload
from sequantd.forge.hosted.reviews import COMMENT_CHARACTERS, CONTEXT_LINES, MAX_HUNK_LINES
from sequantd.markdown.sanitize import without_hidden_text
from sequantd.model.review_comments import ReviewComment
from sequantd.text import clip


class ThreadLines:
    """The files that one merge request's threads are about. `head` is its present commit."""

    def __init__(self, api: GitLabApi, discussions: list[DiscussionReply], head: str | None, offload: Offload) -> None:
        self._api = api
        self._discussions = discussions
        self._head = head
        self._offload = offload

    async def added_to(self, comment: ReviewComment) -> ReviewComment:
        """Return the comment with its lines, and with whether they have changed since."""
        thread = comment.thread
        if thread is None or comment.line is None:
            return comment
        discussion = discussion_with(self._discussions, int(thread.id))
        position = discussion.notes[0].position if discussion else None
        if position is None:
            return comment
        if thread.on_old_side:
            content = await self._file(position.old_path, position.base_sha)
        else:
            content = await self._file(position.new_path, position.head_sha)
        context = await self._offload(partial(_lines, content, thread.first_line or comment.line, comment.line))
        # At a push GitLab moves a position to the new commit, unless its line has changed.
        return replace(comment, context=context, thread=replace(thread, outdated=position.head_sha != self._head))

    async def _file(self, path: str | None, commit: str | None) -> bytes:
        """Return nothing if the file cannot be read. The comment still has the numbers of its lines."""
        content = bytearray()

        async def add(part: bytes) -> None:
            content.extend(part)

        if path is None or commit is None:
            return b""
        try:
            await self._api.rest.stream_file(f"{self._api.path}/repository/files/{escaped(path)}/raw?ref={commit}", add)
        except (HttpError, ServerError):
            return b""
        return bytes(content)


def _lines(content: bytes, first: int, last: int) -> str:
    """Return those lines and a few before them, as a diff shows lines of context."""
    start = max(first - 1 - CONTEXT_LINES, last - MAX_HUNK_LINES, 0)
    lines = content.split(b"\n", last)[start:last]
    text = "\n".join(f" {line.decode(errors='replace')}".rstrip() for line in lines)
    return clip(without_hidden_text(text), COMMENT_CHARACTERS)

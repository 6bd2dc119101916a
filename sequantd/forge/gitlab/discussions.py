"""Reading a merge request's discussions as reviews and threads.

GitLab's API has no reviews. Submitting one posts its comments as threads, then its summary as a plain comment, and
then a system note with the verdict.
"""

from dataclasses import replace
from datetime import timedelta

from sequantd.forge.gitlab import records
from sequantd.forge.gitlab.replies import DiscussionReply, NoteReply, Position
from sequantd.forge.hosted.records import ReviewRecord, ReviewState, ThreadRecord
from sequantd.markdown.comment_commands import parse_command

VERDICTS: dict[str | None, ReviewState] = {
    "approved this merge request": "approved",
    "requested changes": "changes_requested",
    "left review comments": "commented",
}
SUMMARY_TIME = timedelta(minutes=1)  # within which the verdict follows a review's summary


def reviews(discussions: list[DiscussionReply], page: str) -> list[ReviewRecord]:
    """Return a review for each verdict, the oldest first."""
    notes = [note for discussion in discussions if discussion.individual_note for note in discussion.notes]
    found = []
    last_comments: dict[int, NoteReply] = {}  # by the author's id
    for note in sorted(notes, key=lambda note: note.id):
        if note.author is None:
            continue
        if note.is_public_comment:
            last_comments[note.author.id] = note
        elif note.system and note.body in VERDICTS:
            summary = _summary(last_comments.pop(note.author.id, None), verdict=note)
            comment = replace(records.comment(note, page), body=summary)
            found.append(ReviewRecord(**vars(comment), state=VERDICTS[note.body]))
    return found


def thread_comments(discussions: list[DiscussionReply], page: str) -> list[ThreadRecord]:
    """Return the comments of all threads, whether those are about the diff or about the whole merge request."""
    found = []
    for notes in map(_thread_in, discussions):
        found += [_thread_comment(note, notes[0], page) for note in notes]
    return found


def resolved_threads(discussions: list[DiscussionReply]) -> set[str]:
    """Return the ids of the threads that are resolved. A thread has the id of its first comment."""
    threads = map(_thread_in, discussions)
    return {str(notes[0].id) for notes in threads if notes and all(note.resolved for note in notes)}


def discussion_with(discussions: list[DiscussionReply], note_id: int) -> DiscussionReply | None:
    """Return the discussion that holds a note."""
    for discussion in discussions:
        if any(note.id == note_id for note in discussion.notes):
            return discussion
    return None


def _thread_in(discussion: DiscussionReply) -> list[NoteReply]:
    if discussion.individual_note:
        return []
    return [note for note in discussion.notes if note.is_public_comment and not _is_command(note)]


def _summary(comment: NoteReply | None, verdict: NoteReply) -> str:
    if comment is None or verdict.created_at - comment.created_at > SUMMARY_TIME or _is_command(comment):
        return ""
    return records.text(comment.body)


def _is_command(note: NoteReply) -> bool:
    """Return whether the tracker reads the note as a command. It would otherwise be acted on twice."""
    return note.position is None and parse_command(records.text(note.body)) is not None


def _thread_comment(note: NoteReply, first: NoteReply, page: str) -> ThreadRecord:
    position = first.position or Position()
    on_old_side = position.new_line is None and position.old_line is not None
    line = position.new_line or position.old_line
    first_line = None
    if position.line_range and position.line_range.start:
        start = position.line_range.start
        first_line = start.old_line if on_old_side else start.new_line
    if first_line == line:
        first_line = None
    return ThreadRecord(
        **vars(records.comment(note, page)),
        thread=first.id,
        path=position.new_path or position.old_path or "",
        first_line=first_line,
        line=line,
        on_old_side=on_old_side,
    )

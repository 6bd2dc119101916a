"""Taking back what was done to an issue and its comments after some time."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar

from sequantd.forge.hosted.records import CommentRecord, IssueRecord, LabelEvent, Post

P = TypeVar("P", bound=Post)


@dataclass(frozen=True)
class EarlierText:
    """An issue's title and body at some time."""

    title: str
    body: str


def issue_at(record: IssueRecord, time: datetime, text: EarlierText, events: list[LabelEvent]) -> IssueRecord:
    """Return the issue as it was then. The events are the oldest first."""
    labels = dict.fromkeys(record.labels)
    for event in reversed(events):
        if event.at <= time:
            continue
        if event.added:
            labels.pop(event.label, None)
        else:
            labels[event.label] = None
    return replace(_without_later_files(record, time), title=text.title, body=text.body, labels=tuple(labels))


def comments_at(comments: list[CommentRecord], time: datetime) -> list[CommentRecord]:
    """Return the comments that were written by then, and have not been edited since."""
    unchanged = [comment for comment in comments if max(comment.created, comment.updated) <= time]
    return [_without_later_files(comment, time) for comment in unchanged]


def _without_later_files(post: P, time: datetime) -> P:
    return replace(post, files=tuple(file for file in post.files if file.added <= time))

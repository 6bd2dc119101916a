"""The interface to the place where issues, comments, labels and permissions are."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from sequantd.model.comment_commands import Command, CommandComment
from sequantd.model.issue import Attachment, Issue
from sequantd.model.refs import IssueRef
from sequantd.model.reports import SpecReport
from sequantd.model.status_labels import StatusLabel

# An issue is `dropped` if it was closed without being done, or deleted.
IssueState = Literal["open", "completed", "dropped"]


@dataclass(frozen=True)
class IssueSummary:
    """An issue's state and labels, without its text. A pull request has one too, since it can be depended on."""

    ref: IssueRef
    updated: datetime
    state: IssueState
    labels: tuple[str, ...] = ()
    is_pull: bool = False
    digest: str = ""  # of its title and body
    deleted: bool = False
    transferred: bool = False  # to another repository, which may lack its labels
    title: str = ""
    is_confidential: bool = False  # not everyone who can read the repository can read it

    def has_label(self, label: str) -> bool:
        return label.casefold() in map(str.casefold, self.labels)


@dataclass(frozen=True)
class DependencyStatus:
    """The state of an issue that another depends on, and what it is itself still waiting for."""

    state: IssueState
    depends_on: tuple[IssueRef, ...] = ()


@dataclass(frozen=True)
class Labelling:
    """Who put a label on an issue, and when."""

    by: str
    trusted: bool
    at: datetime


@dataclass(frozen=True)
class FoundCommand:
    """A command in a comment. Its author may or may not be trusted."""

    comment: CommandComment
    command: Command
    local_time: datetime  # when it was written, by this machine's clock


@dataclass(frozen=True)
class CommandListing:
    """The commands in the comments that were written or edited since some time, oldest first."""

    commands: list[FoundCommand]
    read_up_to: datetime | None  # at least when the latest of all comments was written or edited


class Tracker(Protocol):
    """The issues of one repository, or the task files.

    A method returns None for an issue that the tracker does not show, which may exist all the same.

    A request that fails raises as a `Forge`'s does: `Outage` if it may work later, `HttpError` if it was refused and
    the method names no other error for that, and `StepError` if the token is missing or invalid.
    """

    has_comments: bool  # whether an issue can be commented on at all

    async def read_issue(self, ref: IssueRef, digest: str | None = None, queued_at: datetime | None = None) -> Issue:
        """Return an issue's text, with the comments that count and its background.

        Those of trusted people count, and those that its author wrote before a trusted person queued it.
        Raises `UserError` unless it is an open issue. With a summary's `digest`, also if the text has changed since.
        """

    async def read_pull(self, ref: IssueRef) -> Issue:
        """Return the text of a pull request that is to be adopted, as `read_issue` does for an issue."""

    async def read_again(
        self, ref: IssueRef, earlier: Issue, queued_at: datetime | None = None, *, keep_text: bool = False
    ) -> Issue:
        """Return the text of an issue that has been worked on, as `read_issue` does.

        With `keep_text`, an outsider has edited it, and nothing is taken from its present title and body.
        One that was transferred is followed. One that was deleted is returned as it was `earlier`, and says so.
        """
        return await self.read_issue(ref)

    async def read_as_of(self, ref: IssueRef, time: datetime) -> Issue:
        """Return an open or a closed issue, without what was added to it after that time.

        Comments and files that were added or edited later are left out, and nothing says that they exist. So are the
        issues that it links to, since those show how they stand now. Its reporter's comments count.
        Its title, body and labels are those of that time, as far as the tracker can tell.

        Raises `UserError` unless it is an issue that existed then, or if its text of that time is known to be lost.
        """

    async def download(self, ref: IssueRef, attachment: Attachment, max_bytes: int) -> bytes:
        """Return one of the issue's attachments, or raise `DownloadError`. The token goes only to the tracker."""

    async def locate(self, ref: IssueRef) -> IssueRef:
        """Return where the issue is now, which is elsewhere if it was transferred. Raises no `HttpError`."""
        return ref

    async def summary(self, ref: IssueRef) -> IssueSummary | None:
        """Return an issue's state and labels, even if it was transferred or deleted. No list shows those."""

    async def list_issues(
        self, page: str | None, since: datetime | None = None
    ) -> tuple[list[IssueSummary], str | None]:
        """Return a page of issues, and the address of the next page.

        With `since`, the latest updated come first, and those that were last updated before then may be left out.
        Without it, they may be in any order.
        """

    def lists_are_complete_until(self) -> datetime | None:
        """Return a time, by the tracker's clock, such that a list that is read now has every earlier change.

        None if that is not known, as where lists may lag. The latest change that was seen then has to do.
        """
        return None

    async def dependencies(self, ref: IssueRef, issue: Issue) -> tuple[IssueRef, ...]:
        """Return the issues that this one says it depends on."""

    async def read_dependency(self, ref: IssueRef) -> DependencyStatus | None:
        """Return the state of an issue that another depends on."""

    async def posted_plan(self, ref: IssueRef) -> SpecReport | None:
        """Return the plan in the last trusted comment that has a `SEQUANT_SPEC` marker.

        The plan has no `phases` if the marker cannot be read.
        """

    async def plan_was_edited(self, ref: IssueRef, since: datetime) -> bool:
        """Return whether a comment with a plan was written or edited after that time."""

    async def put_comment(self, ref: IssueRef, kind: str, body: str) -> str:
        """Create or update our comment of this kind, and return its URL.

        It is safe to repeat. Raises `StepError` if the comment is refused.
        """

    async def list_commands(self, since: datetime) -> CommandListing:
        """Return the recent commands on all issues and pull requests. Those of bots and daemons are left out."""

    async def is_by_trusted_person(self, comment: CommandComment) -> bool: ...

    async def react(self, comment: CommandComment, *, accepted: bool) -> None:
        """Show on a comment whether its command was carried out. It is safe to repeat."""

    async def put_status_label(self, ref: IssueRef, label: StatusLabel | None) -> None:
        """Give the issue this status label, and no other. It is safe to repeat."""

    async def labelled(self, label: str) -> list[IssueSummary]:
        """Return the open issues that have the label."""

    async def open_issues(self, limit: int) -> list[IssueSummary]:
        """Return up to `limit` open issues, the newest first, and no pull request."""

    async def last_labelling(self, ref: IssueRef, label: str) -> Labelling | None:
        """Return who last put the label on the issue. None if that is unknown, or the label was removed since."""

    async def may_write(self) -> bool:
        """Return whether the daemon's user has write access."""

    async def limitations(self) -> list[str]:
        """Return a note on each thing that the tracker, or the token, lacks and that a user would count on."""
        return []

    async def outsider_can_edit(self, ref: IssueRef) -> bool:
        """Return whether someone who is not trusted can edit the issue's text."""

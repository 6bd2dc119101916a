"""The interface to the place where issues, comments, labels and permissions are."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from sequantd.model.issue import Issue
from sequantd.model.refs import IssueRef
from sequantd.model.reports import SpecReport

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
    trusted: bool  # that person has write access
    at: datetime


class Tracker(Protocol):
    """The issues of one repository, or the task files.

    A method returns None for an issue that the tracker does not show, which may exist all the same.

    A request that fails raises as a `Forge`'s does: `Outage` if it may work later, `HttpError` if it was refused and
    the method names no other error for that, and `StepError` if the token is missing or invalid.
    """

    has_comments: bool  # whether an issue can be commented on at all

    async def read_issue(self, ref: IssueRef, digest: str | None = None) -> Issue:
        """Return an issue's text, with the comments of trusted people.

        Raises `UserError` unless it is an open issue. With a summary's `digest`, also if the text has changed since.
        """

    async def read_again(self, ref: IssueRef, earlier: Issue) -> Issue:
        """Return the text of an issue that has been worked on, as `read_issue` does.

        One that was transferred is followed. One that was deleted is returned as it was `earlier`, and says so.
        """
        return await self.read_issue(ref)

    async def locate(self, ref: IssueRef) -> IssueRef:
        """Return where the issue is now, which is elsewhere if it was transferred. Raises no `HttpError`."""
        return ref

    async def summary(self, ref: IssueRef) -> IssueSummary | None:
        """Return an issue's state and labels, even if it was transferred or deleted. No list shows those."""

    async def list_issues(self, page: str | None) -> tuple[list[IssueSummary], str | None]:
        """Return a page of issues, the latest updated first, and the address of the next page."""

    async def dependencies(self, ref: IssueRef, issue: Issue) -> tuple[IssueRef, ...]:
        """Return the issues that this one says it depends on."""

    async def read_dependency(self, ref: IssueRef) -> DependencyStatus | None:
        """Return the state of an issue that another depends on."""

    async def posted_plan(self, ref: IssueRef) -> SpecReport | None:
        """Return the plan in the last trusted comment that has a `SEQUANT_SPEC` marker.

        The plan has no `phases` if the marker cannot be read.
        """

    async def put_comment(self, ref: IssueRef, kind: str, body: str) -> str:
        """Create or update our comment of this kind, and return its URL.

        It is safe to repeat. Raises `StepError` if the comment is refused.
        """

    async def labelled(self, label: str) -> list[IssueSummary]:
        """Return the open issues that have the label."""

    async def last_labelling(self, ref: IssueRef, label: str) -> Labelling | None:
        """Return who last put the label on the issue. None if that is unknown, or the label was removed since."""

    async def may_write(self) -> bool:
        """Return whether the daemon's user has write access."""

    async def outsider_can_edit(self, ref: IssueRef) -> bool:
        """Return whether someone without write access can edit the issue's text."""

"""A run's life, and what a person does to it."""

from datetime import datetime
from typing import Literal

import msgspec

from sequantd.model.duplicates import Duplicate, DuplicatePolicy
from sequantd.model.events.base import Event, PromptKind
from sequantd.model.failures import Failure
from sequantd.model.issue import Download, Issue, Target
from sequantd.model.options import ApprovalPoint, Flags, Options, Reaction
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Relations
from sequantd.model.reports import Finding, SpecReport
from sequantd.model.results import PullRequest, Tip, WaitReason
from sequantd.model.statuses import Cause, Outcome, PhaseListSource, PhaseStatus, Status
from sequantd.model.triage import TriageBrief
from sequantd.model.value import Identifier


class RunEnqueued(Event, tag="run_enqueued"):
    """A run was opened, with the issue's text and the options that it keeps to its end."""

    cause: Cause
    issue: Issue
    target: Target
    flags: Flags
    options: Options
    start: Identifier | None = None  # a step of `retry --from`, or `fresh`, or `gate`
    env_changed: bool = False  # since the run before
    posted: SpecReport | None = None  # a plan that was found on the issue, for want of one of our own
    relations: Relations = msgspec.field(default=Relations(), name="ties")
    reactions: tuple[Reaction, ...] = ()  # what it is a reaction to
    old_branch: Identifier | None = None  # the name that the branch had so far, which cannot be pushed
    commenter: str = ""  # who asked for it, if that was in a comment
    triage: TriageBrief | None = None  # if the run only triages the issue
    on_duplicate: DuplicatePolicy = DuplicatePolicy()
    duplicates: tuple[Duplicate, ...] = ()  # those that were found while a person queued it


class DuplicatesSearched(Event, tag="duplicates_searched"):
    """Other people's pull requests that close the issue were `found`, unless the search failed with `error`. That was
    at the start of the run, or `before_pushing` a commit."""

    found: tuple[Duplicate, ...] = ()
    before_pushing: Identifier | None = None
    error: str = ""


class AttachmentsFetched(Event, tag="attachments_fetched"):
    """The issue's attachments were downloaded. Each has its `file`, or the `error` for which it is left out."""

    downloads: tuple[Download, ...]


class WorkImported(Event, tag="work_imported"):
    """What `sequant` had done on the issue, as it recorded that."""

    phases: dict[Identifier, PhaseStatus]
    pr: PullRequest | None = None
    tip: Tip | None = None  # None if the branch is not in the clone
    unfinished: bool = False  # the worktree holds what its exec was writing


class PhasesChosen(Event, tag="plan_fixed"):
    """The run's phases, each with `why` it is there. `source` says what chose them."""

    phases: tuple[Identifier, ...]
    source: PhaseListSource
    why: dict[str, str]


class RunStarted(Event, tag="run_started"):
    """The run got a slot."""

    slot: int = 1


class RunInterrupted(Event, tag="run_interrupted"):
    """The daemon stopped while the run held a slot. It continues after the next start."""

    cause: Literal["shutdown", "crash"]


class WaitStarted(Event, tag="wait_started"):
    """The run holds no slot, and waits until a time or for what `detail` says. It replaces any earlier wait.
    `phase` is the one that was about to start, if any."""

    reason: WaitReason
    until: datetime | None
    detail: str
    behind: IssueRef | None = None
    phase: Identifier | None = None


class WaitEnded(Event, tag="wait_ended"):
    """The wait is over, but no slot is free yet."""


class RunResumed(Event, tag="run_resumed"):
    """The run got a slot again, after a wait or an interruption."""

    slot: int = 1


class CancelRequested(Event, tag="cancel_requested"):
    """The user asked for the run to stop. If it had stopped for approval, `rejects` is `plan` or `publish`."""

    rejects: ApprovalPoint | None = None


class IssueTaken(Event, tag="issue_taken"):
    """A person took the worktree over. No other issue is given the number `slot` meanwhile."""

    slot: int


class IssueReleased(Event, tag="issue_released"):
    """The person gave the worktree back. What is uncommitted there is to be committed with this subject."""

    subject: str = ""


class Approved(Event, tag="approved"):
    """A person approved the plan, or the publishing of this commit."""

    point: ApprovalPoint = msgspec.field(name="gate")
    commit: Identifier


class PromptSent(Event, tag="prompt_sent"):
    """The user has a message for the agent: a `directive`, a `query`, or a `change` that `loop` is to make."""

    id: Identifier
    kind: PromptKind
    text: str
    commenter: str = ""  # who wrote it, if it is from a comment

    def as_finding(self) -> Finding:
        """Return the message in the form that `loop` is given its work in.

        A stored `phase_started` is known to pass the message on by holding an equal finding, so the wording must stay.
        """
        introduction = "The maintainer says"
        if self.kind == "change":
            introduction = "The maintainer asks"
        return Finding("requirement_gap", f"{introduction}: {self.text}", "", "fix_now")


class PromptDelivered(Event, tag="prompt_delivered"):
    """The agent that is at work has taken that message in."""

    id: Identifier
    phase: Identifier


class PromptAnswered(Event, tag="prompt_answered"):
    """What the agent said next, after that query."""

    id: Identifier
    text: str


class EventsLost(Event, tag="events_lost"):
    """`repair` could not read `count` of the issue's events. 0 means that the number is unknown.
    No earlier check or review counts.
    The `run_enqueued` of each of the `rebuilt_runs` was lost, and a stand-in has taken its place."""

    count: int
    worktree: Identifier | None = None  # if it is still there
    rebuilt_runs: tuple[int, ...] = ()


class RunCompleted(Event, tag="run_completed"):
    """The run ended. `reservations` says what a person must still verify."""

    duration: float
    success: bool
    status: Outcome
    error: Failure | None = None
    reservations: tuple[str, ...] = ()


class IssueStatusChanged(Event, tag="issue_status_changed"):
    """Follows the event that changed the issue's status."""

    from_: Status | None = msgspec.field(name="from")
    to: Status

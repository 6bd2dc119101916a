"""What triage is given besides an issue's text, and what it recommends."""

from typing import Literal

from sequantd.model.refs import IssueRef
from sequantd.model.reports import SplitPart
from sequantd.model.value import Identifier, Value

Action = Literal["CLARIFY", "PARK", "CLOSE", "MERGE", "REWRITE", "PROCEED"]
Size = Literal["small", "medium", "large"]
WorkKind = Literal["issue", "run", "pull"]  # one that is triaged too, work of the daemon's, or an open pull request


class Threshold(Value):
    """The counts at which a measure gets a warning, and at which the issue is too large."""

    yellow: int
    red: int


class ScopeLimits(Value):
    """What the `scopeAssessment` settings resolve to."""

    skip_if_simple: bool
    simple_criteria: int  # a simple issue has at most this many
    simple_directories: int
    features: Threshold
    criteria: Threshold
    directories: Threshold
    files: Threshold


class RelatedIssue(Value):
    """An open or a recently closed issue with a similar title, which may be about the same thing."""

    ref: IssueRef
    state: str  # open, completed or dropped
    title: str
    body: str = ""  # its start


class TriageBrief(Value):
    """What makes a run one of triage."""

    commit: Identifier  # of the base
    related: tuple[RelatedIssue, ...] = ()
    limits: ScopeLimits | None = None


class Collision(Value):
    """Other work that touches some of an issue's files."""

    ref: IssueRef
    kind: WorkKind
    files: tuple[str, ...]


class Recommendation(Value, kw_only=True):
    """What to do with one issue, as `sequantctl triage --json` prints it."""

    ref: IssueRef
    issue: int | None
    title: str
    action: Action | None  # None if its triage failed
    reason: str
    need: str = ""  # for CLARIFY
    resume_after: str = ""  # for PARK
    merge_target: IssueRef | None = None  # for MERGE
    command: str = ""  # for the user to run: for CLOSE the clean-up, and for REWRITE the new start
    size: Size | None = None
    phases: tuple[str, ...] = ()
    quality_loop: bool = False
    split: tuple[SplitPart, ...] = ()
    files: tuple[str, ...] = ()
    collides_with: tuple[IssueRef, ...] = ()
    collisions: tuple[Collision, ...] = ()
    warnings: tuple[str, ...] = ()
    run: IssueRef | None = None  # the name for `logs` and `tail`, if an agent was asked
    commit: str | None = None  # that the agent saw
    comment: str | None = None  # its URL
    queued: bool = False


class Enqueue(Value):
    """One `sequantctl enqueue` that triage recommends."""

    issues: tuple[IssueRef, ...]
    phases: tuple[str, ...] | None = None  # None leaves them to the run
    link: Literal["stacked", "chain"] | None = None
    on: IssueRef | None = None  # work that is queued already, on which the first is built

    @property
    def arguments(self) -> tuple[IssueRef, ...]:
        """The issues that the command names. It leaves `on` as it is."""
        if self.on:
            return (self.on, *self.issues)
        return self.issues

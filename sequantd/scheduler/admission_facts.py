"""What `admit.py` decides from: a request to open runs, and all that was read for it."""

from datetime import datetime
from typing import Literal

from msgspec import field

from sequantd.model import events as ev
from sequantd.model.approvals import Approval
from sequantd.model.duplicates import Duplicate
from sequantd.model.issue import Issue, Target
from sequantd.model.options import Flags, Grouping, Options, Reaction
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Relations
from sequantd.model.reports import SpecReport
from sequantd.model.statuses import Cause
from sequantd.model.value import Value
from sequantd.scheduler.groups import Batches, Graph
from sequantd.workflow.state import State


class RunRequest(Value):
    """A request to open runs, from a command or from the poller. Each field after `cause` is for one cause."""

    cause: Cause
    group: Grouping = Grouping()  # enqueue
    batches: Batches = ()  # enqueue
    intake: ev.IntakeAdded | None = None  # enqueue, by the poller
    labelled_at: datetime | None = None  # enqueue, for an intake's label
    comment: ev.CommandReceived | None = None  # any cause that a comment can have. It is logged with the run
    start: str | None = None  # retry: its `--from`
    subject: str = ""  # release: of the commit
    message: ev.PromptSent | None = None  # prompt, and a retry or an approval that comes with a message
    shown: Approval | None = None  # approve
    reactions: tuple[Reaction, ...] = ()  # reaction


class NewRun(Value, kw_only=True):
    """An issue that is to get a run, and what was read for it."""

    ref: IssueRef
    previous: State | None  # when the command was found to be legal
    issue: Issue
    target: Target
    flags: Flags
    options: Options  # as the flags and the settings give them
    base: str | None  # known to exist; None stands for the remote's default branch
    relations: Relations = Relations()  # those that it keeps of the previous run
    posted: SpecReport | None = None
    conventional_branch: str = ""  # the name that the conventions give, which the target may not have
    has_branch_template: bool = False
    lacks_write_access: bool = False  # and no setting says whether to post comments
    duplicates: tuple[Duplicate, ...] = ()  # looked for only when a person queues the issue
    notes: tuple[str, ...] = ()


class Skipped(Value):
    """An issue that the command leaves alone."""

    ref: IssueRef
    note: str


class Closed(Value):
    """An issue that is closed, which a chain goes on without."""

    ref: IssueRef


class StillLive(Value):
    """An issue that is released, and goes on in the run that it has."""

    ref: IssueRef


IssueFacts = NewRun | Skipped | Closed | StillLive

# `dropped` is closed without being done.
DependencyState = Literal["open", "completed", "dropped"]


class DependencyFacts(Value):
    """What the new runs' issues depend on."""

    named: dict[IssueRef, dict[IssueRef, DependencyState]] = field(default_factory=dict)  # by new run
    outside: Graph = field(default_factory=dict)  # what the dependencies that are not queued depend on in turn


class Facts(Value):
    """All that was read for one request."""

    issues: tuple[IssueFacts, ...]  # in the order given
    dependencies: DependencyFacts | None = None  # None if the command does not look at them

    # These were read from the log last, at one moment.
    states: dict[IssueRef, State] = field(default_factory=dict)  # of those `issues` that are in the log
    queue: Graph = field(default_factory=dict)  # what each live run waits for
    seq: int = 0

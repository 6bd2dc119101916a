"""What an actor can be told to do."""

from sequantd.workflow.events import CommentKind, Event, Outcome
from sequantd.workflow.failures import Failure
from sequantd.workflow.options import Service
from sequantd.workflow.reports import Finding
from sequantd.workflow.value import Value


class Prepare(Value):
    """Fetch, and make the worktree or take it up again."""


class Recover(Value):
    """Clear away what an interrupted step left half done."""


class Discard(Value):
    """Save the work under a backup ref, then remove the worktree and the branch."""


class StartService(Value):
    service: Service


class StopServices(Value):
    pass


class StandBy(Value):
    """Give up the slot, since a person has taken the issue."""


class Setup(Value):
    pass


class RunPhase(Value):
    phase: str
    iteration: int
    findings: tuple[Finding, ...] = ()
    attempt: int = 1
    resume: str | None = None  # the session to go on with


class Commit(Value):
    subject: str


class RunChecks(Value):
    pass


class CheckBase(Value):
    """Run the checks on the base, to tell whether a red one is the branch's doing."""


class TryTests(Value):
    """Run the checks with the branch's tests on the old source."""


class UndoMerge(Value):
    pass


class OpenGate(Value):
    pass


class Note(Value):
    """Log a decision."""

    event: Event


class UpdateBranch(Value):
    pass


class Push(Value):
    pass


class OpenPr(Value):
    pass


class Finish(Value):
    status: Outcome
    error: Failure | None = None
    reservations: tuple[str, ...] = ()


class PostComment(Value):
    kind: CommentKind
    ending: Finish | None = None  # what a `stopped` comment reports


RunsTheProject = Setup | RunPhase | Commit | RunChecks | Push  # the last through its hooks
OnTheBase = CheckBase | TryTests  # with services of its own
MayTakeLong = StartService | Setup | RunPhase | RunChecks | OnTheBase
OnTheWorktree = Discard | Prepare | Recover | UpdateBranch | UndoMerge | OpenGate
Action = OnTheWorktree | OnTheBase | StartService | RunsTheProject | OpenPr | PostComment
Step = Action | Note | StopServices | StandBy | Finish

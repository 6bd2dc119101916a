"""What an actor can be told to do.

A step's `stored_name` is what the log calls it when it fails, so it never changes.
"""

from typing import ClassVar

from sequantd.model.events import CommentKind, Event
from sequantd.model.failures import Failure
from sequantd.model.options import Service
from sequantd.model.phases import TRIAGE_PHASE, Phase, named
from sequantd.model.reports import Finding
from sequantd.model.statuses import Outcome
from sequantd.model.value import Value


class SearchDuplicates(Value):
    """Look for someone else's pull request that closes the issue."""

    stored_name: ClassVar[str] = "search_duplicates"

    before_pushing: str | None = None  # the commit; None at the start of a run


class PrepareWorktree(Value):
    """Fetch, and make the worktree or take it up again."""

    stored_name: ClassVar[str] = "prepare"


class Recover(Value):
    """Clear away what an interrupted step left half done."""

    stored_name: ClassVar[str] = "recover"


class Discard(Value):
    """Save the work under a backup ref, then remove the worktree and the branch."""

    stored_name: ClassVar[str] = "discard"


class StartService(Value):
    """Start one of the repository's services, and wait until it is ready."""

    stored_name: ClassVar[str] = "start_service"

    service: Service


class StopServices(Value):
    """Stop all of the issue's services."""

    stored_name: ClassVar[str] = "stop_services"


class StandBy(Value):
    """Give up the slot, since a person has taken the issue."""

    stored_name: ClassVar[str] = "stand_by"


class Setup(Value):
    """Run the `setup` commands in the worktree."""

    stored_name: ClassVar[str] = "setup"


class FetchAttachments(Value):
    """Download the images and files that the issue has."""

    stored_name: ClassVar[str] = "fetch_attachments"


class RunPhase(Value):
    """Run an agent for one attempt at a phase."""

    stored_name: ClassVar[str] = "run_phase"

    phase: str
    iteration: int
    findings: tuple[Finding, ...] = ()
    attempt: int = 1
    resume: str | None = None  # the session to go on with

    @property
    def kind(self) -> Phase:
        """What the agent returns, and which tools it gets."""
        return named(self.phase)


class Triage(RunPhase):
    """Run an agent for one attempt at triage, in the read-only checkout that all of a clone's triage shares."""

    stored_name: ClassVar[str] = "triage"

    @property
    def kind(self) -> Phase:
        return TRIAGE_PHASE


class Commit(Value):
    """Commit the pending change."""

    stored_name: ClassVar[str] = "commit"

    subject: str
    body: str = ""


class RunChecks(Value):
    """Run the `checks` on the branch."""

    stored_name: ClassVar[str] = "run_checks"


class RunChecksOnBase(Value):
    """Run the checks on the base, or take up the results that are kept for it."""

    stored_name: ClassVar[str] = "check_base"


class CompareFailures(Value):
    """Compare the red checks with the base's, and run again those that have new failures."""

    stored_name: ClassVar[str] = "compare_failures"


class RunEvidenceCommands(Value):
    """Run the criteria's evidence commands on the branch."""

    stored_name: ClassVar[str] = "run_evidence"


class RunEvidenceCommandsOnBase(Value):
    """Run the evidence commands that pass on the branch on the base."""

    stored_name: ClassVar[str] = "run_evidence_on_base"


class RunEvidenceCommandsBeforeWork(Value):
    """Run all the evidence commands on the base, before an agent has changed anything."""

    stored_name: ClassVar[str] = "run_evidence_before_work"


class RunBaseTests(Value):
    """Run the checks with the base's tests on the new source."""

    stored_name: ClassVar[str] = "try_base_tests"


class RunTestsOnOldSource(Value):
    """Run the checks with the branch's tests on the old source."""

    stored_name: ClassVar[str] = "try_tests"


class RevertHunks(Value):
    """Revert each hunk of source in turn, and see whether a test notices."""

    stored_name: ClassVar[str] = "revert_hunks"


class UndoMerge(Value):
    """Abort the merge that the merger phase did not resolve."""

    stored_name: ClassVar[str] = "undo_merge"


class OpenGate(Value):
    """Open the ready gate, noting whether the branch has anything to review."""

    stored_name: ClassVar[str] = "open_gate"


class RecordDecision(Value):
    """Log a decision that needs no action."""

    stored_name: ClassVar[str] = "note"

    event: Event


class UpdateBranch(Value):
    """Rebase or merge, so that the branch is up to date with its base and with the remote."""

    stored_name: ClassVar[str] = "update_branch"


class Push(Value):
    """Push the head."""

    stored_name: ClassVar[str] = "push"


class OpenPr(Value):
    """Open the pull request, or update its text."""

    stored_name: ClassVar[str] = "open_pr"


class Finish(Value):
    """End the run."""

    stored_name: ClassVar[str] = "finish"

    status: Outcome
    error: Failure | None = None
    reservations: tuple[str, ...] = ()


class PostComment(Value):
    """Post or edit one of the daemon's comments."""

    stored_name: ClassVar[str] = "post_comment"

    kind: CommentKind
    ending: Finish | None = None  # what a `stopped` comment reports


class CleanUp(Value):
    """Remove the worktree and the branch of a closed pull request, unless they hold something that it lacks."""

    stored_name: ClassVar[str] = "clean_up"


# The clean checkout has services of its own, since the worktree's would serve the worktree's code and data.
RunsOnBase = RunChecksOnBase | RunEvidenceCommandsOnBase | RunEvidenceCommandsBeforeWork
RunsInCleanCheckout = RunsOnBase | RunBaseTests | RunTestsOnOldSource | RevertHunks
RunsOnHead = RunChecks | CompareFailures | RunEvidenceCommands  # there too, unless the settings say otherwise
NeedsServices = Setup | RunPhase | Commit | RunsOnHead | Push  # the last through its hooks
MayTakeLong = FetchAttachments | StartService | Setup | RunPhase | RunsOnHead | RunsInCleanCheckout
ManagesWorktree = Discard | PrepareWorktree | Recover | UpdateBranch | UndoMerge | OpenGate
NeedsNoWorktree = SearchDuplicates | FetchAttachments | PostComment | Triage
OnlyUsesForge = SearchDuplicates | FetchAttachments | OpenPr | PostComment
# The steps that can fail, and that a cancel interrupts.
Action = ManagesWorktree | RunsInCleanCheckout | StartService | NeedsServices | OnlyUsesForge
Step = Action | RecordDecision | StopServices | StandBy | Finish | CleanUp

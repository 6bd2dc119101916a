"""The plan and the code: what has been written, and what is not committed yet."""

from typing import TYPE_CHECKING, Literal, Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.options import Options
from sequantd.model.phases import EXEC, LOOP, MERGER, SPEC
from sequantd.model.reports import ChangeReport, Finding, SpecReport
from sequantd.model.value import Value
from sequantd.workflow.state.run import CarryOver

if TYPE_CHECKING:
    from sequantd.workflow.state import State

BY_HAND = "hand"  # in place of a phase, for what a person wrote

# Why a change has no commit subject of its own. `conventions.py` has the subject for each.
DefaultSubject = Literal["unfinished", "by_hand"]


class PendingChange(Value):
    """What a phase or a person is writing, or has written, and that is not committed yet."""

    phase: str
    since: str  # the commit that it started from
    findings: tuple[Finding, ...] = ()  # that it is to fix
    has_message: bool = False  # one of those is a message from the user
    only_directives: bool = False  # all of those are, and none need lead to a change
    report: ChangeReport | None = None  # None until the phase has finished
    has_new_description: bool = False  # the report changes the pull request's title or description
    default_subject: DefaultSubject | None = None
    rejected: "PendingChange | None" = None  # the change that this one fixes, which could not be committed

    @property
    def by_hand(self) -> bool:
        """Whether a person wrote any of it."""
        if self.phase == BY_HAND:
            return True
        return self.rejected is not None and self.rejected.by_hand

    @property
    def subject(self) -> str:
        """The commit subject that its own report gives, if any."""
        if self.report is None:
            return ""
        return self.report.commit_subject.strip()

    @property
    def subject_source(self) -> "PendingChange":
        """This change or, if it has nothing to say about the commit subject, the change that it fixes."""
        if self.subject or self.default_subject or self.rejected is None:
            return self
        return self.rejected.subject_source

    def may_resume(self, options: Options) -> bool:
        """Whether its phase may go on. loop finishes what the user asked of it, whatever the options say."""
        return self.has_message or options.may_run(self.phase)

    def built_on(self, commit: str) -> "PendingChange":
        """Return the same change, counted from another commit."""
        if self.rejected:
            return replace(self, since=commit, rejected=self.rejected.built_on(commit))
        return replace(self, since=commit)

    def as_it_stands(self) -> "PendingChange | None":
        """Return the change to commit if its phase is not resumed. Half a merge is never committed."""
        if self.report:
            return self
        if self.rejected:
            return self.rejected
        if self.phase == MERGER:
            return None
        return replace(self, report=ChangeReport(summary=""), default_subject="unfinished")


class Implementation(Value):
    """How far the planning and the writing have got."""

    spec: SpecReport | None = None
    spec_was_posted: bool = False  # it was found on the issue, and spec did not write it
    plan_approved: bool = False
    skips_spec: bool = False  # a person, an import or `retry --from` has made spec unnecessary

    implemented: bool = False  # exec has finished, or a person has done its job
    only_preparation: bool = False  # the branch holds only what the phases before exec wrote
    phases_done: tuple[str, ...] = ()  # of those that write or inspect
    imported: bool = False  # from `sequant`, and not worked on since

    pending: PendingChange | None = None
    hook_failure: ev.HookRejected | None = None
    artifacts: ev.ArtifactsFound | None = None  # they keep `pending` from being committed
    artifact_rounds: int = 0  # how many commits in a row have met artifacts, in this run

    # For the pull request: the latest description or, while no phase has given one, the summary of each.
    summaries: tuple[str, ...] = ()
    has_description: bool = False
    titles: tuple[str, ...] = ()  # exec's commit subject, and each title that an agent has given since
    edited_by_hand: bool = False  # a person's changes were committed

    @property
    def pr_title(self) -> str:
        """The latest title, as an agent gave it."""
        return self.titles[-1] if self.titles else ""

    @property
    def has_new_description(self) -> bool:
        """Whether the pending change came with another title or description for the pull request."""
        return self.pending is not None and self.pending.has_new_description

    def is_new_description(self, report: ChangeReport) -> bool:
        """Return whether a report would change the pull request's title or description."""
        title = report.pr_title.strip()
        description = report.pr_description.strip()
        if title and title != self.pr_title:
            return True
        return bool(description) and (description,) != self.summaries

    def in_new_run(self, event: ev.RunEnqueued, carried: CarryOver) -> Self:
        after = replace(
            self,
            implemented=carried.implemented,
            skips_spec=carried.skips_spec,
            phases_done=carried.phases_done,
            imported=False,
            artifact_rounds=0,
        )
        if self.pending and carried.commits_as_is:
            after = replace(after, pending=self.pending.as_it_stands())
        if "commit_failure" in carried.dropped:
            after = replace(after, hook_failure=None, artifacts=None)
        if "branch" in carried.dropped:
            after = replace(after, summaries=(), has_description=False, titles=(), edited_by_hand=False)
        if "spec" in carried.dropped:
            after = replace(after, spec=None)
        if event.posted:
            after = replace(after, spec=event.posted, spec_was_posted=True)
        return after

    def apply(self, event: ev.Event, before: "State") -> Self:
        return self._apply_phases(event, before)._apply_worktree(event, before)

    def _apply_phases(self, event: ev.Event, before: "State") -> Self:
        pending = self.pending
        match event:
            case ev.PhaseCompleted(spec=SpecReport()):
                return replace(self, spec=event.spec, spec_was_posted=False, plan_approved=False)
            case ev.Approved(point="plan"):
                return replace(self, plan_approved=True)
            case ev.CancelRequested(rejects="plan"):
                return replace(self, spec=None, spec_was_posted=False, skips_spec=False)
            case ev.PhaseStarted(writes=True) if pending is None or pending.report:
                return self._with_new_change(event, before)
            case ev.PhaseCompleted(change=ChangeReport() as report) if pending:
                return self._with_finished_change(event.phase, pending, report)
            case ev.PhaseCompleted() if event.inspection:
                return replace(self, phases_done=(*self.phases_done, event.phase))
            case ev.PhaseFailed(category="no_changes" | "no_progress") if pending:
                return replace(self, pending=pending.rejected)
            case ev.PhaseFailed(category="not_needed" | "impossible", resumable=False) if pending:
                return replace(self, pending=pending.rejected)
            case ev.PhaseFailed(category="conflict") if event.phase == MERGER:
                return replace(self, pending=None)
            case ev.GateOpened(empty=None) if pending and not pending.may_resume(before.run.options):
                return replace(self, pending=pending.as_it_stands())
        return self

    def _apply_worktree(self, event: ev.Event, before: "State") -> Self:
        match event:
            case ev.WorkImported():
                return self._imported(event)
            case ev.WorktreeReady():
                imported_branch_is_gone = not before.tip.head and event.tip.files == 0
                return replace(
                    self,
                    implemented=self.implemented and not imported_branch_is_gone,
                    only_preparation=self.only_preparation and event.tip.head == before.tip.head,
                )
            case ev.HookRejected():
                return replace(self, hook_failure=event)
            case ev.ArtifactsFound():
                return replace(self, artifacts=event, artifact_rounds=self.artifact_rounds + 1)
            case ev.ChangesCommitted():
                return self._committed(event, before)
            case ev.ConflictFound():
                return replace(self, pending=PendingChange(MERGER, event.tip.head))
            case ev.WorktreeReattached(lost_commits=True):
                return self._with_lost_commits(event)
            case ev.IssueReleased():
                return self._released(event, before)
            case ev.WorktreeRemoved(with_branch=True):
                return replace(self, pending=None, artifacts=None)
            case ev.WorktreeRemoved():
                # What was not committed went with the worktree, so the phase that wrote it has to run again.
                lost = self.pending is not None and before.tip.files == 0
                implemented = self.implemented and not lost
                return replace(self, implemented=implemented, pending=None, hook_failure=None, artifacts=None)
        return self

    def _with_new_change(self, event: ev.PhaseStarted, before: "State") -> Self:
        """If a finished change is still pending, its commit failed, and this phase is to fix it."""
        since = before.tip.head
        if self.pending:
            since = self.pending.since
        change = PendingChange(
            event.phase,
            since,
            event.findings,
            has_message=before.inbox.holds_message(event.findings),
            only_directives=before.inbox.are_all_directives(event.findings),
            rejected=self.pending,
        )
        return replace(self, pending=change)

    def _with_finished_change(self, phase: str, pending: PendingChange, report: ChangeReport) -> Self:
        after = replace(
            self,
            pending=replace(
                pending, report=report, has_new_description=self.is_new_description(report), default_subject=None
            ),
            hook_failure=None,
            artifacts=None,
            phases_done=(*self.phases_done, phase),
        )
        if phase == EXEC:
            after = replace(after, implemented=True, edited_by_hand=False)
        if phase == EXEC and not self.has_description:
            after = replace(after, summaries=(), titles=(report.commit_subject.strip(),))
        return after._described_by(report)

    def _described_by(self, report: ChangeReport) -> Self:
        titles = self.titles
        if report.pr_title.strip():
            titles += (report.pr_title.strip(),)
        description = report.pr_description.strip()
        if description:
            return replace(self, titles=titles, summaries=(description,), has_description=True)
        if self.has_description:
            return replace(self, titles=titles)  # qa checks that it still holds
        return replace(self, titles=titles, summaries=(*self.summaries, report.summary))

    def _committed(self, event: ev.ChangesCommitted, before: "State") -> Self:
        after = self
        pending = self.pending
        if pending and pending.by_hand:
            after = after._with_changes_by_hand(event, pending, before)
        if pending and event.tip.head == pending.since:
            after = after._without_summary_of(pending, before)

        before_exec = not after.implemented and not (pending and pending.phase == EXEC)
        only_preparation = before_exec and (self.only_preparation or before.tip.files == 0)
        return replace(after, pending=None, only_preparation=only_preparation, artifact_rounds=0)

    def _with_changes_by_hand(self, event: ev.ChangesCommitted, pending: PendingChange, before: "State") -> Self:
        """What a person leaves on the branch takes the place of every phase that writes."""
        if event.tip.files == 0:
            return replace(self, implemented=False)
        return replace(
            self,
            implemented=True,
            skips_spec=True,
            phases_done=(*self.phases_done, *before.run.phases),
            edited_by_hand=self.edited_by_hand or event.tip.head != pending.since,
        )

    def _without_summary_of(self, pending: PendingChange, before: "State") -> Self:
        """A phase that only answered a reviewer or the user, and changed nothing, has no part in the summary."""
        if pending.report is None or self.has_description or pending.default_subject == "unfinished":
            return self
        only_answered = before.feedback.replies_are_due or pending.has_message or pending.has_new_description
        if pending.only_directives or (pending.phase == LOOP and only_answered):
            return replace(self, summaries=self.summaries[:-1])
        return self

    def _with_lost_commits(self, event: ev.WorktreeReattached) -> Self:
        """What the lost commits held is uncommitted again, together with any change that was."""
        pending = self.pending
        if pending is None or pending.phase == MERGER:
            pending = PendingChange(EXEC, event.tip.head, report=ChangeReport(summary=""))
        return replace(self, pending=pending.built_on(event.tip.head))

    def _released(self, event: ev.IssueReleased, before: "State") -> Self:
        """Whatever is uncommitted in the worktree is now the person's change."""
        since = before.tip.head
        subject = event.subject
        default_subject = None
        if self.pending:
            since = self.pending.since
        if self.pending and not subject:
            subject = self.pending.subject_source.subject
            default_subject = self.pending.subject_source.default_subject
        if self.implemented and not subject and not default_subject:
            default_subject = "by_hand"
        change = PendingChange(BY_HAND, since, report=ChangeReport("", subject), default_subject=default_subject)
        return replace(self, pending=change, hook_failure=None, artifacts=None)

    def _imported(self, event: ev.WorkImported) -> Self:
        completed = tuple(name for name, status in event.phases.items() if status == "completed")
        pending = None
        if event.tip and event.unfinished:
            pending = PendingChange(EXEC, event.tip.head)
        return replace(
            self,
            imported=True,
            skips_spec=SPEC in completed or EXEC in completed,
            implemented=EXEC in completed,
            phases_done=completed,
            pending=pending,
        )

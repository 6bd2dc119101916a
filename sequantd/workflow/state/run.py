"""What the present run was opened with."""

from datetime import datetime
from typing import Literal, Self

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.issue import Download, Issue, Target
from sequantd.model.options import Flags, Options, Reaction
from sequantd.model.relations import Dependency, Relations
from sequantd.model.reports import TriageReport
from sequantd.model.triage import TriageBrief
from sequantd.model.value import Value
from sequantd.workflow.phase_list import PhaseList, ends_before_exec, judges
from sequantd.workflow.state.duplicates import Duplicates

Droppable = Literal[
    "approval",  # of publishing a commit
    "branch",  # with its worktree and all that agents said about it; a backup is made first
    "checks",
    "commit_failure",  # a hook's rejection, or artifacts
    "experiments",  # the base's tests on the new source, the new tests on the old source, and the reverted hunks
    "gate",
    "messages",  # the user's, once an agent has read them
    "notes",  # findings that are only for the reader, and flaky checks
    "open_feedback",  # review comments and CI failures that loop has not answered
    "phase_statuses",
    "rate_limit_waits",
    "review",
    "setup",
    "spec",
]


class CarryOver(Value):
    """What a new run keeps of earlier runs. `carry_over.py` decides it, and each sub-state applies its part."""

    dropped: frozenset[Droppable] = frozenset()
    commits_as_is: bool = False  # an unfinished change is committed, and its phase is not resumed
    implemented: bool = False
    skips_spec: bool = False
    phases_done: tuple[str, ...] = ()
    inspections: tuple[str, ...] = ()  # the phases whose inspections still hold
    repeated: tuple[str, ...] = ()  # the phases that have to run again
    keeps_position: bool = False  # in the queue
    keeps_iterations: bool = False  # the count goes on, and does not start again
    keeps_attempt: bool = False  # and so its session
    keeps_gate_open: bool = False
    keeps_reaction_counts: bool = False


class Run(Value):
    """The issue's text, the options and the phases of the present run."""

    number: int
    position: int  # in the queue
    issue: Issue
    target: Target
    flags: Flags
    options: Options
    relations: Relations = Relations()  # with the dependencies that still block it
    reactions: tuple[Reaction, ...] = ()  # the news that opened it
    opened: datetime | None = None
    chosen: ev.PhasesChosen | None = None
    without_mcp: bool = False
    downloads: tuple[Download, ...] = ()  # of the issue's attachments
    triage: TriageBrief | None = None  # if the run only triages the issue
    triage_report: TriageReport | None = None
    duplicates: Duplicates = Duplicates()

    @classmethod
    def opened_by(cls, event: ev.RunEnqueued, time: datetime, *, number: int, position: int) -> Self:
        return cls(
            number=number,
            position=position,
            issue=event.issue,
            target=event.target,
            flags=event.flags,
            options=event.options,
            relations=event.relations,
            reactions=event.reactions,
            opened=time,
            triage=event.triage,
            duplicates=Duplicates(event.on_duplicate, event.duplicates),
        )

    @property
    def phases(self) -> PhaseList:
        """The chosen phases, or until they are chosen those of the options."""
        if self.chosen:
            return self.chosen.phases
        return self.options.phases

    @property
    def mcp(self) -> tuple[str, ...]:
        """The names of the MCP servers that agents get."""
        if self.without_mcp:
            return ()
        return self.options.mcp

    @property
    def left_out(self) -> tuple[str, ...]:
        """What belongs to the issue and is not given to the agent, each with why."""
        failed = [f"the attachment {each.attachment.name}: {each.error}" for each in self.downloads if each.error]
        return (*self.issue.background.left_out, *failed)

    @property
    def judges(self) -> PhaseList:
        """The phases that inspect the finished change before qa does."""
        return judges(self.phases, self.options)

    @property
    def ends_before_exec(self) -> bool:
        """Whether the run ends before exec, so that there is nothing to check or publish."""
        return ends_before_exec(self.phases, self.options)

    def apply(self, event: ev.Event) -> Self:
        dependencies = self.relations.dependencies
        match event:
            case ev.PhasesChosen():
                return replace(self, chosen=event)
            case ev.AttachmentsFetched():
                return replace(self, downloads=event.downloads)
            case ev.PhaseCompleted() if event.triage:
                return replace(self, triage_report=event.triage)
            case ev.DuplicatesSearched():
                return replace(self, duplicates=self.duplicates.after(event))
            case ev.McpDropped():
                return replace(self, without_mcp=True)
            case ev.BaseRenamed() if self.options.base == event.old:
                return replace(self, options=replace(self.options, base=event.new))
            case ev.RunStarted():
                return self._blocked_by(())
            case ev.DependencyClosed(completed=True):
                met = Dependency(event.ref, "merged")
                return self._blocked_by(tuple(each for each in dependencies if each != met))
            case ev.ParentMerged():
                return self._blocked_by(tuple(each for each in dependencies if each.ref != event.ref))
            case ev.IssueWithdrawn():
                return replace(self, relations=replace(self.relations, label=None))
        return self

    def _blocked_by(self, dependencies: tuple[Dependency, ...]) -> Self:
        return replace(self, relations=replace(self.relations, dependencies=dependencies))

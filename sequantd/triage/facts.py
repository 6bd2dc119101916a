"""What triage decides from."""

from sequantd.model.failures import Category
from sequantd.model.issue import Issue
from sequantd.model.refs import IssueRef
from sequantd.model.reports import TriageReport
from sequantd.model.statuses import Status
from sequantd.model.triage import WorkKind
from sequantd.model.value import Value


class ClosingPull(Value, kw_only=True):
    """An open or merged pull request that closes the issue."""

    ref: IssueRef
    name: str  # in the forge's words
    author: str
    is_merged: bool = False
    is_ours: bool = False
    has_conflicts: bool = False
    commits_behind: int = 0


class OwnRun(Value, kw_only=True):
    """The daemon's latest run of the issue."""

    status: Status
    has_worktree: bool = False
    error: str = ""
    category: Category | None = None  # of the error
    is_of_present_text: bool = False  # the issue has not been edited, labelled or commented on since


class Answer(Value, kw_only=True):
    """What came of asking an agent: its report, or else why there is none."""

    run: IssueRef
    commit: str = ""  # that the agent saw
    report: TriageReport | None = None
    error: str = ""
    files: tuple[str, ...] = ()  # those of the report's that can be paths of the repository
    directories: int = 0  # of those files, without tests and documents
    unheeded: int = 0  # earlier reports, since the first of which the issue has had no run


class IssueFacts(Value, kw_only=True):
    """All that is known of one issue."""

    ref: IssueRef
    issue: Issue
    phases: tuple[str, ...]  # that `enqueue` would give it
    quality_loop: bool = True
    keeps_spec: bool = False  # the flags or the phases call for a plan, however small the issue is
    idle_days: int = 0
    own_run: OwnRun | None = None
    pulls: tuple[ClosingPull, ...] = ()
    waits_for: tuple[IssueRef, ...] = ()  # its open dependencies
    is_unvetted: bool = False  # an outsider can edit it, and the user has not named it
    is_confidential: bool = False
    answer: Answer | None = None  # None if the facts above settle its action


class Work(Value):
    """A change that is planned or under way."""

    ref: IssueRef
    kind: WorkKind
    files: frozenset[str]
    can_be_built_on: bool = False  # a run that a new one can be stacked on

"""What a request is about to log."""

from dataclasses import dataclass, field

from sequantd.model import events as ev
from sequantd.model.issue import Issue
from sequantd.model.refs import IssueRef, Repo
from sequantd.settings.run_files import RunFiles


@dataclass
class PendingRuns:
    """The runs that one request opens: all of them, or none."""

    refs: tuple[IssueRef, ...] = ()  # all that it named
    runs: dict[IssueRef, ev.RunEnqueued] = field(default_factory=dict)
    before: dict[IssueRef, ev.Event] = field(default_factory=dict)  # an approval or a release
    after: dict[IssueRef, ev.Event] = field(default_factory=dict)  # a dependency that will never be done
    message: ev.PromptSent | None = None  # for the one run
    closed: dict[IssueRef, ev.PrClosed | None] = field(default_factory=dict)  # each pull request, when its run was made
    digest: str | None = None  # of the text that an intake has found to be vouched for
    changed: tuple[IssueRef, ...] = ()  # once it is logged
    read_ahead: dict[IssueRef, Issue | Exception] = field(default_factory=dict)
    run_files_by_ref: dict[IssueRef, RunFiles] = field(default_factory=dict)
    shared: list[ev.Event] = field(default_factory=list)  # for the daemon's own stream
    notes: list[str] = field(default_factory=list)
    bases: dict[tuple[str, str | None, bool], str | None] = field(default_factory=dict)
    writable: dict[Repo, bool] = field(default_factory=dict)

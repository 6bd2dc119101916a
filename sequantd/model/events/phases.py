"""An agent's attempts."""

from datetime import datetime

from msgspec import field

from sequantd.model.events.base import Event, Interruption
from sequantd.model.failures import Category
from sequantd.model.options import Effort
from sequantd.model.reports import (
    Assessment,
    ChangedTest,
    ChangeReport,
    Finding,
    InspectionReport,
    SpecReport,
    TriageReport,
    Verdict,
)
from sequantd.model.results import Usage
from sequantd.model.value import Identifier


class PhaseEvent(Event):
    """What the events of an attempt share."""

    phase: Identifier
    iteration: int
    attempt: int


class PhaseStarted(PhaseEvent, tag="phase_started"):
    """An agent is about to start, or to resume its session. It is to fix `findings`, and is given `prompts`."""

    session: Identifier
    resumed: bool = False
    findings: tuple[Finding, ...] = ()
    driver: Identifier = ""
    directory: Identifier = ""
    writes: bool = False
    requested_model: str | None = None
    model: str | None = None
    effort: Effort | None = None
    escalated_from: Effort | None = None
    mcp: tuple[Identifier, ...] = ()
    sandboxed: bool = False
    message_ids: tuple[Identifier, ...] = field(
        default=(), name="prompts"
    )  # the user's, not yet delivered to any agent
    transcript: Identifier | None = None


class AgentSwitched(Event, tag="agent_switched"):
    """`fallback` takes the phase that starts next, since `agent` is at its provider's usage limit until `until`."""

    phase: Identifier
    iteration: int
    agent: Identifier
    fallback: Identifier
    until: datetime


class Progress(Event, tag="progress"):
    """A tool call of the agent, or a command of the daemon's."""

    text: str
    phase: Identifier | None = None
    iteration: int | None = None


class GuardRefused(Event, tag="guard_refused"):
    """The guard's `rule`, or Claude Code itself, did not let the agent do `text`. It was told why, and continues."""

    phase: Identifier
    iteration: int
    tool: str
    rule: str
    text: str


class PhaseEnded(PhaseEvent):
    """What the events that end an attempt share."""

    duration: float
    usage: Usage | None  # this attempt's alone; None if the agent never reported it
    session_usage: Usage | None = None  # the session's running total, against which the next attempt is reckoned
    effort_ignored: bool = False  # the model has no effort setting
    answered: bool = True  # False if the model gave this attempt no reply


class PhaseCompleted(PhaseEnded, tag="phase_completed"):
    """The agent finished. Its report is `spec`, `change`, `inspection` or `triage`; qa's is in `qa_verdict`."""

    spec: SpecReport | None = None
    change: ChangeReport | None = None
    inspection: InspectionReport | None = None
    triage: TriageReport | None = None


class PhaseFailed(PhaseEnded, tag="phase_failed", kw_only=True):
    """The agent failed, ran out of time, finished with nothing usable, or found the work `not_needed` or
    `impossible`. After those two, `resumable` says that a retry goes on from its files and its findings."""

    error: str
    category: Category
    remedy: str = ""
    output: str = ""
    will_retry: bool = False
    resumable: bool = False
    crashed: bool = False  # the agent's program did, and `category` is a guess from its output


class PhaseInterrupted(PhaseEnded, tag="phase_interrupted"):
    """Cut short, which is no failure. `cause` is `stopped`, `limit`, `budget`, `session_lost` or `mcp`."""

    cause: Interruption = "stopped"


class McpDropped(Event, tag="mcp_dropped"):
    """The agent could not start with the MCP servers, so the rest of the run goes without them."""

    error: str


class LimitHit(Event, tag="limit_hit"):
    """This issue ran into the usage limit. `wait` is the seconds that count against its `autoWaitMinutes`."""

    resets_at: datetime
    wait: float


class QaVerdict(Event, tag="qa_verdict"):
    """The review of a commit. `verdict` is the daemon's, and `claimed` is the reviewer's."""

    verdict: Verdict
    claimed: Verdict
    commit: Identifier
    iteration: int
    summary: str = ""
    criteria: tuple[Assessment, ...] = ()
    findings: tuple[Finding, ...] = ()
    suggestions: tuple[str, ...] = ()
    red_checks: tuple[Identifier, ...] = ()  # those that the reviewer saw failing, on the base too
    changed_tests: tuple[ChangedTest, ...] = ()

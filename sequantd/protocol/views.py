"""How an issue and the daemon stand now."""

from datetime import datetime
from typing import Any, Literal

from sequantd.model.events import GateClosed, PhaseStatus, PlanSource, Status
from sequantd.model.failures import Failure
from sequantd.model.options import Effort, Reaction, SandboxMode
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Dependency
from sequantd.model.reports import CriterionStatus, Finding, Verdict
from sequantd.model.results import CiOutcome, PullRequest, UsageWindow, Wait
from sequantd.model.value import Value


class PhaseView(Value):
    name: str
    status: PhaseStatus


class ModelView(Value):
    phase: str
    requested: str | None
    model: str | None
    effort: Effort | None


class CriterionView(Value):
    id: str
    description: str
    status: CriterionStatus
    evidence: str


class CheckView(Value):
    command: str
    outcome: str
    output_file: str | None


class IssueView(Value):
    ref: IssueRef
    issue: int | None
    title: str
    status: Status
    run: int
    phase: str | None
    phases: tuple[PhaseView, ...]
    criteria: tuple[CriterionView, ...]
    verdict: Verdict | None
    findings: tuple[Finding, ...]
    checks: tuple[CheckView, ...]
    reservations: tuple[str, ...]
    branch: str
    base: str | None
    worktree: str | None
    slot: int | None
    backups: tuple[str, ...]
    pr: PullRequest | None
    cost_usd: float
    unknown_cost_attempts: int
    started: datetime | None
    duration: float | None
    wait: Wait | None
    error: Failure | None
    next: str
    agent: str = "claude-code"
    plan_source: PlanSource | None = None
    models: tuple[ModelView, ...] = ()
    mcp: tuple[str, ...] = ()
    gate: GateClosed | None = None
    imported: bool = False
    priority: int = 0
    waits_for: tuple[Dependency, ...] = ()
    follows: IssueRef | None = None
    ci: CiOutcome | None = None
    reactions: tuple[Reaction, ...] = ()
    resolved: datetime | None = None
    url: str | None = None
    checkout: str = ""
    unread: tuple[str, ...] = ()


class EventView(Value, omit_defaults=True):
    seq: int
    time: str
    ref: IssueRef | None
    issue: int | None
    run: int | None
    type: str
    data: dict[str, Any]
    ambiguous: bool = False  # its issue's number is not enough, since the log holds several repositories

    @property
    def name(self) -> str:
        if self.ref is None:
            return "daemon"
        return self.ref if self.ambiguous else self.ref.short_name


class SignIn(Value):
    kind: Literal["api_key", "subscription", "cloud", "stored"]
    description: str
    cost_is_estimate: bool


class DaemonView(Value):
    sign_in: SignIn
    paused: bool  # by the user, or held
    hold: Failure | None
    limited_until: datetime | None
    windows: tuple[UsageWindow, ...]
    spent_today_usd: float
    daily_budget_usd: float | None
    storage_fault: str | None
    sandbox: SandboxMode = "off"
    sandbox_fault: str | None = None
    poll_faults: tuple[str, ...] = ()
    last_poll: datetime | None = None
    notify_faults: tuple[str, ...] = ()

"""The parts of replies that describe an issue, an event or the daemon."""

from datetime import datetime
from typing import Any, Literal

from msgspec import field

from sequantd.model.approvals import Approval
from sequantd.model.duplicates import Duplicate
from sequantd.model.evidence import EvidenceLine
from sequantd.model.failures import Failure
from sequantd.model.forge_words import DEFAULT_WORDS, ForgeWords
from sequantd.model.hosts import Refusal
from sequantd.model.options import Effort, Policy, Reaction, SandboxMode
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Dependency
from sequantd.model.reports import CriterionStatus, Finding, Verdict
from sequantd.model.results import CiOutcome, PullRequest, UsageWindow, Wait
from sequantd.model.statuses import GateReason, PhaseListSource, PhaseStatus, Status
from sequantd.model.value import Value


class PhaseView(Value):
    """A phase and its status."""

    name: str
    status: PhaseStatus


class ModelView(Value):
    """The model and effort that a phase runs with."""

    phase: str
    requested: str | None
    model: str | None
    effort: Effort | None


class SwitchView(Value):
    """A phase that `fallback` took, since `agent` was at its usage limit until `until`."""

    phase: str
    iteration: int
    agent: str
    fallback: str
    until: datetime


class CriterionView(Value):
    """An acceptance criterion, and what the latest review made of it."""

    id: str
    description: str
    status: CriterionStatus
    evidence: str
    proposed: bool = False  # by spec, since the issue states none or only some could be read


class CheckView(Value):
    """A check command and its latest outcome."""

    command: str
    outcome: str
    output_file: str | None


class HostView(Value):
    """A host that a sandbox asked for. `entry` is what `sandbox.allowHosts` needs to allow it."""

    host: str
    port: int
    entry: str
    allowed_by: str | None = None  # `sandbox.allowHosts`, or the package manager whose registry it is
    address: str | None = None  # the one that was refused, if the name itself is allowed

    @classmethod
    def refused(cls, refusal: Refusal) -> "HostView":
        return cls(refusal.host.name, refusal.host.port, refusal.entry, address=refusal.address)


class GateView(Value, tag="gate_closed"):
    """The ready gate's report. `passes` counts its reviews, and `tokens` its input and output."""

    ready: bool
    reason: GateReason
    policy: Policy
    passes: int
    tokens: int
    verdict: Verdict | None
    fixed: tuple[Finding, ...]
    remaining: tuple[Finding, ...]


class IssueView(Value):
    """The present state of an issue, as `sequantctl status --json` prints it."""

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
    next: str  # advice on what to do
    agent: str = "claude-code"
    plan_source: PhaseListSource | None = None
    models: tuple[ModelView, ...] = ()
    mcp: tuple[str, ...] = ()
    gate: GateView | None = None
    imported: bool = False
    priority: int = 0
    waits_for: tuple[Dependency, ...] = ()
    follows: IssueRef | None = None  # the issue whose branch this one is built on
    ci: CiOutcome | None = None
    reactions: tuple[Reaction, ...] = ()
    resolved: datetime | None = None  # when it was merged or abandoned
    url: str | None = None
    checkout: str = ""
    unread: tuple[str, ...] = ()  # messages from `sequantctl prompt` that no agent has read
    read_first: tuple[EvidenceLine, ...] = ()  # the warnings among the evidence
    evidence: tuple[EvidenceLine, ...] = ()  # the rest of it
    adopted: bool = False  # it is a person's pull request, and `issue` is the number of that
    left_out: tuple[str, ...] = ()  # what belongs to the issue and is not given to the agent
    forge_refusals: tuple[str, ...] = ()  # what the forge refused, such as a label, while the run went on
    approval: Approval | None = None  # the plan or the commit that waits for approval
    max_cost_usd: float | None = None  # the limit on `cost_usd`
    refused_hosts: tuple[HostView, ...] = ()  # by the network allow-list, in this run
    phase_agents: dict[str, str] = field(default_factory=dict)  # of the phases that do not have `agent`
    fallback_agent: str | None = None
    phase_agent: str | None = None  # that of `phase`
    switches: tuple[SwitchView, ...] = ()  # to the fallback, in this run
    written_by: tuple[str, ...] = ()  # the agents whose work is on the branch
    reviewed_by: str | None = None  # the agent that gave `verdict`
    forge: ForgeWords = DEFAULT_WORDS  # what its forge calls itself and its pull requests
    duplicates: tuple[Duplicate, ...] = ()  # other people's pull requests that close the issue


class EventView(Value, omit_defaults=True):
    """One event of the log. `ref` is None for an event of the daemon itself."""

    seq: int
    time: str
    ref: IssueRef | None
    issue: int | None
    run: int | None
    type: str
    data: dict[str, Any]
    ambiguous: bool = False  # its issue's number is not enough, since the log holds several repositories
    forge: ForgeWords | None = None  # the words of its issue's forge, unless they are the default

    @property
    def name(self) -> str:
        """What to call the event's stream when showing it."""
        if self.ref is None:
            return "daemon"
        if self.ambiguous:
            return self.ref
        return self.ref.short_name


class SignIn(Value):
    """How the agent authenticates."""

    kind: Literal["api_key", "subscription", "cloud", "stored"]
    description: str
    cost_is_estimate: bool


class ProviderView(Value):
    """What is known of one provider's account, which all of its agents share."""

    name: str
    limited_until: datetime | None
    windows: tuple[UsageWindow, ...]
    hold: Failure | None = None


class DaemonView(Value):
    """The present state of the daemon, and any problems that it has."""

    sign_in: SignIn
    paused: bool  # by the user, or held
    hold: Failure | None  # the failure that stopped the whole queue
    limited_until: datetime | None  # when all work goes on after a usage limit
    windows: tuple[UsageWindow, ...]  # Anthropic's
    spent_today_usd: float
    daily_budget_usd: float | None
    storage_fault: str | None
    sandbox: SandboxMode = "off"
    sandbox_fault: str | None = None
    poll_faults: tuple[str, ...] = ()
    last_poll: datetime | None = None
    notify_faults: tuple[str, ...] = ()
    providers: tuple[ProviderView, ...] = ()
    unknown_cost_attempts: int = 0  # today's, which `spent_today_usd` leaves out

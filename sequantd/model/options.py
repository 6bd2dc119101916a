"""What a user asked of a run, and what that resolved to."""

from typing import Annotated, Literal

from msgspec import Meta, field

from sequantd.model.phases import AS_NEEDED, DEFAULT_PHASES, LOOP, PHASES
from sequantd.model.value import Identifier, Value

Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]
Name = Annotated[Identifier, Meta(min_length=1, pattern=r"^[^\x00]*$")]
ApprovalPoint = Literal["plan", "publish"]
Policy = Literal["ac", "a-plus"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
Agent = Literal["claude-code", "aider", "codex", "opencode", "gemini", "acp"]
SandboxMode = Literal["auto", "required", "off"]
NetworkMode = Literal["open", "allowlist"]
Reaction = Literal["ci", "reviews", "conflicts", "pushes", "restacks", "answers"]

DEFAULT_AGENT: Agent = "claude-code"
EVERY_PHASE = "*"  # as a key of `--models` and `--efforts`
# Where a run can be told to start, apart from at a phase.
FROM_SETUP = "setup"
FROM_CHECKS = "checks"
FROM_GATE = "gate"
FRESH = "fresh"


class Flags(Value, omit_defaults=True, forbid_unknown_fields=True):
    """The flags that a user gave for a run. None leaves the choice to the settings."""

    phases: tuple[Identifier, ...] | None = None
    quality_loop: bool | None = None
    max_iterations: Count | None = None
    base: Name | None = None
    rebase: bool | None = None
    pr: bool | None = None
    draft: bool | None = None
    timeout: Count | None = None
    retry: bool | None = None
    auto_wait: Annotated[int, Meta(ge=0, le=1_000_000_000)] | None = None
    max_cost: Annotated[float, Meta(gt=0, le=1_000_000_000)] | None = None
    approve: tuple[ApprovalPoint, ...] | None = None
    testgen: bool | None = None
    security_review: bool | None = None
    ready_gate: bool | None = None
    policy: Policy | None = None
    budget: Count | None = None
    agent: Agent | None = None
    phase_agents: dict[Identifier, Agent] | None = None  # in place of `agent`, by phase
    models: dict[Identifier, Name] | None = None
    efforts: dict[Identifier, Effort] | None = None
    escalate_effort: bool | None = None
    mcp: bool | None = None
    smart_tests: bool | None = None
    priority: Annotated[int, Meta(ge=-1_000_000_000, le=1_000_000_000)] | None = None
    ignore_dependencies: bool | None = None
    reactions: bool | None = None


class Grouping(Value, omit_defaults=True, forbid_unknown_fields=True):
    """The flags that say how the issues of one request relate."""

    sequential: bool | None = None
    concurrency: Count | None = None
    batches: tuple[Annotated[tuple[Name, ...], Meta(min_length=1)], ...] = ()
    chain: bool = False
    stacked: bool = False
    strict_preflight: bool = False

    @property
    def chained(self) -> bool:
        return self.chain or self.stacked


class Assignment(Value, omit_defaults=True):
    """An agent, and the model that it uses for a phase."""

    agent: Agent
    requested_model: Identifier | None = None  # perhaps a role
    model: Identifier | None = None  # None leaves it to the agent


class PhaseConfig(Value, omit_defaults=True):
    """A phase's settings in one run."""

    name: Identifier
    labels: tuple[Identifier, ...] = ()
    always: bool = False  # a repository's own, which no label is needed for
    own_prompt: bool = False  # the repository has a say in it, which is kept beside the log
    requested_model: Identifier | None = None  # perhaps a role
    model: Identifier | None = None
    effort: Effort | None = None
    why_unusable: str | None = field(default=None, name="fault")
    agent: Agent | None = None  # None: the run's
    fallback: Assignment | None = None  # starts the phase while the agent's provider is at its usage limit


class ReadyGate(Value):
    """The ready gate's settings."""

    policy: Policy = "ac"
    budget: int | None = None  # of input and output tokens


class Price(Value):
    """What a model costs, in US dollars for a million tokens."""

    input: float
    cached_input: float
    output: float


class AgentSettings(Value):
    """The settings of an agent that the user has installed. Each driver reads those that it has a use for."""

    command: Identifier = "aider"  # the first logs with these settings knew no other agent
    edit_format: Identifier | None = None
    extra_args: tuple[Identifier, ...] = ()
    prices: dict[Identifier, Price] = field(default_factory=dict)  # by model
    pass_env: tuple[Identifier, ...] = ()  # the daemon's variables that only this agent gets
    read: tuple[Identifier, ...] = ()  # the paths that only this agent is shown


class Service(Value):
    """A program, such as a database, that runs beside the agent and the checks."""

    name: Identifier
    up: Identifier
    ready: Identifier | None = None
    down: Identifier | None = None
    timeout: float = 120
    after_setup: bool = False


class Conventions(Value):
    """The repository's templates for commits and pull requests."""

    commit_subject: Identifier = "{subject}"
    pr_title: Identifier | None = None  # None: a conventional one
    sign_off: bool = False


class Confinement(Value, omit_defaults=True):
    """A run's sandbox settings."""

    mode: SandboxMode | None = None  # None: the daemon's
    read: tuple[Identifier, ...] = ()
    write: tuple[Identifier, ...] = ()
    services: bool = False
    network: NetworkMode = "open"
    allow_hosts: tuple[Identifier, ...] = ()
    memory_mb: int | None = None
    processes: int | None = None
    refused_hosts: tuple[Identifier, ...] = ()  # entries that nothing can allow: in a backtest, the forge's

    @property
    def has_allow_list(self) -> bool:
        return self.network == "allowlist"

    @property
    def has_limits(self) -> bool:
        return self.memory_mb is not None or self.processes is not None


class CommitLimits(Value):
    """What is too large or too much for one commit."""

    max_file_mb: float = 10
    max_files: int = 1000  # new ones
    allow: tuple[Identifier, ...] = ()  # patterns of the files that no limit applies to


class EvidenceOptions(Value):
    """How the change is put to the test. All of it is off for a stored run that has no such settings."""

    clean_checkout: bool = False
    base_tests: bool = False
    commands: bool = False
    revert_seconds: float = 0
    reruns: int = 0
    rebuild: tuple[Identifier, ...] | None = None  # None: the setup commands that look like a build


class TrustOptions(Value):
    """Whose text counts, besides that of people with write access."""

    users: tuple[Identifier, ...] = ()
    bots: tuple[Identifier, ...] = ()  # only in reviews
    author_comments: bool = False  # those of the author, whenever they were written


WRITE_ACCESS_ONLY = TrustOptions()


class PullRequestOptions(Value):
    """How a pull request is brought to people's attention."""

    labels: tuple[Identifier, ...] = ()
    reviewers: tuple[Identifier, ...] = ()
    ignore_checks: tuple[Identifier, ...] = ()  # patterns of the names of CI jobs
    max_unreviewed: int | None = None
    status_labels: bool = False


class Options(Value):
    """What a run's flags and settings resolved to when it opened. It is stored flat, in `run_enqueued`."""

    phases: tuple[Identifier, ...] = DEFAULT_PHASES  # unless `--phases` gave them, spec may add to them
    quality_loop: bool = True
    max_iterations: int = 3
    base: Identifier | None = None  # None: the remote's default branch
    rebase: bool = True
    pr: bool = True
    draft: bool = False
    timeout: float = 1800
    setup: tuple[Identifier, ...] | None = None  # None: by the worktree's lockfiles
    checks: tuple[Identifier, ...] = ()
    copy: tuple[Identifier, ...] = ()
    comments: bool = True
    retry: bool = True
    stall_timeout: float = 600
    auto_wait_minutes: float | None = None  # None, here and below: no limit
    max_cost_usd: float | None = None
    max_turns: int | None = None
    approve: tuple[ApprovalPoint, ...] = ()
    env: tuple[Identifier, ...] = ()  # only the names: the values are kept beside the log, where they can be deleted
    pass_env: tuple[Identifier, ...] = ()
    wrapper: Identifier | None = None
    slots: int | None = None  # how many of the repository's issues may work at once
    services: tuple[Service, ...] = ()  # in the order that they start
    conventions: Conventions = Conventions()
    phases_given: bool = field(default=False, name="given")  # by `--phases`
    detect_phases: bool = field(default=True, name="detect")  # labels and spec may add phases
    flagged: tuple[Identifier, ...] = ()  # by `--testgen` and `--security-review`
    # Every phase that the repository has, whether or not the run uses it.
    catalogue: tuple[PhaseConfig, ...] = tuple(PhaseConfig(name, phase.labels) for name, phase in PHASES.items())
    agent: Agent = DEFAULT_AGENT
    fallback_agent: Agent | None = None
    # The settings of each agent that the run may use, under the agent's name.
    aider: AgentSettings | None = None
    codex: AgentSettings | None = None
    opencode: AgentSettings | None = None
    gemini: AgentSettings | None = None
    acp: AgentSettings | None = None
    escalate_effort: bool = False
    mcp: tuple[Identifier, ...] = ()  # only the names, as with `env`
    smart_tests: bool = True
    ready_gate: ReadyGate | None = None
    test_paths: tuple[Identifier, ...] = ()
    tests_on_old_source: bool = field(default=True, name="try_tests")  # run the new tests there
    reactions: dict[Reaction, int] = field(default_factory=dict)  # the limit of each that is on
    sandbox: Confinement = Confinement()
    allowed_secrets: tuple[Identifier, ...] = ()  # patterns of the files that are not searched for keys
    commit: CommitLimits = CommitLimits()
    test_reports: tuple[Identifier, ...] = ()  # patterns of JUnit files
    evidence: EvidenceOptions = EvidenceOptions()
    trust: TrustOptions = WRITE_ACCESS_ONLY
    pull_request: PullRequestOptions = PullRequestOptions()
    # These two have no setting. They are off only for stored runs that were opened without them.
    commands_before_work: bool = False  # the evidence commands run on the base before an agent changes anything
    stops_on_repeat: bool = False  # a criterion that fails twice running for the same reason ends the loop

    @property
    def commands(self) -> tuple[str, ...]:
        """Every shell command that the user has configured."""
        commands = [self.wrapper, *(self.setup or ()), *(self.evidence.rebuild or ()), *self.checks]
        for service in self.services:
            commands += [service.up, service.ready, service.down]
        return tuple(command for command in commands if command)

    @property
    def order(self) -> tuple[str, ...]:
        """Every phase that a run can have, in the order that they run."""
        return tuple(config.name for config in self.catalogue if config.name not in AS_NEEDED)

    def config_of(self, phase: str) -> PhaseConfig:
        """Return a phase's settings in this run."""
        for config in self.catalogue:
            if config.name == phase:
                return config
        return PhaseConfig(phase)

    def assignment_of(self, phase: str) -> Assignment:
        """Return a phase's own agent and model."""
        config = self.config_of(phase)
        return Assignment(config.agent or self.agent, config.requested_model, config.model)

    def assignments_of(self, phase: str) -> tuple[Assignment, ...]:
        """Return a phase's own agent and model, and then those of its fallback if it has one."""
        fallback = self.config_of(phase).fallback
        if fallback:
            return self.assignment_of(phase), fallback
        return (self.assignment_of(phase),)

    @property
    def assignments(self) -> tuple[Assignment, ...]:
        """Every agent and model that may get a phase of this run."""
        phases = [config.name for config in self.catalogue if self.may_run(config.name)]
        return tuple(dict.fromkeys(each for phase in phases for each in self.assignments_of(phase)))

    @property
    def agents(self) -> tuple[Agent, ...]:
        """Every agent that may get a phase of this run."""
        return tuple(dict.fromkeys(each.agent for each in self.assignments))

    def settings_of(self, agent: str) -> AgentSettings | None:
        """Return an agent's own settings, if it has any."""
        settings: AgentSettings | None = getattr(self, agent, None)
        return settings

    def may_run(self, phase: str) -> bool:
        """Return whether the options allow a phase, whether or not the run has it."""
        if phase == LOOP:
            return self.quality_loop or self.ready_gate is not None
        if phase in AS_NEEDED:
            return True
        if self.phases_given:
            return phase in self.phases
        return phase in self.order

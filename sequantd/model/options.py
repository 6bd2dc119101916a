"""What a user asked of a run, and what that resolved to."""

from typing import Annotated, Literal

from msgspec import Meta, field

from sequantd.model.phases import AS_NEEDED, DEFAULT_PLAN, LOOP, PHASES
from sequantd.model.value import Identifier, Value

Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]
Name = Annotated[Identifier, Meta(min_length=1, pattern=r"^[^\x00]*$")]
ApprovalPoint = Literal["plan", "publish"]
Policy = Literal["ac", "a-plus"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
Agent = Literal["claude-code", "aider"]
SandboxMode = Literal["auto", "required", "off"]
Reaction = Literal["ci", "reviews", "conflicts", "pushes", "restacks", "answers"]

CLAUDE: Agent = "claude-code"
EVERY_PHASE = "*"  # as a key of `--models` and `--efforts`
# Where a run can be told to start, apart from at a phase.
FROM_SETUP, FROM_CHECKS, FROM_GATE, FRESH = "setup", "checks", "gate", "fresh"


class Flags(Value, omit_defaults=True, forbid_unknown_fields=True):
    """A run's flags. None leaves the choice to the settings."""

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


class PhaseSetup(Value, omit_defaults=True):
    """A phase as one run has it."""

    name: Identifier
    labels: tuple[Identifier, ...] = ()
    always: bool = False  # a repository's own, which no label is needed for
    own_prompt: bool = False  # the repository has a say in it, which is kept beside the log
    requested_model: Identifier | None = None  # perhaps a role
    model: Identifier | None = None
    effort: Effort | None = None
    fault: str | None = None  # why it could not run


class ReadyGate(Value):
    policy: Policy = "ac"
    budget: int | None = None  # of input and output tokens


class Aider(Value):
    command: Identifier = "aider"
    edit_format: Identifier | None = None
    extra_args: tuple[Identifier, ...] = ()


class Service(Value):
    name: Identifier
    up: Identifier
    ready: Identifier | None = None
    down: Identifier | None = None
    timeout: float = 120
    after_setup: bool = False


class Conventions(Value):
    commit_subject: Identifier = "{subject}"
    pr_title: Identifier | None = None  # None: a conventional one
    sign_off: bool = False


class Confinement(Value, omit_defaults=True):
    mode: SandboxMode | None = None  # None: the daemon's
    read: tuple[Identifier, ...] = ()
    write: tuple[Identifier, ...] = ()
    services: bool = False


class CommitLimits(Value):
    max_file_mb: float = 10
    max_files: int = 1000  # new ones
    allow: tuple[Identifier, ...] = ()  # patterns of the files that no limit applies to


class Options(Value):
    phases: tuple[Identifier, ...] = DEFAULT_PLAN  # unless they were `given`, spec may add to them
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
    slots: int | None = None
    services: tuple[Service, ...] = ()  # in the order that they start
    conventions: Conventions = Conventions()
    given: bool = False  # by `--phases`
    detect: bool = True  # labels and spec have a say in the plan
    flagged: tuple[Identifier, ...] = ()  # by `--testgen` and `--security-review`
    catalogue: tuple[PhaseSetup, ...] = tuple(PhaseSetup(name, phase.labels) for name, phase in PHASES.items())
    agent: Agent = CLAUDE
    aider: Aider | None = None
    escalate_effort: bool = False
    mcp: tuple[Identifier, ...] = ()  # only the names, as with `env`
    smart_tests: bool = True
    ready_gate: ReadyGate | None = None
    test_paths: tuple[Identifier, ...] = ()
    try_tests: bool = True  # on the old source
    reactions: dict[Reaction, int] = field(default_factory=dict)  # the bound of each that is on
    sandbox: Confinement = Confinement()
    allowed_secrets: tuple[Identifier, ...] = ()  # patterns of the files that are not searched for keys
    commit: CommitLimits = CommitLimits()

    @property
    def commands(self) -> tuple[str, ...]:
        of_services = (command for each in self.services for command in (each.up, each.ready, each.down))
        return tuple(filter(None, (self.wrapper, *(self.setup or ()), *self.checks, *of_services)))

    @property
    def order(self) -> tuple[str, ...]:
        """Every phase that a plan can hold."""
        return tuple(setup.name for setup in self.catalogue if setup.name not in AS_NEEDED)

    def setup_of(self, phase: str) -> PhaseSetup:
        return next((setup for setup in self.catalogue if setup.name == phase), PhaseSetup(phase))

    def may_run(self, phase: str) -> bool:
        if phase == LOOP:
            return self.quality_loop or self.ready_gate is not None
        return phase in (*AS_NEEDED, *(self.phases if self.given else self.order))

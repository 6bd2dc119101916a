"""What a user asked of a run, and what that resolved to."""

from typing import Annotated, Literal

from msgspec import Meta

from sequantd.workflow.phases import DEFAULT_PLAN, LOOP
from sequantd.workflow.value import Value

Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]
Name = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*$")]
Gate = Literal["plan", "publish"]
Start = Literal["setup", "spec", "exec", "checks", "qa", "fresh"]  # where a retry goes back to


class Flags(Value, omit_defaults=True, forbid_unknown_fields=True):
    """A run's flags. None leaves the choice to the settings."""

    phases: tuple[str, ...] | None = None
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
    approve: tuple[Gate, ...] | None = None


class Service(Value):
    name: str
    up: str
    ready: str | None = None
    down: str | None = None
    timeout: float = 120
    after_setup: bool = False


class Conventions(Value):
    commit_subject: str = "{subject}"
    pr_title: str | None = None  # None: a conventional one
    sign_off: bool = False


class Options(Value):
    phases: tuple[str, ...] = DEFAULT_PLAN
    quality_loop: bool = True
    max_iterations: int = 3
    base: str | None = None  # None: the remote's default branch
    rebase: bool = True
    pr: bool = True
    draft: bool = False
    timeout: float = 1800
    setup: tuple[str, ...] | None = None  # None: by the worktree's lockfiles
    checks: tuple[str, ...] = ()
    copy: tuple[str, ...] = ()
    comments: bool = True
    retry: bool = True
    stall_timeout: float = 600
    auto_wait_minutes: float | None = None  # None, here and below: no limit
    max_cost_usd: float | None = None
    max_turns: int | None = None
    approve: tuple[Gate, ...] = ()
    env: tuple[str, ...] = ()  # only the names: the values are kept beside the log, where they can be deleted
    pass_env: tuple[str, ...] = ()
    wrapper: str | None = None
    slots: int | None = None
    services: tuple[Service, ...] = ()  # in the order that they start
    conventions: Conventions = Conventions()

    @property
    def commands(self) -> tuple[str, ...]:
        of_services = (command for each in self.services for command in (each.up, each.ready, each.down))
        return tuple(filter(None, (self.wrapper, *(self.setup or ()), *self.checks, *of_services)))

    def allows(self, phase: str) -> bool:
        return self.quality_loop if phase == LOOP else phase in self.phases

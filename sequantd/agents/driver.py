"""What the daemon asks of any coding agent."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from sequantd.model.options import Aider, Effort, Options
from sequantd.model.phases import Phase
from sequantd.model.reports import Report
from sequantd.model.results import RateLimit, Usage, UsageWindow
from sequantd.process.sandbox.bubblewrap import Sandbox
from sequantd.protocol import Diagnosis


@dataclass(frozen=True)
class Bounds:
    """What the guard is to know."""

    is_tracked: Callable[[str], Awaitable[bool]]  # on the base, and so no secret
    checkout: Path
    private: tuple[Path, ...]  # the daemon's
    readable: tuple[Path, ...] = ()  # by the user's settings
    writable: tuple[Path, ...] = ()
    git_dir: Path | None = None  # the one that all worktrees of the clone share
    branch: str = ""  # the issue's
    sandboxed: bool = False  # then the agent's refs, stash and git config are private


@dataclass(frozen=True)
class Job:
    phase: Phase
    prompt: str
    worktree: Path
    env: Mapping[str, str]
    session: str
    resume: bool
    bounds: Bounds
    sandbox: Sandbox | None = None
    command_timeout: float | None = None  # seconds, as for a check
    max_cost: float | None = None
    max_turns: int | None = None
    wrapper: str | None = None
    model: str | None = None
    effort: Effort | None = None
    mcp: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    aider: Aider | None = None
    files: Sequence[str] = ()  # the repository's, for an agent that cannot look for itself


@dataclass(frozen=True)
class Answer:
    report: Report | None  # None if the agent ended without one
    text: str = ""  # all that it said


@dataclass(frozen=True)
class Message:
    """From the user, to an agent that is at work."""

    id: str
    text: str
    only_asks: bool


class Observer(Protocol):
    def alive(self) -> None:
        """The agent was started, or sent anything at all."""

    def answered(self) -> None:
        """The model replied."""

    def ignores_effort(self) -> None: ...

    def rejected(self, rejection: RateLimit) -> None: ...

    def windows(self, windows: tuple[UsageWindow, ...]) -> None: ...

    def progress(self, text: str) -> None: ...

    def said(self, text: str) -> None:
        """The model's own words."""

    def transcribe(self, heading: str, text: str) -> None:
        """A tool's call or its result."""

    async def next_message(self) -> Message:
        """Waits for one. A driver that cannot pass them on does not ask, and they are kept for the next phase."""

    def delivered(self, message: Message) -> None: ...

    def refused(self, tool: str, rule: str, text: str) -> None: ...

    def usage(self, total: Usage) -> None:
        """The session's running total. It comes this way so that a failed or cancelled job still has one."""


class SessionLost(Exception):
    """The session to resume does not exist."""


class Driver(Protocol):
    has_sessions: bool

    async def check(self, options: Options, env: Mapping[str, str], checkout: Path) -> None:
        """Raises `UserError` unless the agent can start. It costs no tokens."""

    async def diagnose(self, name: str) -> Diagnosis:
        """Whether it is signed in. It costs no tokens."""

    async def run(self, job: Job, observer: Observer) -> Answer:
        """Raises `StepError` or `SessionLost`. However it ends, no process of the job is left."""

    async def attach(self, session: str) -> tuple[list[str], dict[str, str]]:
        """The command with which a person goes on in a session, and the variables that it needs to find that."""

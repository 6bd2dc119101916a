"""The interface between the daemon and a coding agent.

The daemon gives a `Driver` a `Job`. The driver reports to an `Observer` while the agent works, and returns an `Answer`.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from sequantd.model.options import AgentSettings, Effort, Options
from sequantd.model.phases import Phase
from sequantd.model.reports import Report
from sequantd.model.results import RateLimit, Usage, UsageWindow
from sequantd.network.private_network import PrivateNetwork
from sequantd.process.environment import Environment
from sequantd.protocol import Diagnosis


@dataclass(frozen=True)
class GuardScope:
    """What the guard needs to know to allow or refuse an agent's tool calls."""

    is_tracked: Callable[[str], Awaitable[bool]]  # whether a file is on the base, and so is no secret
    checkout: Path  # the user's
    private: tuple[Path, ...]  # the daemon's own directories
    readable: tuple[Path, ...] = ()  # by the user's settings
    writable: tuple[Path, ...] = ()
    git_dir: Path | None = None  # the one that all worktrees of the clone share
    branch: str = ""  # the issue's
    sandboxed: bool = False  # then the agent's refs, stash and git config are private


@dataclass(frozen=True, kw_only=True)
class Job:
    """Everything that an agent is given for one attempt at a phase."""

    phase: Phase
    prompt: str
    standing: str = ""  # what the model must see in every request, even of a resumed or compacted session
    parts: frozenset[str] = frozenset()  # the names of the prompt's parts, for a driver that adds text of its own
    worktree: Path
    environment: Environment
    network: PrivateNetwork | None = None  # the sandbox's, if it has the allow-list. The driver opens the model's way
    sealed: bool = False  # in a backtest: no setting may add a tool that gets round the allow-list
    session: str  # our name for it. A driver whose agent chooses its own keeps that with the session's files
    resume: bool  # whether `session` exists already
    guard_scope: GuardScope
    command_timeout: float | None = None  # in seconds, for each shell command
    max_cost: float | None = None  # in US dollars
    max_turns: int | None = None
    model: str | None = None
    effort: Effort | None = None
    mcp: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # the servers, by name
    agent_settings: AgentSettings | None = None  # those that only this agent has
    files: Sequence[str] = ()  # the repository's, for an agent that has no shell to list them with

    @property
    def env(self) -> Mapping[str, str]:
        """The variables that the daemon and the repository's settings give the agent."""
        return self.environment.variables


@dataclass(frozen=True)
class Answer:
    """What an agent ended with."""

    report: Report | None  # None if it gave none
    text: str = ""  # everything else that the model wrote


@dataclass(frozen=True)
class Message:
    """A message from the user to an agent that is at work."""

    id: str
    text: str
    is_question: bool


class Observer(Protocol):
    """Receives what happens during an attempt, and supplies the user's messages."""

    def alive(self) -> None:
        """Note that the agent was started, or sent anything at all."""

    def answered(self) -> None:
        """Note that the model replied."""

    def ignores_effort(self) -> None:
        """Note that the agent cannot set the effort that the job asks for."""

    def rate_limited(self, rate_limit: RateLimit) -> None:
        """Note that the API refused a request because of a limit."""

    def usage_windows(self, windows: tuple[UsageWindow, ...]) -> None:
        """Note how full the provider's usage windows are."""

    def progress(self, text: str) -> None:
        """Show what the agent is doing now."""

    def model_text(self, text: str) -> None:
        """Record text that the model wrote."""

    def transcribe(self, heading: str, text: str) -> None:
        """Record a tool call or its result."""

    async def next_message(self) -> Message:
        """Wait for a message from the user. If a driver never asks, messages are kept for the next phase."""

    def delivered(self, message: Message) -> None:
        """Note that the agent has received a message."""

    def tool_refused(self, tool: str, rule: str, text: str) -> None:
        """Note that a tool call was not allowed."""

    def usage(self, total: Usage) -> None:
        """Note the session's running total. It is not part of the answer, because a failed job has one too."""


class SessionLost(Exception):
    """The session to resume does not exist."""


class Driver(Protocol):
    """Runs one kind of agent. tests/contracts/test_driver.py holds what every driver must do.

    Its constructor takes `(environ, state, add_secret)`, which `registry.create_drivers` explains.
    """

    async def check(self, options: Options, env: Mapping[str, str], checkout: Path) -> None:
        """Raise `UserError` unless the agent can start. This costs no tokens."""

    async def diagnose(self, name: str, job: Job) -> Diagnosis:
        """Start the agent as `run` would, and report to `doctor` whether it is signed in. This costs no tokens.

        It may raise `StepError` or `UserError` instead.
        """

    def sign_in_paths(self) -> list[Path]:
        """Return the files and directories that hold the agent's credentials. No other sandbox may show them."""

    def why_key_is_inside(self, options: Options, checkout: Path) -> str | None:
        """Return why the agent can read its own sign-in even with the allow-list, or None if that stays outside."""

    async def run(self, job: Job, observer: Observer) -> Answer:
        """Run the job, or raise `StepError` or `SessionLost`. However it ends, no process of the job is left."""

    async def attach(self, session: str, worktree: Path, options: Options) -> tuple[list[str], dict[str, str]]:
        """Return the command and the variables with which a person continues a session, or raise `UserError`."""

    def saved_usage(self, worktree: Path, session: str) -> Usage | None:
        """Return the running total that a session has saved, or None if there is none to read. This may block.

        The log lacks what an attempt had cost when the daemon was killed.
        """

    def session_files(self, worktree: Path, sessions: Collection[str]) -> list[Path]:
        """Return the files and directories that hold these sessions, which began in `worktree`. This may block."""

    def remove_sessions(self, worktree: Path, sessions: Collection[str]) -> None:
        """Remove what `session_files` returns, and nothing of any other session. This may block."""

"""What the driver needs to know about one agent, beyond the protocol."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path

from sequantd.agents.driver import Job
from sequantd.agents.session_directories import SessionDirectory
from sequantd.errors import StepError
from sequantd.model.capabilities import Capabilities
from sequantd.model.options import AgentSettings
from sequantd.model.results import Usage
from sequantd.process.environment import Environment
from sequantd.variables import EVERY_CHILD, select


@dataclass(frozen=True)
class Launch:
    """How to start an agent for one attempt."""

    command: Sequence[str]
    environment: Environment
    pinned: Mapping[str, str | None]  # the variables that the repository's `env` and `wrapper` cannot change
    model: str | None = None  # to choose through the protocol
    preface: str = ""  # for the first prompt, if the agent has no other place for the standing prompt


class Preset(ABC):
    """The base of the presets. Its methods raise `StepError` unless they say otherwise."""

    name: str  # as `--agent` has it
    capabilities: Capabilities
    sign_in_remedy: str
    sign_in_prompt: str | None = None  # what it prints when it waits for a person to sign in
    stops_after_refusal = False  # it ends its turn when a call is rejected. Any other agent is told to
    asks_before_describing = False  # a call's input may arrive after the request for permission
    needs_plugin = False  # it must get no prompt until the daemon's plugin has said that it is loaded
    sums_tokens = False  # the tokens in a turn's result are those of all its replies

    def __init__(self, environ: Mapping[str, str], add_secret: Callable[[str], None]) -> None:
        self.environ = environ
        self.add_secret = add_secret
        self.basic_variables = select(environ, EVERY_CHILD)
        self.home = Path(environ.get("HOME", "/nonexistent"))

    @abstractmethod
    async def require_program(self, settings: AgentSettings, cwd: Path, environment: Environment) -> None:
        """Raise `UserError` unless the agent is installed, and new enough."""

    @abstractmethod
    def why_key_is_inside(self, settings: AgentSettings, model: str | None) -> str | None:
        """Read the sign-in for a model, and return why the allow-list cannot keep it outside, if it cannot."""

    def sign_in_paths(self) -> list[Path]:
        """Return where the user's sign-in is stored. This never raises."""
        return []

    @abstractmethod
    def launch(self, job: Job, session: SessionDirectory, files: Path) -> AbstractAsyncContextManager[Launch]:
        """Open the way to the model and yield the launch. `files` is an empty directory that lasts for the attempt."""

    def tidy(self, session: SessionDirectory, worktree: Path) -> Usage | None:
        """Remove all but the conversation from a session's home. Return its usage, if that is stored there.

        The agent's commands can write the home, so anything else in it could be theirs. This blocks.
        """
        return None

    def attach(
        self, settings: AgentSettings, session: SessionDirectory, agents_id: str, worktree: Path
    ) -> tuple[list[str], dict[str, str]]:
        """Return the command and the variables that open a tidied session for a person."""
        raise StepError("environment", f"{self.name} has no session to open.", "Take it without --agent")

"""Runs an agent that speaks the Agent Client Protocol, in the way that its preset says."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import trio
from msgspec.structs import replace

from sequantd.agents import json_rpc
from sequantd.agents.acp import failures
from sequantd.agents.acp.conversation import Conversation
from sequantd.agents.acp.gemini.preset import GeminiPreset
from sequantd.agents.acp.listener import Listener
from sequantd.agents.acp.opencode.preset import OpencodePreset
from sequantd.agents.acp.other import OtherPreset
from sequantd.agents.acp.preset import Preset
from sequantd.agents.acp.usage import add_to_total
from sequantd.agents.driver import Answer, Job, Observer, SessionLost
from sequantd.agents.guard.tool_calls import Guard
from sequantd.agents.probe import SilentObserver
from sequantd.agents.session_directories import SessionDirectories, SessionDirectory, remove_directory
from sequantd.background import background_task
from sequantd.errors import StepError, UserError
from sequantd.model.options import AgentSettings, Options
from sequantd.model.results import Usage
from sequantd.process.environment import Environment
from sequantd.protocol import Diagnosis

DIAGNOSIS_SECONDS = 90


class AcpDriver:
    """The `Driver` for the agent of `preset_class`."""

    preset_class: type[Preset]

    def __init__(self, environ: Mapping[str, str], state: Path, add_secret: Callable[[str], None]) -> None:
        self._preset = self.preset_class(environ, add_secret)
        self._title = self._preset.capabilities.title
        self._sessions = SessionDirectories(state, self._preset.name)

    async def check(self, options: Options, env: Mapping[str, str], checkout: Path) -> None:
        settings = self._settings(options)
        environment = Environment({**self._preset.basic_variables, **env}, options.wrapper)
        await self._preset.require_program(settings, checkout, environment)
        self.why_key_is_inside(options, checkout)  # which reads each sign-in, and raises if one will not do

    def why_key_is_inside(self, options: Options, checkout: Path) -> str | None:
        settings = self._settings(options)
        models = dict.fromkeys(each.model for each in options.assignments if each.agent == self._preset.name)
        try:
            reasons = [self._preset.why_key_is_inside(settings, model) for model in models]
        except StepError as error:
            raise error.as_user_error() from error
        return next(filter(None, reasons), None)

    def _settings(self, options: Options) -> AgentSettings:
        settings = options.settings_of(self._preset.name)
        assert settings
        return settings

    def sign_in_paths(self) -> list[Path]:
        return self._preset.sign_in_paths()

    async def diagnose(self, name: str, job: Job) -> Diagnosis:
        self._require_possible(job)
        try:
            with trio.move_on_after(DIAGNOSIS_SECONDS):
                async with self._conversation(job, SilentObserver()) as conversation:
                    await conversation.open(None)
                return Diagnosis(name, "ok", f"{self._title} opens a session; only a run shows whether its key is good")
        finally:
            self._sessions.remove(job.worktree, [job.session])
        detail = f"{self._title} did not open a session in {DIAGNOSIS_SECONDS} seconds"
        return Diagnosis(name, "failed", detail, "Start it yourself, and see whether it waits for a sign-in")

    async def run(self, job: Job, observer: Observer) -> Answer:
        self._require_possible(job)
        session = self._sessions.of(job.worktree, job.session)
        agents_id = None
        if job.resume:
            agents_id = session.agents_id()
            if agents_id is None:
                raise SessionLost
        try:
            async with self._conversation(job, observer) as conversation:
                await conversation.open(agents_id)
                if agents_id is None:  # until the model answers, the session may lack the phase's prompt
                    conversation.listener.on_first_answer = lambda: session.save_agents_id(conversation.session_id)
                return await conversation.work()
        finally:
            if not self._preset.capabilities.sessions:
                self._sessions.remove(job.worktree, [job.session])

    def _require_possible(self, job: Job) -> None:
        if job.environment.sandbox is None:
            message = f"{self._title} runs only in the sandbox, because the guard does not see all of its commands."
            raise StepError("environment", message, "Install bubblewrap and turn the sandbox on, or use another agent")
        if job.max_cost is not None:
            message = f"{self._title} does not report its cost in time to keep a budget."
            raise StepError("environment", message, "Remove the cost limit, or use another agent")

    @asynccontextmanager
    async def _conversation(self, job: Job, observer: Observer) -> AsyncIterator[Conversation]:
        """Start the agent. Leaving the block ends it, tidies its session and reports the usage."""
        preset = self._preset
        session = self._sessions.of(job.worktree, job.session)
        session.create()
        await trio.to_thread.run_sync(self._tidy, session, job.worktree)  # after a crash, nobody has
        files = session.path / "attempt"
        files.mkdir()
        guard = Guard(job.worktree.resolve(), {**preset.basic_variables, **job.env}, job.guard_scope)
        listener = Listener(preset, job, observer, guard)
        watch = job.environment.watch()
        conversation = None
        try:
            async with preset.launch(job, session, files) as launch, background_task(listener.keep_alive):
                observer.alive()
                async with json_rpc.connected(
                    launch.command, job.worktree, launch.environment, listener, pinned=launch.pinned
                ) as connection:
                    conversation = Conversation(connection, listener, preset, launch, job, observer)
                    yield conversation
        except json_rpc.ProgramEndedError as error:
            raise failures.crash_error(self._title, error.output, job.environment, watch) from error
        finally:
            with trio.CancelScope(shield=True):
                stored = await trio.to_thread.run_sync(self._tidy, session, job.worktree)
            if conversation:
                observer.usage(stored or self._reported_usage(session, conversation))

    def _tidy(self, session: SessionDirectory, worktree: Path) -> Usage | None:
        remove_directory(session.path / "attempt")
        return self._preset.tidy(session, worktree)

    def _reported_usage(self, session: SessionDirectory, conversation: Conversation) -> Usage:
        total = Usage()
        if self._preset.sums_tokens:
            total = add_to_total(session, conversation.tokens)
        return replace(total, model=conversation.job.model, cost_usd=conversation.listener.cost)

    async def attach(self, session: str, worktree: Path, options: Options) -> tuple[list[str], dict[str, str]]:
        directory = self._sessions.of(worktree, session)
        agents_id = directory.agents_id()
        if agents_id is None:
            raise UserError(f"{self._title} has no session to open", "Take it without --agent.")
        await trio.to_thread.run_sync(self._tidy, directory, worktree)
        try:
            return self._preset.attach(self._settings(options), directory, agents_id, worktree)
        except StepError as error:
            raise error.as_user_error() from error

    def saved_usage(self, worktree: Path, session: str) -> Usage | None:
        return None  # these agents keep no budget

    def session_files(self, worktree: Path, sessions: Collection[str]) -> list[Path]:
        return self._sessions.files(worktree, sessions)

    def remove_sessions(self, worktree: Path, sessions: Collection[str]) -> None:
        self._sessions.remove(worktree, sessions)


class OpencodeDriver(AcpDriver):
    preset_class = OpencodePreset


class GeminiDriver(AcpDriver):
    preset_class = GeminiPreset


class OtherAcpDriver(AcpDriver):
    preset_class = OtherPreset

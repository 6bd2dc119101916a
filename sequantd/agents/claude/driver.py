"""Start and end Claude Code, through its SDK."""

import os
import re
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import cached_property, partial
from pathlib import Path

import claude_agent_sdk as sdk
import trio

from sequantd.agents.claude import diagnosis, sessions
from sequantd.agents.claude.binary import CLAUDE_BINARY
from sequantd.agents.claude.conversation import NO_SESSION, Conversation
from sequantd.agents.claude.launch import Launch, prepared
from sequantd.agents.claude.messages import crash_error
from sequantd.agents.claude.permissions import Permissions
from sequantd.agents.claude.private_network import reaching_the_model
from sequantd.agents.claude.settings import config_directory
from sequantd.agents.claude.sign_in import Account, read_account
from sequantd.agents.claude.stored_login import StoredLogin
from sequantd.agents.driver import Answer, Job, Observer, SessionLost
from sequantd.agents.guard.tool_calls import Guard
from sequantd.agents.report_schema import report_schema
from sequantd.background import background_task
from sequantd.errors import StepError
from sequantd.process import runner
from sequantd.protocol import Diagnosis
from sequantd.text import one_line
from sequantd.variables import select

MAX_LINE_BYTES = 256 << 20  # one edit of a large file carries the whole file
LINGER_SECONDS = 1
# How Claude Code refuses to start with a sign-in that an employer does not allow.
FORBIDDEN_SIGN_IN = re.compile(r"forceLogin|machine's managed settings|Unable to verify organization")


class ClaudeDriver:
    """Runs jobs with Claude Code. `LazyClaudeDriver` adds the methods that need no SDK."""

    def __init__(
        self, environ: Mapping[str, str], state: Path, stored_login: StoredLogin, add_secret: Callable[[str], None]
    ) -> None:
        self._environ = environ
        self._state = state
        self._stored_login = stored_login
        self._add_secret = add_secret
        os.environ["CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK"] = "1"  # or each session starts a second process to ask

    async def attach(self, session: str) -> tuple[list[str], dict[str, str]]:
        command = [str(CLAUDE_BINARY), "--resume", session]
        return command, select(self._environ, ["CLAUDE_CONFIG_DIR"]) | {"DISABLE_AUTOUPDATER": "1"}

    async def run(self, job: Job, observer: Observer) -> Answer:
        account = read_account(self._environ)
        return await self._run(job, observer, account, self._launch_script)

    async def diagnose(self, name: str, job: Job) -> Diagnosis:
        account = read_account(self._environ)
        # `doctor` may run in a process of its own, which must leave the daemon's script alone.
        with tempfile.TemporaryDirectory(dir=self._state, prefix="doctor-") as directory:
            script = Path(directory, "launch-claude")
            runner.write_launch_script(script, CLAUDE_BINARY)
            try:
                run = partial(self._run, account=account, script=script, is_probe=True)
                return await diagnosis.diagnose(name, job, account, run)
            finally:
                sessions.remove(config_directory(self._environ), job.worktree, [job.session])

    @cached_property
    def _launch_script(self) -> Path:
        script = self._state / "launch-claude"
        runner.write_launch_script(script, CLAUDE_BINARY)
        return script

    async def _run(
        self, job: Job, observer: Observer, account: Account, script: Path, *, is_probe: bool = False
    ) -> Answer:
        for secret in account.secrets():
            self._add_secret(secret)
        login = None
        if account.way.uses_stored_login:
            login = await self._stored_login.for_new_agent()

        async with (
            reaching_the_model(job, account) as account,
            prepared(job, account, login, self._state, self._add_secret) as launch,
        ):
            stderr: deque[str] = deque(maxlen=50)
            guard = Guard(job.worktree.resolve(), {**account.variables, **job.env}, job.guard_scope)
            permissions = Permissions(guard, observer)
            options = _sdk_options(job, launch, script, permissions, stderr)
            if is_probe:
                options.system_prompt = "."  # a gateway might answer for any model, and charge for the whole prompt
                options.tools = []
            if job.mcp and launch.managed_mcp:
                observer.transcribe("note", diagnosis.managed_mcp_note(job))
            client = sdk.ClaudeSDKClient(options)
            conversation = Conversation(
                client,
                job,
                observer,
                permissions=permissions,
                stored_login=self._stored_login,
                login=login,
                # A probe waits for Claude Code to give up, since only then does it pass on the API's words.
                auth_retries=diagnosis.AUTH_RETRIES if is_probe else account.way.auth_retries,
                sign_in_remedy=account.way.remedy,
            )
            try:
                async with _disconnecting(client):
                    observer.alive()
                    await client.connect()
                    return await conversation.run()
            except Exception as error:
                # The SDK raises bare exceptions too, and the cause of a failed start is only on stderr.
                if type(error) is not Exception and not isinstance(error, sdk.ClaudeSDKError):
                    raise
                raise _explain_crash(job, list(stderr), str(error)) from error


def _explain_crash(job: Job, stderr: list[str], error: str) -> StepError | SessionLost:
    """Return the error for a Claude Code that ended without a result."""
    output = "\n".join(stderr)
    if job.resume and NO_SESSION in f"{output}\n{error}":
        return SessionLost()
    if FORBIDDEN_SIGN_IN.search(output):
        message = f"Claude Code's managed settings do not allow this sign-in: {one_line(output, 400)}"
        return StepError("auth", message, "Sign in as they require, and restart the daemon without any other key")
    cause = stderr[-1] if stderr else error
    message = f"Claude Code stopped without a result: {one_line(cause)}"
    return crash_error(message, job.environment.with_sandbox_hint(output))


def _sdk_options(
    job: Job, launch: Launch, script: Path, permissions: Permissions, stderr: deque[str]
) -> sdk.ClaudeAgentOptions:
    options = sdk.ClaudeAgentOptions(
        cli_path=script,
        cwd=job.worktree,
        env=launch.variables,
        system_prompt={"type": "preset", "preset": "claude_code"},
        model=job.model,
        effort=job.effort,
        tools=[*job.phase.tools, "WebFetch"],
        mcp_servers=launch.mcp_file or {},
        # dontAsk denies edits to a project's own configuration, and bypassPermissions is refused for root.
        permission_mode="default",
        hooks={"PreToolUse": [sdk.HookMatcher(hooks=[permissions.before_tool])]},
        can_use_tool=permissions.can_use_tool,
        setting_sources=[],  # the agent could have written the worktree's hooks and .mcp.json
        strict_mcp_config=not launch.managed_mcp,
        verbatim_prompts=True,  # or `@/path` in an issue would inline that file
        output_format={"type": "json_schema", "schema": report_schema(job.phase.report)},
        max_budget_usd=job.max_cost,
        max_turns=job.max_turns,
        include_partial_messages=True,  # or a long reply would look like silence
        extra_args={"replay-user-messages": None},  # the only sign that a message has been received
        max_buffer_size=MAX_LINE_BYTES,
        stderr=stderr.append,
    )
    if job.standing:  # a resumed session needs it too, since compaction builds the system prompt anew
        options.extra_args["append-system-prompt-file"] = str(launch.standing_file)
    if launch.settings_file:
        options.settings = str(launch.settings_file)
    if job.resume:
        options.resume = job.session
    else:
        options.session_id = job.session
    return options


@asynccontextmanager
async def _disconnecting(client: sdk.ClaudeSDKClient) -> AsyncIterator[None]:
    """Disconnect on leaving the block. An agent that does not stop gets about one second, not the SDK's five."""
    ending = trio.Event()
    disconnected = trio.Event()

    async def terminate_if_it_lingers() -> None:
        try:
            await ending.wait()
        finally:
            with trio.move_on_after(LINGER_SECONDS, shield=True):
                await disconnected.wait()
            # The SDK has no public handle on the process, and a bare pid could be another's by now.
            launcher = getattr(client._transport, "_process", None)
            if launcher:
                launcher.terminate()

    async with background_task(terminate_if_it_lingers):
        try:
            yield
        finally:
            ending.set()
            with trio.CancelScope(shield=True):
                await client.disconnect()
            disconnected.set()

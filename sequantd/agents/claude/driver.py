"""Start and end Claude Code, through its SDK."""

import os
import re
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk
import msgspec
import trio

from sequantd.agents.claude.binary import CLAUDE_BINARY
from sequantd.agents.claude.conversation import NO_SESSION, Conversation
from sequantd.agents.claude.messages import crash_error
from sequantd.agents.claude.permissions import Permissions
from sequantd.agents.claude.shell import timeout_variables
from sequantd.agents.claude.sign_in import config_directory, sign_in
from sequantd.agents.claude.stored_login import Login, StoredLogin
from sequantd.agents.driver import Answer, Job, Observer, SessionLost
from sequantd.agents.guard.tool_calls import Guard
from sequantd.background import background_task
from sequantd.model.reports import Report
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.text import one_line
from sequantd.variables import AGENT_ACCOUNT, AGENT_SIGN_IN, EVERY_CHILD, GITHUB_TOKENS, select

MAX_LINE_BYTES = 256 << 20  # one edit of a large file carries the whole file
LINGER_SECONDS = 1
FIXED_VARIABLES = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # one would start a second turn after the result
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",  # or a bad request silently moves on to an older model
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # or exec could leave notes for qa, and for the user's own sessions
    "DISABLE_AUTOUPDATER": "1",
}


class ClaudeDriver:
    """Runs jobs with Claude Code. `LazyClaudeDriver` adds the methods that need no SDK."""

    def __init__(self, environ: Mapping[str, str], state: Path, stored_login: StoredLogin) -> None:
        self._env = select(environ, EVERY_CHILD, AGENT_SIGN_IN) | FIXED_VARIABLES
        self._state = state
        self._launch_script = state / "launch-claude"
        self._stored_login = stored_login
        # Claude Code would try a refused key ten times, for minutes. Other credentials may be renewed for a second try.
        self._auth_retries = 0 if sign_in(environ).kind == "api_key" else 1
        os.environ["CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK"] = "1"  # or each session starts a second process to ask
        runner.write_launch_script(self._launch_script, CLAUDE_BINARY)

    async def attach(self, session: str) -> tuple[list[str], dict[str, str]]:
        command = [str(CLAUDE_BINARY), "--resume", session]
        return command, select(self._env, ["CLAUDE_CONFIG_DIR", "DISABLE_AUTOUPDATER"])

    async def run(self, job: Job, observer: Observer) -> Answer:
        if not job.mcp:
            return await self._run(job, observer, None)
        with tempfile.NamedTemporaryFile(dir=self._state, prefix="mcp-", suffix=".json") as file:
            file.write(msgspec.json.encode({"mcpServers": job.mcp}))  # on a command line, anyone could read it
            file.flush()
            return await self._run(job, observer, Path(file.name))

    async def _run(self, job: Job, observer: Observer, mcp_file: Path | None) -> Answer:
        stderr: deque[str] = deque(maxlen=50)
        login = await self._stored_login.for_new_agent()
        guard = Guard(job.worktree.resolve(), {**self._env, **job.env}, job.guard_scope)
        permissions = Permissions(guard, observer)
        client = sdk.ClaudeSDKClient(self._sdk_options(job, login, permissions, mcp_file, stderr))
        conversation = Conversation(
            client,
            job,
            observer,
            permissions=permissions,
            stored_login=self._stored_login,
            login=login,
            auth_retries=self._auth_retries,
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
            if job.resume and NO_SESSION in "\n".join([*stderr, str(error)]):
                raise SessionLost from error
            cause = stderr[-1] if stderr else str(error)
            message = f"Claude Code stopped without a result: {one_line(cause)}"
            raise crash_error(message, job.environment.with_sandbox_hint("\n".join(stderr))) from error

    def _sdk_options(
        self, job: Job, login: Login | None, permissions: Permissions, mcp_file: Path | None, stderr: deque[str]
    ) -> sdk.ClaudeAgentOptions:
        options = sdk.ClaudeAgentOptions(
            cli_path=self._launch_script,
            cwd=job.worktree,
            env=self._launch_variables(job, login, mcp_file),
            system_prompt={"type": "preset", "preset": "claude_code"},
            model=job.model,
            effort=job.effort,
            tools=list(job.phase.tools),
            mcp_servers=mcp_file or {},
            # dontAsk denies edits to a project's own configuration, and bypassPermissions is refused for root.
            permission_mode="default",
            hooks={"PreToolUse": [sdk.HookMatcher(hooks=[permissions.before_tool])]},
            can_use_tool=permissions.can_use_tool,
            setting_sources=[],  # the agent could have written the worktree's hooks and .mcp.json
            strict_mcp_config=True,
            verbatim_prompts=True,  # or `@/path` in an issue would inline that file
            output_format={"type": "json_schema", "schema": report_schema(job.phase.report)},
            max_budget_usd=job.max_cost,
            max_turns=job.max_turns,
            include_partial_messages=True,  # or a long reply would look like silence
            extra_args={"replay-user-messages": None},  # the only sign that a message has been received
            max_buffer_size=MAX_LINE_BYTES,
            stderr=stderr.append,
        )
        if job.resume:
            options.resume = job.session
        else:
            options.session_id = job.session
        return options

    def _launch_variables(self, job: Job, login: Login | None, mcp_file: Path | None) -> dict[str, str]:
        # The repository's wrapper must not change whose account is used.
        pinned = {name: self._env.get(name) for name in AGENT_ACCOUNT}
        if login is not None:
            pinned.update(login.variables())
        if job.effort:
            pinned["CLAUDE_CODE_EFFORT_LEVEL"] = None  # it would override the option
        environment = job.environment.with_defaults(self._env | timeout_variables(job.command_timeout))
        environment = self._showing_own_files(environment, job.worktree, mcp_file)
        variables = runner.launch_script_variables(environment, pinned=pinned, also_keep=["CLAUDE_*"])
        # The SDK adds these to the daemon's whole environment, so GitHub's tokens are blanked.
        return dict.fromkeys(GITHUB_TOKENS, "") | variables

    def _showing_own_files(self, environment: Environment, worktree: Path, mcp_file: Path | None) -> Environment:
        """Let Claude Code reach its program and this worktree's sessions, but nothing else of its own directory."""
        config = config_directory(self._env)
        sessions = config / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(worktree.resolve()))[:200]
        if environment.sandbox:
            sessions.mkdir(parents=True, exist_ok=True)  # only what exists can be mounted
        readable = [CLAUDE_BINARY]
        if mcp_file:
            readable.append(mcp_file)
        return environment.showing(read=readable, write=[sessions], scratch=[config])


def report_schema(report: type[Report]) -> dict[str, Any]:
    """Return a report's JSON schema with its root inlined, since a tool's input must be of type object."""
    definitions = msgspec.json.schema(report)["$defs"]
    root: dict[str, Any] = definitions.pop(report.__name__)
    if definitions:
        root["$defs"] = definitions
    return root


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

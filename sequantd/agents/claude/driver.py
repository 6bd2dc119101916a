"""Starting and ending Claude Code, through its SDK."""

import os
import re
import shlex
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk
import msgspec
import trio

from sequantd.agents.claude.conversation import NO_SESSION, Conversation
from sequantd.agents.claude.messages import crash
from sequantd.agents.claude.permissions import Permissions
from sequantd.agents.claude.shell import timeout_variables
from sequantd.agents.claude.sign_in import config_directory, sign_in
from sequantd.agents.claude.stored_login import Login, StoredLogin
from sequantd.agents.driver import Answer, Job, Observer, SessionLost
from sequantd.agents.guard.tool_calls import Guard
from sequantd.agents.start_check import CLAUDE_BINARY
from sequantd.model.reports import Report
from sequantd.process.environment import confined
from sequantd.process.sandbox.bubblewrap import Sandbox, with_sandbox_hint
from sequantd.process.spawn import KEEP, START, write_wrapper
from sequantd.process.wrapping import start_command
from sequantd.tasks import background_task
from sequantd.text import one_line
from sequantd.variables import AGENT_ACCOUNT, AGENT_SIGN_IN, EVERY_CHILD, GITHUB_TOKENS, select

EFFORT_LEVEL = "CLAUDE_CODE_EFFORT_LEVEL"  # which would beat the option
MAX_LINE_BYTES = 256 << 20  # one edit of a large file carries the whole file
LINGER_SECONDS = 1
SWITCHES = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # one would start a second turn after the result
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",  # or a bad request silently moves on to an older model
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # or exec could leave notes for qa, and for the user's own sessions
    "DISABLE_AUTOUPDATER": "1",
}


class ClaudeDriver:
    def __init__(self, environ: Mapping[str, str], state: Path, stored_login: StoredLogin) -> None:
        self._env = select(environ, EVERY_CHILD, AGENT_SIGN_IN) | SWITCHES
        self._state, self._wrapper = state, state / "launch-claude"
        self._stored_login = stored_login
        # Claude Code would try a refused key ten times, for minutes. Other credentials may be renewed for a second try.
        self._auth_retries = 0 if sign_in(environ).kind == "api_key" else 1
        os.environ["CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK"] = "1"  # a process for each session, about its own binary
        write_wrapper(self._wrapper, CLAUDE_BINARY)

    async def attach(self, session: str) -> tuple[list[str], dict[str, str]]:
        return [str(CLAUDE_BINARY), "--resume", session], select(
            self._env, ["CLAUDE_CONFIG_DIR", "DISABLE_AUTOUPDATER"]
        )

    async def run(self, job: Job, observer: Observer) -> Answer:
        if not job.mcp:
            return await self._run(job, observer, None)
        with tempfile.NamedTemporaryFile(dir=self._state, prefix="mcp-", suffix=".json") as file:
            file.write(msgspec.json.encode({"mcpServers": job.mcp}))  # on a command line, anyone could read it
            file.flush()
            return await self._run(job, observer, Path(file.name))

    async def _run(self, job: Job, observer: Observer, mcp: Path | None) -> Answer:
        stderr: deque[str] = deque(maxlen=50)
        login = await self._stored_login.for_new_agent()
        permissions = Permissions(Guard(job.worktree.resolve(), {**self._env, **job.env}, job.bounds), observer)
        client = sdk.ClaudeSDKClient(self._options(job, login, permissions, mcp, stderr))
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
            async with _session(client):
                observer.alive()
                await client.connect()
                return await conversation.hold()
        except Exception as error:
            # The SDK raises bare exceptions too, and the cause of a failed start is only on stderr.
            if type(error) is not Exception and not isinstance(error, sdk.ClaudeSDKError):
                raise
            if job.resume and NO_SESSION in "\n".join([*stderr, str(error)]):
                raise SessionLost from error
            message = f"Claude Code stopped without a result: {one_line(stderr[-1] if stderr else str(error))}"
            raise crash(message, with_sandbox_hint("\n".join(stderr), job.sandbox)) from error

    def _options(
        self, job: Job, login: Login | None, permissions: Permissions, mcp: Path | None, stderr: deque[str]
    ) -> sdk.ClaudeAgentOptions:
        fixed = {name: self._env.get(name) for name in AGENT_ACCOUNT}
        if login is not None:
            fixed.update(login.variables())
        start, pinned = start_command(job.wrapper, fixed | ({EFFORT_LEVEL: None} if job.effort else {}))
        variables = {**self._env, **timeout_variables(job.command_timeout), **job.env, **pinned}
        jail, env = confined(self._sandbox(job, mcp), variables)
        start = f'exec {shlex.join([*jail, "/bin/sh", "-c", start, "sh"])} "$@"' if jail else start
        return sdk.ClaudeAgentOptions(
            cli_path=self._wrapper,
            cwd=job.worktree,
            # The SDK adds these to the daemon's whole environment. The launcher passes on only those named.
            env={**dict.fromkeys(GITHUB_TOKENS, ""), **env, KEEP: " ".join([*env, "CLAUDE_*"]), START: start},
            system_prompt={"type": "preset", "preset": "claude_code"},
            model=job.model,
            effort=job.effort,
            tools=list(job.phase.tools),
            mcp_servers=mcp or {},
            # dontAsk denies edits to a project's own configuration, and bypassPermissions is refused for root.
            permission_mode="default",
            hooks={"PreToolUse": [sdk.HookMatcher(hooks=[permissions.before_tool])]},
            can_use_tool=permissions.can_use_tool,
            setting_sources=[],  # a worktree's hooks and .mcp.json are the agent's to write
            strict_mcp_config=True,
            verbatim_prompts=True,  # or `@/path` in an issue would inline that file
            output_format={"type": "json_schema", "schema": report_schema(job.phase.report)},
            session_id=None if job.resume else job.session,
            resume=job.session if job.resume else None,
            max_budget_usd=job.max_cost,
            max_turns=job.max_turns,
            include_partial_messages=True,  # or a long reply would look like silence
            extra_args={"replay-user-messages": None},  # the only word of when a message has been taken in
            max_buffer_size=MAX_LINE_BYTES,
            stderr=stderr.append,
        )

    def _sandbox(self, job: Job, mcp: Path | None) -> Sandbox | None:
        """Of Claude Code's own directory, it shows only this worktree's sessions."""
        if job.sandbox is None:
            return None
        config = config_directory(self._env)
        sessions = config / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(job.worktree.resolve()))[:200]
        sessions.mkdir(parents=True, exist_ok=True)
        return job.sandbox.plus([CLAUDE_BINARY, *filter(None, [mcp])], [sessions], scratch=[config])


def report_schema(report: type[Report]) -> dict[str, Any]:
    """msgspec's schema with its root inlined, since a tool's input must be of type object."""
    definitions = msgspec.json.schema(report)["$defs"]
    root: dict[str, Any] = definitions.pop(report.__name__)
    return root | {"$defs": definitions} if definitions else root


@asynccontextmanager
async def _session(client: sdk.ClaudeSDKClient) -> AsyncIterator[None]:
    """The SDK gives an agent that does not stop five more seconds to work. This gives it about one."""
    ending, gone = trio.Event(), trio.Event()

    async def end_if_it_lingers() -> None:
        try:
            await ending.wait()
        finally:
            with trio.move_on_after(LINGER_SECONDS, shield=True):
                await gone.wait()
            # The SDK has no public handle on the process, and a bare pid could be another's by now.
            if launcher := getattr(client._transport, "_process", None):
                launcher.terminate()

    async with background_task(end_if_it_lingers):
        try:
            yield
        finally:
            ending.set()
            with trio.CancelScope(shield=True):
                await client.disconnect()
            gone.set()

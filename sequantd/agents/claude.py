"""Starting and ending Claude Code, through its SDK."""

import logging
import os
import re
import shlex
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk
import msgspec
import trio

from sequantd.agents.claude_conversation import NO_SESSION, Conversation
from sequantd.agents.claude_messages import crash
from sequantd.agents.driver import Answer, Job, Observer, SessionLost
from sequantd.agents.guard import Guard, Refused
from sequantd.agents.sign_in import sign_in
from sequantd.agents.starting import CLAUDE_BINARY
from sequantd.process.environment import confined
from sequantd.process.sandbox import Sandbox, explained
from sequantd.process.spawn import KEEP, START, write_wrapper
from sequantd.process.wrapping import start_command
from sequantd.tasks import beside
from sequantd.text import one_line
from sequantd.variables import AGENT_ACCOUNT, AGENT_SIGN_IN, EVERY_CHILD, GITHUB_TOKENS, select
from sequantd.workflow.reports import Report

logger = logging.getLogger(__name__)

EDITING_TOOLS = ("Edit", "Write")
# Covers Write too. The `/` is where the session starts: `./` would follow each `cd`, and a bare name allows any path.
INSIDE_WORKTREE = "Edit(/**)"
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
    def __init__(self, environ: Mapping[str, str], state: Path) -> None:
        self._env = select(environ, EVERY_CHILD, AGENT_SIGN_IN) | SWITCHES
        self._state, self._wrapper = state, state / "launch-claude"
        # Claude Code would try a refused sign-in ten times, for minutes. Only a login can be refreshed, and once.
        self._refreshes = 0 if sign_in(environ).kind == "api_key" else 1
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
        client = sdk.ClaudeSDKClient(self._options(job, observer, mcp, stderr))
        try:
            async with _session(client):
                observer.alive()
                await client.connect()
                return await Conversation(client, job, observer, self._refreshes).hold()
        except Exception as error:
            # The SDK raises bare exceptions too, and the cause of a failed start is only on stderr.
            if type(error) is not Exception and not isinstance(error, sdk.ClaudeSDKError):
                raise
            if job.resume and NO_SESSION in "\n".join([*stderr, str(error)]):
                raise SessionLost from error
            message = f"Claude Code stopped without a result: {one_line(stderr[-1] if stderr else str(error))}"
            raise crash(message, explained("\n".join(stderr), job.sandbox)) from error

    def _options(self, job: Job, observer: Observer, mcp: Path | None, stderr: deque[str]) -> sdk.ClaudeAgentOptions:
        fixed = {name: self._env.get(name) for name in AGENT_ACCOUNT}
        start, pinned = start_command(job.wrapper, fixed | ({EFFORT_LEVEL: None} if job.effort else {}))
        jail, env = confined(self._sandbox(job, mcp), {**self._env, **job.env, **pinned})
        start = f'exec {shlex.join([*jail, "/bin/sh", "-c", start, "sh"])} "$@"' if jail else start
        guard = _guarding(Guard(job.worktree.resolve(), {**self._env, **job.env}, job.bounds), observer)
        allowed = (INSIDE_WORKTREE if tool in EDITING_TOOLS else tool for tool in job.phase.tools)
        servers = (f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', name)}" for name in job.mcp)
        return sdk.ClaudeAgentOptions(
            cli_path=self._wrapper,
            cwd=job.worktree,
            # The SDK adds these to the daemon's whole environment. The launcher passes on only those named.
            env={**dict.fromkeys(GITHUB_TOKENS, ""), **env, KEEP: " ".join([*env, "CLAUDE_*"]), START: start},
            system_prompt={"type": "preset", "preset": "claude_code"},
            model=job.model,
            effort=job.effort,
            tools=list(job.phase.tools),
            allowed_tools=[*dict.fromkeys(allowed), *servers],
            mcp_servers=mcp or {},
            permission_mode="dontAsk",  # bypassPermissions is refused for root
            hooks={"PreToolUse": [sdk.HookMatcher(hooks=[guard])]},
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
        """Of Claude Code's own directory, only this worktree's sessions, and the stored login if that is used."""
        if job.sandbox is None:
            return None
        config = Path(self._env.get("CLAUDE_CONFIG_DIR") or Path(self._env.get("HOME", "/"), ".claude"))
        sessions = config / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(job.worktree.resolve()))[:200]
        sessions.mkdir(parents=True, exist_ok=True)
        given = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
        login = [] if any(map(self._env.get, given)) else [config / ".credentials.json"]
        return job.sandbox.plus([CLAUDE_BINARY, *filter(None, [mcp])], [sessions, *login], scratch=[config])


def _guarding(guard: Guard, observer: Observer) -> sdk.HookCallback:
    async def hook(call: Any, *_: object) -> sdk.HookJSONOutput:
        tool = str(call.get("tool_name"))
        try:
            refused = await guard.judge(tool, call["tool_input"], Path(call.get("cwd") or guard.worktree))
        except Exception:  # Claude Code would take an error for consent
            logger.exception("the guard could not judge a call of %s", tool)
            refused = Refused("fault", tool)
        if refused is None:
            return {}
        with suppress(Exception):
            observer.refused(tool, refused.rule, refused.text)
        return {
            "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": "deny",
                "permissionDecisionReason": refused.reason,
            }
        }

    return hook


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

    async with beside(end_if_it_lingers):
        try:
            yield
        finally:
            ending.set()
            with trio.CancelScope(shield=True):
                await client.disconnect()
            gone.set()

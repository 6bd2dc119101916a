"""Claude Code, through its SDK."""

import logging
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk
import msgspec
import trio

from sequantd.agents.claude_messages import describe, failure, usage
from sequantd.agents.driver import Answer, Job, Observer, SessionLost
from sequantd.errors import StepError
from sequantd.process.spawn import KEEP, write_wrapper
from sequantd.text import excerpt, one_line
from sequantd.variables import AGENT_SIGN_IN, EVERY_CHILD, GITHUB_TOKENS, select
from sequantd.workflow.reports import Report

logger = logging.getLogger(__name__)

READING_TOOLS = ("Bash", "Read", "Grep", "Glob")
EDITING_TOOLS = ("Edit", "Write")
# Covers Write too. The `/` is where the session starts: `./` would follow each `cd`, and a bare name allows any path.
INSIDE_WORKTREE = "Edit(/**)"
MAX_LINE_BYTES = 256 << 20  # one edit of a large file carries the whole file
INTERRUPT_SECONDS = 2
SWITCHES = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # one would start a second turn after the result
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",  # or a bad request silently moves on to an older model
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # or exec could leave notes for qa, and for the user's own sessions
    "DISABLE_AUTOUPDATER": "1",
}


class ClaudeDriver:
    def __init__(self, environ: Mapping[str, str], wrapper: Path) -> None:
        self._env = select(environ, EVERY_CHILD, AGENT_SIGN_IN) | SWITCHES
        self._wrapper = wrapper
        write_wrapper(wrapper, Path(sdk.__file__).parent / "_bundled" / "claude")

    async def run(self, job: Job, observer: Observer) -> Answer:
        stderr: deque[str] = deque(maxlen=50)
        client = sdk.ClaudeSDKClient(self._options(job, stderr))
        try:
            await client.connect()
            return await _converse(client, job, observer)
        except Exception as error:
            # The SDK raises bare exceptions too, and the cause of a failed start is only on stderr.
            if type(error) is not Exception and not isinstance(error, sdk.ClaudeSDKError):
                raise
            output = "\n".join([*stderr, str(error)])
            if job.resume and "No conversation found" in output:
                raise SessionLost from error
            message = f"Claude Code stopped without a result: {one_line(stderr[-1] if stderr else str(error))}"
            raise StepError("unknown", message, output=excerpt(output)) from error
        finally:
            with trio.CancelScope(shield=True):
                await client.disconnect()

    def _options(self, job: Job, stderr: deque[str]) -> sdk.ClaudeAgentOptions:
        env = {**self._env, **job.env}
        writes = job.phase.writes
        return sdk.ClaudeAgentOptions(
            cli_path=self._wrapper,
            cwd=job.worktree,
            # The SDK adds these to the daemon's whole environment. The launcher passes on only those named.
            env={**dict.fromkeys(GITHUB_TOKENS, ""), **env, KEEP: " ".join([*env, "CLAUDE_*"])},
            system_prompt={"type": "preset", "preset": "claude_code"},
            tools=[*READING_TOOLS, *(EDITING_TOOLS if writes else ())],
            allowed_tools=[*READING_TOOLS, *([INSIDE_WORKTREE] if writes else [])],
            permission_mode="dontAsk",  # bypassPermissions is refused for root
            setting_sources=[],  # a worktree's hooks and .mcp.json are the agent's to write
            strict_mcp_config=True,
            verbatim_prompts=True,  # or `@/path` in an issue would inline that file
            output_format={"type": "json_schema", "schema": report_schema(job.phase.report)},
            session_id=None if job.resume else job.session,
            resume=job.session if job.resume else None,
            max_buffer_size=MAX_LINE_BYTES,
            stderr=stderr.append,
        )


def report_schema(report: type[Report]) -> dict[str, Any]:
    """msgspec's schema with its root inlined, since a tool's input must be of type object."""
    definitions = msgspec.json.schema(report)["$defs"]
    root: dict[str, Any] = definitions.pop(report.__name__)
    return root | {"$defs": definitions} if definitions else root


async def _converse(client: sdk.ClaudeSDKClient, job: Job, observer: Observer) -> Answer:
    result, error = None, None
    try:
        await client.query(job.prompt)
        async for message in client.receive_response():
            if isinstance(message, sdk.ResultMessage):
                result = message
            elif isinstance(message, sdk.AssistantMessage):
                error = message.error
                for block in message.content:
                    if isinstance(block, sdk.ToolUseBlock) and block.name != "StructuredOutput":
                        observer.progress(describe(block, job.worktree))
            elif isinstance(message, sdk.SystemMessage) and message.subtype == "api_retry":
                _retrying(message.data, observer)
    finally:
        if ended := result or await _interrupt(client):
            observer.usage(usage(ended))
    if result is None:
        raise StepError("unknown", "Claude Code ended without a result.")
    if job.resume and "No conversation found" in " ".join(result.errors or ()):
        raise SessionLost
    if result.is_error and result.subtype != "error_max_structured_output_retries":
        raise failure(error, result)
    try:
        return Answer(msgspec.convert(result.structured_output, job.phase.report))
    except msgspec.ValidationError:
        return Answer(None, result.result or "")


def _retrying(data: dict[str, Any], observer: Observer) -> None:
    # Claude Code would ask ten times, for minutes. Its first retry may follow a refresh of the login.
    if data.get("error") == "authentication_failed" and data.get("attempt", 0) > 1:
        raise failure("authentication_failed", None)
    observer.progress(f"the API failed ({data.get('error_status') or data.get('error')}); trying again")


async def _interrupt(client: sdk.ClaudeSDKClient) -> sdk.ResultMessage | None:
    """Merely disconnecting would let the agent work on for five seconds, and lose what it has cost."""
    with trio.move_on_after(INTERRUPT_SECONDS, shield=True):
        try:
            await client.interrupt()
            async for message in client.receive_response():
                if isinstance(message, sdk.ResultMessage):
                    return message
        except Exception as error:
            logger.debug("Claude Code was gone before it could be interrupted: %s", error)
    return None

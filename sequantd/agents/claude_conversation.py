"""One prompt to a running Claude Code, and all that it sends until its result."""

import logging
from typing import Any

import claude_agent_sdk as sdk
import msgspec
import trio

from sequantd.agents import claude_messages as messages
from sequantd.agents.driver import Answer, Job, Observer, SessionLost

logger = logging.getLogger(__name__)

NO_SESSION = "No conversation found"
INTERRUPT_SECONDS = 0.9


class Conversation:
    def __init__(self, client: sdk.ClaudeSDKClient, job: Job, observer: Observer, refreshes: int) -> None:
        self._client, self._job, self._observer, self._refreshes = client, job, observer, refreshes
        self._error: str | None = None
        self._offered: object = None  # the last report that the model wrote
        self._said: list[str] = []

    async def hold(self) -> Answer:
        result = None
        try:
            await self._client.query(self._job.prompt)
            async for message in self._client.receive_response():
                if isinstance(message, sdk.ResultMessage):
                    result = message
                self._hear(message)
        finally:
            if ended := result or await self._interrupt():
                self._observer.usage(messages.usage(ended))
        if result is None:
            raise messages.crash("Claude Code ended without a result.", "")
        return self._answer(result)

    def _hear(self, message: sdk.Message) -> None:
        self._observer.alive()
        if isinstance(message, sdk.AssistantMessage):
            self._error = message.error
            if message.model != "<synthetic>":
                self._observer.answered()
                self._said += [block.text for block in message.content if isinstance(block, sdk.TextBlock)]
            for call in (block for block in message.content if isinstance(block, sdk.ToolUseBlock)):
                if call.name == "StructuredOutput":
                    self._offered = call.input
                else:
                    self._observer.progress(messages.describe(call, self._job.worktree))
        elif isinstance(message, sdk.RateLimitEvent):
            self._observer.windows(messages.windows(message.rate_limit_info.raw))
            if rejection := messages.rejection(message.rate_limit_info.raw):
                self._observer.rejected(rejection)
        elif isinstance(message, sdk.SystemMessage) and message.subtype == "api_retry":
            self._retrying(message.data)

    def _retrying(self, data: dict[str, Any]) -> None:
        kind, status = data.get("error"), data.get("error_status")
        if kind == "authentication_failed" and data.get("attempt", 0) > self._refreshes:
            raise messages.api_failure(kind, status, f"HTTP {status}")
        self._observer.progress(f"the API failed ({status or kind}); trying again")

    def _answer(self, result: sdk.ResultMessage) -> Answer:
        if self._job.resume and NO_SESSION in " ".join(result.errors or ()):
            raise SessionLost
        # A cap is checked after each reply, so it can fall on the very one that held the report.
        capped = result.subtype in ("error_max_budget_usd", "error_max_turns")
        try:
            report = msgspec.convert(self._offered if capped else result.structured_output, self._job.phase.report)
        except msgspec.ValidationError:
            report = None
        if report is None and result.is_error and result.subtype != "error_max_structured_output_retries":
            raise messages.failure(self._error, result)
        return Answer(report, "\n\n".join(self._said) or ("" if report else result.result or ""))

    async def _interrupt(self) -> sdk.ResultMessage | None:
        """Merely disconnecting would let the agent work on, and lose what it has cost."""
        with trio.move_on_after(INTERRUPT_SECONDS, shield=True):
            try:
                await self._client.interrupt()
                async for message in self._client.receive_response():
                    if isinstance(message, sdk.ResultMessage):
                        return message
            except Exception as error:
                logger.debug("Claude Code was gone before it could be interrupted: %s", error)
        return None

"""Send a running Claude Code its prompt and the user's messages, and read all that it sends until its last result."""

import json
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import claude_agent_sdk as sdk
import msgspec
import trio

from sequantd.agents.claude import messages
from sequantd.agents.claude.login_files import Login
from sequantd.agents.claude.permissions import Permissions
from sequantd.agents.claude.shell import CommandWatch
from sequantd.agents.claude.stored_login import StoredLogin
from sequantd.agents.driver import Answer, Job, Message, Observer, SessionLost
from sequantd.agents.json_report import to_report
from sequantd.background import background_task
from sequantd.model.reports import Report

logger = logging.getLogger(__name__)

NO_SESSION = "No conversation found"
INTERRUPT_SECONDS = 0.9
MAX_RENEWALS = 2  # of the access token, with no answer from the model in between
CONTINUE_PROMPT = (
    "The last request failed because the sign-in had expired. It has been renewed. Go on from where you were."
)


class Conversation:
    """One attempt's exchange with Claude Code. `login` is what it was started with, if it uses the stored login."""

    def __init__(
        self,
        client: sdk.ClaudeSDKClient,
        job: Job,
        observer: Observer,
        *,
        permissions: Permissions,
        stored_login: StoredLogin,
        login: Login | None,
        auth_retries: int,
        sign_in_remedy: str,
    ) -> None:
        self._client = client
        self._job = job
        self._observer = observer
        self._permissions = permissions
        self._stored_login = stored_login
        self._login = login
        self._auth_retries = auth_retries
        self._sign_in_remedy = sign_in_remedy
        self._renewals = 0
        self._commands = CommandWatch(client, observer)
        self._sending = trio.Lock()  # keeps the user's messages back while the token is renewed
        self._error_kind: str | None = None  # of the last assistant message
        self._last_report: object = None  # as the model wrote it, not yet validated
        self._texts: list[str] = []
        self._queued: dict[str, Message] = {}  # sent, and not yet received by the model
        self._in_a_turn = True
        self._got_directive = False  # in this turn, as opposed to only questions

    async def run(self) -> Answer:
        """Send the prompt, and return the answer once no message of the user's is outstanding."""
        try:
            await self._client.query(self._job.prompt)
            async with background_task(self._forward_messages), background_task(self._commands.keep_alive):
                result = await self._turn()
                answer = self._answer(result)
                # A message that came during the last reply starts a turn of its own.
                while self._queued and not result.is_error:
                    self._got_directive = False
                    self._last_report = None
                    result = await self._turn()
                    if self._got_directive:  # the reply to a question is no part of the work
                        answer = self._answer(result)
                return answer
        finally:
            if self._in_a_turn or self._queued:
                last_result = await self._interrupt()
                if last_result:
                    self._observer.usage(messages.usage(last_result))
                    self._permissions.on_message(last_result)

    async def _turn(self) -> sdk.ResultMessage:
        """Read until the turn ends. A turn that ends on a refused access token is continued with a new token."""
        while True:
            result = await self._next_result()
            refused = result.is_error and self._error_kind == "authentication_failed"
            if not refused or self._login is None or self._renewals >= MAX_RENEWALS:
                return result
            async with self._sending:
                # A queued message has already started another turn, which has to end first.
                if not self._queued:
                    await self._renew(self._login)
                    await self._client.query(CONTINUE_PROMPT)

    async def _renew(self, refused: Login) -> None:
        """Replace the access token in the running Claude Code."""
        self._renewals += 1
        self._observer.progress("renewing Claude's sign-in")
        self._login = await self._stored_login.renew(refused)
        self._observer.alive()
        update = {
            "type": "update_environment_variables",
            "variables": {"CLAUDE_CODE_OAUTH_TOKEN": self._login.access_token},
        }
        assert self._client._transport  # the SDK has no method for this message
        await self._client._transport.write(json.dumps(update) + "\n")

    async def _next_result(self) -> sdk.ResultMessage:
        self._in_a_turn = True
        result = None
        async for message in self._client.receive_response():
            if isinstance(message, sdk.ResultMessage):
                result = message
            self._on_message(message)
        if result is None:
            raise messages.crash_error("Claude Code ended without a result.", "")
        return result

    async def _forward_messages(self) -> None:
        with suppress(sdk.CLIConnectionError):  # it has ended, which the reading task reports with the cause
            while True:
                message = await self._observer.next_message()
                async with self._sending:
                    self._queued[message.id] = message
                    await self._client.query(_with_id(message))

    def _on_message(self, message: sdk.Message) -> None:
        self._observer.alive()
        if isinstance(message, sdk.UserMessage):
            self._stored_login.mask_tokens()  # without a sandbox, a tool's output can hold the user's file
        self._commands.on_message(message)
        self._permissions.on_message(message)
        match message:
            case sdk.AssistantMessage():
                self._on_assistant_message(message)
            case sdk.UserMessage():
                self._on_user_message(message)
            case sdk.ResultMessage():
                self._in_a_turn = False
                self._observer.usage(messages.usage(message))
            case sdk.RateLimitEvent():
                self._on_rate_limit(message.rate_limit_info.raw)
            case sdk.SystemMessage(subtype="api_retry"):
                self._on_api_retry(message.data)

    def _on_assistant_message(self, message: sdk.AssistantMessage) -> None:
        self._error_kind = message.error
        if message.model != "<synthetic>":  # which marks Claude Code's own error texts
            self._renewals = 0
            self._observer.answered()
            for block in message.content:
                if isinstance(block, sdk.TextBlock):
                    self._texts.append(block.text)
                    self._observer.model_text(block.text)
        for block in message.content:
            if isinstance(block, sdk.ToolUseBlock):
                self._on_tool_call(block)

    def _on_tool_call(self, call: sdk.ToolUseBlock) -> None:
        self._observer.transcribe(call.name, messages.arguments_text(call))
        if call.name == "StructuredOutput":
            self._last_report = call.input
        else:
            self._observer.progress(messages.progress_text(call, self._job.worktree))

    def _on_user_message(self, message: sdk.UserMessage) -> None:
        """Handle the echo of a message that we sent, or the results of tool calls."""
        received = self._queued.pop(message.uuid or "", None)
        if received:
            if not received.is_question:
                self._got_directive = True
            self._observer.delivered(received)
        for block in message.content:
            if isinstance(block, sdk.ToolResultBlock):
                heading = "error" if block.is_error else "result"
                self._observer.transcribe(heading, messages.result_text(block))

    def _on_rate_limit(self, info: dict[str, Any]) -> None:
        self._observer.usage_windows(messages.usage_windows(info))
        rate_limit = messages.rate_limit(info)
        if rate_limit:
            self._observer.rate_limited(rate_limit)

    def _on_api_retry(self, data: dict[str, Any]) -> None:
        kind = data.get("error")
        status = data.get("error_status")
        # On a refused access token Claude Code gives up by itself within seconds, and `_turn` then renews it.
        out_of_retries = self._login is None and data.get("attempt", 0) > self._auth_retries
        if kind in messages.SIGN_IN_ERRORS and out_of_retries:
            raise messages.api_error(kind, status, f"HTTP {status}" if status else str(kind), self._sign_in_remedy)
        self._observer.progress(f"the API failed ({status or kind}); trying again")

    def _answer(self, result: sdk.ResultMessage) -> Answer:
        """Return the answer that a result holds, or raise its error."""
        if self._job.resume and NO_SESSION in " ".join(result.errors or ()):
            raise SessionLost
        report = self._report(result)
        if report is None and result.is_error and result.subtype != "error_max_structured_output_retries":
            raise messages.result_error(self._error_kind, result, self._sign_in_remedy)
        text = "\n\n".join(self._texts)
        if report is None and not text:
            text = result.result or ""
        return Answer(report, text)

    def _report(self, result: sdk.ResultMessage) -> Report | None:
        written = result.structured_output
        # These limits are checked after each reply, so they can end the very turn that wrote the report.
        if result.subtype in ("error_max_budget_usd", "error_max_turns"):
            written = self._last_report
        try:
            return to_report(self._job.phase.report, written)
        except msgspec.ValidationError:
            return None

    async def _interrupt(self) -> sdk.ResultMessage | None:
        """Stop the agent and return its last result. Only disconnecting would let it work on, and lose its cost."""
        with trio.move_on_after(INTERRUPT_SECONDS, shield=True):
            try:
                # The SDK's own interrupt would let the queued messages start another turn.
                assert self._client._query
                await self._client._query._send_control_request({"subtype": "interrupt", "cancel_queued": True})
                async for message in self._client.receive_response():
                    if isinstance(message, sdk.ResultMessage):
                        return message
            except Exception as error:
                logger.debug("Claude Code was gone before it could be interrupted: %s", error)
        return None


async def _with_id(message: Message) -> AsyncIterator[dict[str, Any]]:
    """Yield a message with its id. Claude Code echoes the id, and skips one that has begun a turn before."""
    yield {"type": "user", "message": {"role": "user", "content": message.text}, "uuid": message.id}

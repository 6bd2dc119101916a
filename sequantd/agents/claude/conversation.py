"""A prompt to a running Claude Code, the user's messages meanwhile, and all that it sends until its last result."""

import json
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import claude_agent_sdk as sdk
import msgspec
import trio

from sequantd.agents.claude import messages as messages
from sequantd.agents.claude.permissions import Permissions
from sequantd.agents.claude.shell import CommandWatch
from sequantd.agents.claude.stored_login import Login, StoredLogin
from sequantd.agents.driver import Answer, Job, Message, Observer, SessionLost
from sequantd.tasks import background_task

logger = logging.getLogger(__name__)

NO_SESSION = "No conversation found"
INTERRUPT_SECONDS = 0.9
MAX_RENEWALS = 2  # of the access token, with no answer from the model in between
GO_ON = "The last request failed because the sign-in had expired. It has been renewed. Go on from where you were."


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
    ) -> None:
        self._client = client
        self._job = job
        self._observer = observer
        self._permissions = permissions
        self._stored_login = stored_login
        self._login = login
        self._auth_retries = auth_retries
        self._renewals = 0
        self._commands = CommandWatch(client, observer)
        self._sending = trio.Lock()  # keeps the user's messages back while the token is renewed
        self._error: str | None = None
        self._offered: object = None  # the last report that the model wrote
        self._said: list[str] = []
        self._queued: dict[str, Message] = {}  # sent, and not yet taken in
        self._in_a_turn, self._directed = True, False

    async def hold(self) -> Answer:
        try:
            await self._client.query(self._job.prompt)
            async with background_task(self._pass_on_messages), background_task(self._commands.keep_alive):
                answer = self._answer(result := await self._turn())
                # A message that came during the last reply starts a turn of its own. A query's is no part of the work.
                while self._queued and not result.is_error:
                    self._directed, self._offered = False, None
                    result = await self._turn()
                    answer = self._answer(result) if self._directed else answer
                return answer
        finally:
            if (self._in_a_turn or self._queued) and (ended := await self._interrupt()):
                self._observer.usage(messages.usage(ended))
                self._permissions.hear(ended)

    async def _turn(self) -> sdk.ResultMessage:
        """Listens until the turn ends. One that ends on a refused access token goes on with a new token."""
        while True:
            result = await self._next_result()
            refused = result.is_error and self._error == "authentication_failed"
            if not refused or self._login is None or self._renewals >= MAX_RENEWALS:
                return result
            async with self._sending:
                # A queued message has already started another turn, which has to end first.
                if not self._queued:
                    await self._renew(self._login)
                    await self._client.query(GO_ON)

    async def _renew(self, refused: Login) -> None:
        """Replaces the access token in the running Claude Code."""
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
            result = message if isinstance(message, sdk.ResultMessage) else result
            self._hear(message)
        if result is None:
            raise messages.crash("Claude Code ended without a result.", "")
        return result

    async def _pass_on_messages(self) -> None:
        with suppress(sdk.CLIConnectionError):  # it has ended, which the listener will report with the cause
            while True:
                message = await self._observer.next_message()
                async with self._sending:
                    self._queued[message.id] = message
                    await self._client.query(_with_id(message))

    def _hear(self, message: sdk.Message) -> None:
        self._observer.alive()
        if isinstance(message, sdk.UserMessage):
            self._stored_login.mask_tokens()  # without a sandbox, a tool's output can hold the user's file
        self._commands.hear(message)
        self._permissions.hear(message)
        if isinstance(message, sdk.AssistantMessage):
            self._error = message.error
            if message.model != "<synthetic>":
                self._renewals = 0
                self._observer.answered()
                for text in (block.text for block in message.content if isinstance(block, sdk.TextBlock)):
                    self._said.append(text)
                    self._observer.said(text)
            for call in (block for block in message.content if isinstance(block, sdk.ToolUseBlock)):
                self._observer.transcribe(call.name, messages.arguments(call))
                if call.name == "StructuredOutput":
                    self._offered = call.input
                else:
                    self._observer.progress(messages.describe(call, self._job.worktree))
        elif isinstance(message, sdk.UserMessage):
            if taken_in := self._queued.pop(message.uuid or "", None):
                self._directed |= not taken_in.only_asks
                self._observer.delivered(taken_in)
            for result in (block for block in message.content if isinstance(block, sdk.ToolResultBlock)):
                self._observer.transcribe("error" if result.is_error else "result", messages.output(result))
        elif isinstance(message, sdk.ResultMessage):
            self._in_a_turn = False
            self._observer.usage(messages.usage(message))
        elif isinstance(message, sdk.RateLimitEvent):
            self._observer.windows(messages.windows(message.rate_limit_info.raw))
            if rejection := messages.rejection(message.rate_limit_info.raw):
                self._observer.rejected(rejection)
        elif isinstance(message, sdk.SystemMessage) and message.subtype == "api_retry":
            self._retrying(message.data)

    def _retrying(self, data: dict[str, Any]) -> None:
        kind, status = data.get("error"), data.get("error_status")
        # On a refused access token Claude Code gives up by itself within seconds, and `_turn` then renews it.
        hopeless = self._login is None and data.get("attempt", 0) > self._auth_retries
        if kind == "authentication_failed" and hopeless:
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
    """Claude Code echoes the id, and skips a message that began a turn in this session before."""
    yield {"type": "user", "message": {"role": "user", "content": message.text}, "uuid": message.id}

"""Give Claude Code's shell commands the time that they need."""

import logging
import math

import claude_agent_sdk as sdk
import trio

from sequantd.agents.driver import Observer

logger = logging.getLogger(__name__)

LONGEST_TIMER_MS = 2**31 - 1  # a JavaScript timer that is set for longer fires at once
PING_SECONDS = 1


def timeout_variables(seconds: float | None) -> dict[str, str]:
    """Return the variables that let a shell command run for this long, in place of Claude Code's two minutes."""
    if seconds is None:
        return {}
    milliseconds = str(math.ceil(min(seconds * 1000, LONGEST_TIMER_MS)))
    return {"BASH_DEFAULT_TIMEOUT_MS": milliseconds, "BASH_MAX_TIMEOUT_MS": milliseconds}


class CommandWatch:
    """Tells an agent that is waiting for a shell command from one that has stalled.

    Both are silent, but only the first answers when it is asked something.
    """

    def __init__(self, client: sdk.ClaudeSDKClient, observer: Observer) -> None:
        self._client = client
        self._observer = observer
        self._running: dict[str, str | None] = {}  # for each command's id, that of the reply which asked for it
        self._unfinished_reply: str | None = None

    def on_message(self, message: sdk.Message) -> None:
        """Keep track of which commands are running."""
        if isinstance(message, sdk.StreamEvent):
            if message.event.get("type") == "message_start":
                self._running.clear()  # a command in a reply that broke off never gets a result
                self._unfinished_reply = message.event["message"].get("id")
            elif message.event.get("type") == "message_stop":
                self._unfinished_reply = None
        elif isinstance(message, sdk.AssistantMessage):
            for block in message.content:
                if isinstance(block, sdk.ToolUseBlock) and block.name == "Bash":
                    self._running[block.id] = message.message_id
        elif isinstance(message, sdk.UserMessage):
            for result in message.content:
                if isinstance(result, sdk.ToolResultBlock):
                    self._running.pop(result.tool_use_id, None)

    async def keep_alive(self) -> None:
        """Report the agent as alive for as long as a command runs and Claude Code answers. It never returns."""
        while True:
            await trio.sleep(PING_SECONDS)
            # If the reply itself stops half-way, the silence is the API's, whatever commands it has named so far.
            waiting = any(reply != self._unfinished_reply for reply in self._running.values())
            if waiting and await self._answers():
                self._observer.alive()

    async def _answers(self) -> bool:
        try:
            await self._client.get_mcp_status()  # any request would do that it answers from memory
        except Exception as error:  # the SDK raises bare ones
            logger.debug("Claude Code did not answer while a command ran: %s", error)
            return False
        return True

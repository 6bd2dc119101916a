"""Takes what an agent sends unasked: its progress, and its requests for permission."""

import math
from collections import defaultdict
from collections.abc import Callable

import trio

from sequantd.agents.acp import messages, permissions
from sequantd.agents.acp.messages import parse
from sequantd.agents.acp.preset import Preset
from sequantd.agents.acp.tool_call import ToolCall
from sequantd.agents.driver import Job, Observer
from sequantd.agents.guard.tool_calls import Guard, ToolCallDenied
from sequantd.agents.json_rpc import METHOD_NOT_FOUND, Json, RpcError
from sequantd.errors import TransientError

DESCRIPTION_SECONDS = 5  # for a call's input to follow the request for permission
LONGEST_RETRY_SECONDS = 60  # a longer wait is left to the daemon, which frees the slot meanwhile
PING_SECONDS = 1
RETRY_NOTICE = "[Retry "  # how Gemini CLI's "thought" about a failed request begins
CANCELLED = {"outcome": {"outcome": "cancelled"}}


class Turn:
    """What has happened since a prompt was sent."""

    def __init__(self, cancel: Callable[[], None]) -> None:
        self.cancel = cancel
        self.refusals: list[ToolCallDenied] = []
        self.last_message = ""  # unless a tool call came after it
        self.failed_status: int | None = None  # of the last request to the model, where that is known
        self.was_retried = False
        self.calls: defaultdict[str, ToolCall] = defaultdict(ToolCall)


class Listener:
    """The connection's `Handler`. Outside a turn it ignores updates, which are a loaded session's history."""

    def __init__(self, preset: Preset, job: Job, observer: Observer, guard: Guard) -> None:
        self.texts: list[str] = []  # the model's messages
        self.cost: float | None = None  # of the whole session
        self.has_plugin = False
        self.on_first_answer: Callable[[], None] | None = None
        self._preset = preset
        self._job = job
        self._observer = observer
        self._guard = guard
        self._turn: Turn | None = None
        self._chunks: list[str] = []  # of the message that is being written
        self._message_id: str | None = None

    def begin_turn(self, cancel: Callable[[], None]) -> Turn:
        self._turn = Turn(cancel)
        return self._turn

    def end_turn(self) -> None:
        self._end_message()
        self._turn = None

    async def keep_alive(self) -> None:
        """Report the agent as alive while it waits for a command that is within its time. This never returns."""
        allowed = self._job.command_timeout or math.inf
        while True:
            await trio.sleep(PING_SECONDS)
            if self._turn is None:
                continue
            commands = [call for call in self._turn.calls.values() if call.kind == "execute" and not call.has_ended]
            starts = [call.started_at for call in commands if call.started_at is not None]
            if any(trio.current_time() < start + allowed for start in starts):
                self._observer.alive()

    # Notifications

    def on_notification(self, method: str, params: Json) -> None:
        self._observer.alive()
        if method == "_sequantd/plugin_loaded":
            self.has_plugin = True
        elif self._turn and method == "_sequantd/http_failure":
            self._on_http_failure(self._turn, parse(params, messages.HttpFailure))
        elif self._turn and method == "session/update":
            self._on_update(self._turn, parse(params, messages.SessionUpdate).update)

    def _on_http_failure(self, turn: Turn, failure: messages.HttpFailure) -> None:
        turn.failed_status = failure.status
        wait = failure.retry_after or 0
        if failure.status == 429 and wait > LONGEST_RETRY_SECONDS:
            message = f"{self._preset.capabilities.title}'s provider refuses requests for {wait:.0f} seconds."
            raise TransientError("rate_limit", message, "Wait until then")

    def _on_update(self, turn: Turn, update: Json) -> None:
        kind = update.get("sessionUpdate")
        if kind == "agent_message_chunk":
            self._note_answer(turn)
            self._on_text(parse(update, messages.Chunk))
        elif kind == "agent_thought_chunk":
            thought = parse(update, messages.Chunk).content.text or ""
            if thought.startswith(RETRY_NOTICE):
                turn.was_retried = True
                self._observer.progress("retrying a request to the model")
        elif kind in ("tool_call", "tool_call_update"):
            self._on_tool_call(turn, parse(update, messages.ToolCallUpdate))
        elif kind == "usage_update":
            cost = parse(update, messages.UsageUpdate).cost
            # An agent that does not know its model's price says zero.
            if cost and cost.currency == "USD" and 0 < cost.amount < math.inf:
                self.cost = cost.amount

    def _note_answer(self, turn: Turn) -> None:
        turn.failed_status = None
        turn.was_retried = False
        if self.on_first_answer:
            self.on_first_answer()
            self.on_first_answer = None
        self._observer.answered()

    def _on_text(self, chunk: messages.Chunk) -> None:
        if chunk.meta and chunk.meta.get("reset"):  # Gemini CLI begins a reply again that broke off
            self._chunks.clear()
        if chunk.message_id != self._message_id:
            self._end_message()
            self._message_id = chunk.message_id
        self._chunks.append(chunk.content.text or "")

    def _end_message(self) -> None:
        text = "".join(self._chunks)
        self._chunks.clear()
        if self._turn and text.strip():
            self._turn.last_message = text
            self.texts.append(text)
            self._observer.model_text(text)

    def _on_tool_call(self, turn: Turn, news: messages.ToolCallUpdate) -> None:
        call = self._updated_call(turn, news)
        if call.has_ended or news.status is None:
            return
        call.status = news.status
        if call.status == "pending":
            return
        call.in_progress.set()
        self._show(call)
        call.start()
        if call.has_ended:
            self._observer.transcribe("error" if call.status == "failed" else "result", call.text)

    def _updated_call(self, turn: Turn, news: messages.ToolCallUpdate) -> ToolCall:
        if news.tool_call_id not in turn.calls:
            self._note_answer(turn)
            self._end_message()
            turn.last_message = ""
        call = turn.calls[news.tool_call_id]
        call.update(news)
        return call

    def _show(self, call: ToolCall) -> None:
        if not call.is_transcribed:
            call.is_transcribed = True
            self._observer.transcribe(permissions.tool_name(call), call.arguments_text())
            self._observer.progress(call.summary(self._job.worktree))

    # Requests

    async def on_request(self, method: str, params: Json) -> Json:
        self._observer.alive()
        if method != "session/request_permission":
            raise RpcError(METHOD_NOT_FOUND, "Method not found")
        request = parse(params, messages.PermissionRequest)
        turn = self._turn
        if turn is None or (turn.refusals and not self._preset.stops_after_refusal):
            return CANCELLED
        call = self._updated_call(turn, request.tool_call)
        if self._preset.asks_before_describing:
            with trio.move_on_after(DESCRIPTION_SECONDS):
                await call.in_progress.wait()
        self._show(call)

        options = {option.kind: option.option_id for option in request.options}
        refused = await permissions.refusal(call, self._guard, may_edit=self._job.phase.writes)
        if refused is None and "allow_once" in options:
            call.start()
            return _selected(options["allow_once"])
        refused = refused or ToolCallDenied("fault", call.title)  # "always" would let later calls pass unseen
        turn.refusals.append(refused)
        self._observer.tool_refused(permissions.tool_name(call), refused.rule, refused.text)
        if self._preset.stops_after_refusal and "reject_once" in options:
            return _selected(options["reject_once"])
        # An answer cannot carry the reason. So the turn ends here, and the next prompt gives it.
        turn.cancel()
        return CANCELLED


def _selected(option_id: str) -> Json:
    return {"outcome": {"outcome": "selected", "optionId": option_id}}

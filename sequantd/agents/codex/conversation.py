"""Gives a running Codex its prompt and the user's messages, and follows its thread until there is a report."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime

import trio

from sequantd.agents import json_report
from sequantd.agents.codex import approvals, errors, items
from sequantd.agents.codex.replies import Replies
from sequantd.agents.codex.sign_in import Account, ChatGptAccount, Tokens
from sequantd.agents.codex.thread import ASK_ABOUT_EVERYTHING, Thread, open_thread
from sequantd.agents.codex.usage import Meter
from sequantd.agents.driver import Answer, Job, Message, Observer
from sequantd.agents.guard.tool_calls import Guard, ToolCallDenied
from sequantd.agents.json_rpc import METHOD_NOT_FOUND, Connection, Json, RpcError
from sequantd.agents.report_schema import strict_report_schema
from sequantd.agents.session_directories import SessionDirectory
from sequantd.background import background_task
from sequantd.errors import StepError, TransientError
from sequantd.model.results import UsageWindow
from sequantd.text import one_line

PING_SECONDS = 1
# Codex's own sandbox is off, since for root it cannot start inside ours.
POLICIES = {
    "approvalPolicy": ASK_ABOUT_EVERYTHING,
    "approvalsReviewer": "user",
    "sandboxPolicy": {"type": "externalSandbox", "networkAccess": "enabled"},
}


class Conversation:
    """One attempt's exchange with Codex. It is the connection's `Handler`."""

    def __init__(
        self,
        job: Job,
        observer: Observer,
        *,
        guard: Guard,
        session: SessionDirectory,
        account: Account,
        renew: Callable[[Tokens], Awaitable[Tokens]],
    ) -> None:
        self._job = job
        self._observer = observer
        self._guard = guard
        self._session = session
        self._account = account
        self._renew = renew
        self._tokens = account.tokens if isinstance(account, ChatGptAccount) else None
        self._meter = Meter(session)
        self._replies = Replies(job.phase.report, observer)
        self._codex: Connection  # these two are set by `run`
        self._thread: Thread
        self._turn_id: str | None = None  # of the turn that is under way
        self._ended_turns, self._turn_ends = trio.open_memory_channel[Json](math.inf)
        self._running: dict[str, Json] = {}  # the tool calls that have no result yet, by id
        self._undelivered: dict[str, Message] = {}  # the user's, by id
        self._windows: tuple[UsageWindow, ...] = ()
        self._has_answered = False
        self._reminders = 0  # since the user's last message

    async def run(self, codex: Connection, provider: str) -> Answer:
        """Send the prompt, and return the answer once no message of the user's is outstanding."""
        self._codex = codex
        if self._tokens:
            await codex.request("account/login/start", {"type": "chatgptAuthTokens", **_login(self._tokens)})
        self._thread = await open_thread(codex, self._job, self._session, provider, self._observer)
        try:
            return await self._work()
        finally:
            if not self._has_answered:  # or else a reply that was cut off before its count would look free
                self._observer.usage(self._meter.total)

    async def _work(self) -> Answer:
        await self._turn(json_report.with_report_format(self._job.prompt, self._job.phase.report))
        while not self._limit_reached():
            if self._undelivered:  # it came too late for the turn
                first = next(iter(self._undelivered.values()))
                await self._turn(first.text, first.id)
            elif self._replies.report is None and self._reminders < json_report.MAX_REMINDERS:
                self._reminders += 1
                await self._turn(json_report.reminder(self._replies.why_no_report))
            else:
                break
        return self._replies.answer

    # A turn

    async def _turn(self, text: str, message_id: str | None = None) -> None:
        """Run a turn to its end, and raise its error if it has failed."""
        request = {
            "threadId": self._thread.id,
            "input": _input(text),
            "clientUserMessageId": message_id,
            "effort": self._thread.effort,
            "outputSchema": strict_report_schema(self._job.phase.report),
            **POLICIES,  # with every turn, since a resumed thread falls back to read-only
        }
        turn_id = (await self._codex.request("turn/start", request))["turn"]["id"]
        async with (
            background_task(lambda: self._forward_messages(turn_id, message_id)),
            background_task(self._keep_alive),
        ):
            turn = await self._turn_ends.receive()
        if turn["status"] != "completed":
            raise self._error_of(turn)

    def _error_of(self, turn: Json) -> StepError:
        error = turn.get("error")
        if not error:
            return TransientError("unknown", f"Codex's turn was {turn['status']}.")
        limit = errors.usage_limit(error, self._windows, datetime.now(UTC))
        if limit is None:
            return errors.turn_error(error, self._account.remedy)
        self._observer.rate_limited(limit)
        return TransientError("rate_limit", one_line(error["message"]), "Wait for the reset")

    def _limit_reached(self) -> bool:
        """Return whether the attempt may ask the model no more. Raise if that leaves it without a report."""
        job = self._job
        error = None
        if job.max_cost is not None and self._meter.cost_usd >= job.max_cost:
            error = StepError("budget", f"Reached the cost limit (${job.max_cost:.2f}).", "Choose a higher limit")
        elif job.max_turns is not None and self._meter.replies >= job.max_turns:
            message = f"Reached the most replies that an attempt may have ({job.max_turns})."
            error = StepError("turn_cap", message, "Raise run.maxTurns in the settings")
        if error and self._replies.report is None:
            raise error
        return error is not None

    async def _forward_messages(self, turn_id: str, began_with: str | None) -> None:
        for message in list(self._undelivered.values()):
            if message.id != began_with:
                await self._steer(turn_id, message.text, message.id)
        while True:
            message = await self._observer.next_message()
            self._undelivered[message.id] = message
            await self._steer(turn_id, message.text, message.id)

    async def _steer(self, turn_id: str, text: str, message_id: str | None = None) -> None:
        """Add a message to the model's next request."""
        request = {
            "threadId": self._thread.id,
            "expectedTurnId": turn_id,
            "input": _input(text),
            "clientUserMessageId": message_id,
        }
        with suppress(RpcError):  # the turn has just ended
            await self._codex.request("turn/steer", request)

    async def _keep_alive(self) -> None:
        """Report the agent as alive for as long as a tool runs and Codex answers. It never returns."""
        while True:
            await trio.sleep(PING_SECONDS)
            if self._running:
                await self._codex.request("thread/loaded/list", {})  # any request would do that it answers from memory
                self._observer.alive()

    # What Codex sends

    def on_notification(self, method: str, params: Json) -> None:
        self._observer.alive()
        match method:
            case "turn/started":
                self._turn_id = params["turn"]["id"]
            case "turn/completed":
                self._turn_id = None
                self._ended_turns.send_nowait(params["turn"])
            case "item/started":
                self._on_item_started(params["item"])
            case "item/completed":
                self._on_item_completed(params["item"])
            case "thread/tokenUsage/updated":
                self._on_tokens(params["tokenUsage"], params["turnId"])
            case "account/rateLimits/updated":
                self._windows = errors.usage_windows(params["rateLimits"])
                self._observer.usage_windows(self._windows)
            case "error" if params["willRetry"]:
                cause = params["error"].get("additionalDetails") or params["error"]["message"]
                self._observer.progress(f"the API failed ({one_line(cause, 100)}); trying again")
            case "mcpServer/startupStatus/updated" if params["status"] == "failed":
                self._observer.progress(f"note: the MCP server {params['name']} did not start: {params.get('error')}")

    def _on_item_started(self, item: Json) -> None:
        call = items.tool_call(item)
        if call or item["type"] in ("agentMessage", "reasoning"):
            self._has_answered = True
            self._observer.answered()
        if call:
            self._running[item["id"]] = item
            self._replies.on_more_work()
            self._observer.transcribe(call.tool, call.arguments)
            self._observer.progress(call.progress.replace(f"{self._job.worktree}/", ""))

    def _on_item_completed(self, item: Json) -> None:
        if self._running.pop(item["id"], None):
            self._observer.transcribe(*items.result_of(item))
        elif item["type"] == "agentMessage":
            self._replies.on_text(item["text"], is_commentary=item.get("phase") == "commentary")
        elif item["type"] == "userMessage" and item.get("clientId") in self._undelivered:
            message = self._undelivered.pop(item["clientId"])
            self._reminders = 0
            self._replies.on_users_message(message)
            self._observer.delivered(message)

    def _on_tokens(self, token_usage: Json, turn_id: str) -> None:
        # A resumed thread begins with the figures of its last turn.
        if self._meter.is_new(token_usage) and turn_id == self._turn_id:
            self._meter.add(token_usage["last"], self._thread.model, self._thread.price)
            self._observer.usage(self._meter.total)
            self._limit_reached()

    async def on_request(self, method: str, params: Json) -> Json:
        self._observer.alive()
        match method:
            case "item/commandExecution/requestApproval":
                return await self._decision("Bash", await approvals.check_command(self._guard, params), params)
            case "item/fileChange/requestApproval":
                item = self._running.get(params["itemId"])
                refused = await approvals.check_patch(self._guard, item, may_write=self._job.phase.writes)
                return await self._decision("Edit", refused, params)
            case "mcpServer/elicitation/request":
                return approvals.answer_to_elicitation(params)
            case "account/chatgptAuthTokens/refresh" if self._tokens:
                self._observer.progress("renewing Codex's sign-in")
                self._tokens = await self._renew(self._tokens)
                return _login(self._tokens)
        raise RpcError(METHOD_NOT_FOUND, "Nobody is there to answer this. Try another way.")

    async def _decision(self, tool: str, refused: ToolCallDenied | None, request: Json) -> Json:
        if refused is None:
            return {"decision": "accept"}
        self._observer.tool_refused(tool, refused.rule, refused.text)
        await self._steer(request["turnId"], refused.reason)  # Codex tells the model only "rejected by user"
        return {"decision": "decline"}


def _input(text: str) -> list[Json]:
    return [{"type": "text", "text": text}]


def _login(tokens: Tokens) -> Json:
    return {"accessToken": tokens.access_token, "chatgptAccountId": tokens.account_id or ""}

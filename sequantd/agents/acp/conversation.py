"""Leads an agent through one attempt: opening the session, and prompting until there is a report."""

from dataclasses import dataclass, field

import trio

from sequantd import __version__
from sequantd.agents import json_report
from sequantd.agents.acp import failures, messages
from sequantd.agents.acp.listener import Listener, Turn
from sequantd.agents.acp.messages import parse
from sequantd.agents.acp.preset import Launch, Preset
from sequantd.agents.driver import Answer, Job, Observer, SessionLost
from sequantd.agents.json_rpc import Connection, Json, RpcError
from sequantd.agents.mcp_servers import read_servers
from sequantd.agents.prompt import text_of
from sequantd.background import background_task
from sequantd.errors import StepError

MAX_REFUSED_TURNS = 25  # in one attempt
POLL_SECONDS = 0.2
COMMAND_PREFIXES = ("/", "$", "!")  # an agent takes a prompt that begins with one of these for a command


@dataclass
class Conversation:
    """One attempt's exchange with a running agent."""

    connection: Connection
    listener: Listener
    preset: Preset
    launch: Launch
    job: Job
    observer: Observer
    tokens: list[messages.Tokens] = field(default_factory=list)  # of each turn that had any
    session_id: str = ""

    @property
    def _title(self) -> str:
        return self.preset.capabilities.title

    async def open(self, agents_id: str | None) -> None:
        """Load the session that has this id, or begin one, and set its model and effort."""
        async with background_task(self._fail_at_sign_in_prompt):
            await self._open(agents_id)

    async def _fail_at_sign_in_prompt(self) -> None:
        prompt = self.preset.sign_in_prompt
        if prompt is None:
            return
        while prompt not in self.connection.output:
            await trio.sleep(POLL_SECONDS)
        message = f"{self._title} asks for a new sign-in: the stored one was refused, or could not be checked."
        raise StepError("auth", message, self.preset.sign_in_remedy)

    async def _open(self, agents_id: str | None) -> None:
        try:
            capabilities = await self._initialize()
            params = {"cwd": str(self.job.worktree), "mcpServers": self._mcp_servers(capabilities)}
            if agents_id:
                state = await self._load(agents_id, params, capabilities)
            else:
                state = parse(await self.connection.request("session/new", params), messages.SessionState)
        except RpcError as error:
            raise failures.start_error(self._title, error, self.preset.sign_in_remedy) from error
        self.session_id = agents_id or state.session_id or ""
        if not (self.session_id and self.session_id.isprintable()):
            raise messages.protocol_error("a new session has no id")
        if self.preset.needs_plugin and not self.listener.has_plugin:
            message = f"{self._title} has not loaded the daemon's plugin, which keeps it from running the worktree's."
            raise StepError("environment", message, "Install another version of it, or use another agent")
        if self.launch.model:
            state = await self._set_model(state, self.launch.model)
        if self.job.effort:
            await self._set_effort(state, self.job.effort)

    async def _initialize(self) -> messages.AgentCapabilities:
        params = {
            "protocolVersion": messages.PROTOCOL_VERSION,
            # With these, the daemon would read files and run commands for the agent, outside the sandbox.
            "clientCapabilities": {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False},
            "clientInfo": {"name": "sequantd", "version": __version__},
        }
        answer = parse(await self.connection.request("initialize", params), messages.Initialized)
        if answer.protocol_version != messages.PROTOCOL_VERSION:
            raise messages.protocol_error(f"it has version {answer.protocol_version}, not {messages.PROTOCOL_VERSION}")
        return answer.agent_capabilities or messages.AgentCapabilities()

    def _mcp_servers(self, capabilities: messages.AgentCapabilities) -> list[Json]:
        servers = []
        for name, server in read_servers(self.job.mcp, self.preset.basic_variables | dict(self.job.env)).items():
            described = messages.mcp_server(name, server, capabilities)
            if described and self.preset.capabilities.mcp:
                servers.append(described)
            else:
                self.observer.transcribe("note", f"{self._title} cannot use the MCP server {name}.")
        return servers

    async def _load(
        self, agents_id: str, params: Json, capabilities: messages.AgentCapabilities
    ) -> messages.SessionState:
        if not capabilities.load_session:
            raise SessionLost
        try:
            answer = await self.connection.request("session/load", params | {"sessionId": agents_id})
        except RpcError as error:
            if error.code == failures.AUTH_REQUIRED:
                raise
            raise SessionLost from error  # agents have no common code for that
        return parse(answer, messages.SessionState)

    async def _set_model(self, state: messages.SessionState, model: str) -> messages.SessionState:
        option = state.option("model")
        if option is None and state.models is None:
            message = f"{self._title} offers no way to choose the model {model}."
            raise StepError("environment", message, "Name the model in its command, and not in the run's settings")
        try:
            if option:
                return await self._set(option, model)
            await self.connection.request("session/set_model", {"sessionId": self.session_id, "modelId": model})
        except RpcError as error:
            message = f"{self._title} cannot use the model {model}: {failures.error_text(error)}"
            raise StepError("environment", message, "Choose a model that it lists") from error
        return state

    async def _set_effort(self, state: messages.SessionState, effort: str) -> None:
        option = state.option("thought_level")
        if option is None or not option.offers(effort):
            self.observer.ignores_effort()
            return
        try:
            await self._set(option, effort)
        except RpcError:
            self.observer.ignores_effort()

    async def _set(self, option: messages.ConfigOption, value: str) -> messages.SessionState:
        params = {"sessionId": self.session_id, "configId": option.id, "value": value}
        return parse(await self.connection.request("session/set_config_option", params), messages.SessionState)

    async def work(self) -> Answer:
        """Send the job's prompt, and prompt again after each refusal and each last message that is no report."""
        kind = self.job.phase.report
        prompt = f"{self.launch.preface}\n\n{json_report.with_report_format(self.job.prompt, kind)}".strip()
        reminders = 0
        refused_turns = 0
        while True:
            turn = await self._prompt(prompt)
            if turn.refusals:
                refused_turns += 1
                if refused_turns > MAX_REFUSED_TURNS:
                    message = f"The guard has refused {refused_turns} of {self._title}'s calls in one attempt."
                    raise StepError("no_progress", message, "See in the transcript what it tries, and say what to do")
                prompt = text_of("acp/refused").format(reasons="\n".join(each.reason for each in turn.refusals))
                continue
            try:
                report = json_report.read_report(kind, turn.last_message)
            except json_report.InvalidReportError as error:
                if reminders == json_report.MAX_REMINDERS:
                    return Answer(None, json_report.prose(self.listener.texts))
                reminders += 1
                prompt = json_report.reminder(error)
            else:
                return Answer(report, "\n\n".join(self.listener.texts[:-1]))

    async def _prompt(self, text: str) -> Turn:
        if text.startswith(COMMAND_PREFIXES):
            text = f"Your task:\n\n{text}"
        session = {"sessionId": self.session_id}
        turn = self.listener.begin_turn(cancel=lambda: self.connection.notify("session/cancel", session))
        try:
            answer = await self.connection.request(
                "session/prompt", session | {"prompt": [{"type": "text", "text": text}]}
            )
        except RpcError as error:
            if turn.refusals:  # some agents answer a cancel with an error. Any other error will come again
                return turn
            raise failures.model_error(
                self._title, error, turn.failed_status, was_retried=turn.was_retried, remedy=self.preset.sign_in_remedy
            ) from error
        finally:
            self.listener.end_turn()
        ended = parse(answer, messages.TurnEnded)
        if ended.usage:
            self.tokens.append(ended.usage)
        if ended.stop_reason != "end_turn" and not turn.refusals:
            raise failures.stop_error(self._title, ended.stop_reason)
        return turn

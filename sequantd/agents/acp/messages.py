"""The parts of the protocol's messages that the driver reads, and the MCP servers in the protocol's form."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from sequantd.agents.json_rpc import Json
from sequantd.agents.mcp_servers import McpServer
from sequantd.errors import StepError

PROTOCOL_VERSION = 1
T = TypeVar("T")


class Part(msgspec.Struct, rename="camel"):
    """A part of a message. Fields that are not declared are ignored."""


class AgentCapabilities(Part):
    load_session: bool | None = None
    mcp_capabilities: dict[str, Any] | None = None


class Initialized(Part):
    protocol_version: int
    agent_capabilities: AgentCapabilities | None = None


class Choice(Part):
    """A value of a `ConfigOption`, or a group of them."""

    value: str | None = None
    options: "list[Choice] | None" = None


class ConfigOption(Part):
    """A setting of the session, such as its model."""

    id: str
    category: str | None = None
    options: list[Choice] | None = None

    def offers(self, value: str) -> bool:
        choices = list(self.options or ())
        choices += [each for group in choices for each in group.options or ()]
        return any(choice.value == value for choice in choices)


class SessionState(Part):
    """The answer to a request that opens or configures a session."""

    session_id: str | None = None
    config_options: list[ConfigOption] | None = None
    models: dict[str, Any] | None = None  # from an agent that has `session/set_model`

    def option(self, category: str) -> ConfigOption | None:
        return next((each for each in self.config_options or () if each.category == category), None)


class Tokens(Part):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_read_tokens: int | None = None
    thought_tokens: int | None = None


class TurnEnded(Part):
    stop_reason: str
    usage: Tokens | None = None


class Content(Part):
    type: str = "text"
    text: str | None = None


class Chunk(Part):
    """A piece of one of the model's messages or thoughts."""

    content: Content
    message_id: str | None = None
    meta: dict[str, Any] | None = msgspec.field(default=None, name="_meta")


class Cost(Part):
    amount: float
    currency: str


class UsageUpdate(Part):
    cost: Cost | None = None  # of the whole session


class Location(Part):
    path: str


class ToolContent(Part):
    """Something that a tool call shows: text, or the change to a file."""

    content: Content | None = None
    path: str | None = None


class ToolCallUpdate(Part):
    """What is new about a tool call."""

    tool_call_id: str
    title: str | None = None
    kind: str | None = None
    status: str | None = None
    locations: list[Location] | None = None
    content: list[ToolContent] | None = None
    raw_input: Any = None


class SessionUpdate(Part):
    update: dict[str, Any]


class PermissionOption(Part):
    option_id: str
    kind: str


class PermissionRequest(Part):
    tool_call: ToolCallUpdate
    options: list[PermissionOption]


class HttpFailure(Part):
    """A failed request to the model's API. This is no part of the protocol: opencode's `plugin.js` sends it."""

    status: int
    retry_after: float | None = None  # in seconds


def parse(message: object, kind: type[T]) -> T:
    """Return a message as `kind`, or raise `StepError`."""
    try:
        return msgspec.convert(message, kind)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise protocol_error(f"{kind.__name__}: {error}") from error


def protocol_error(what: str) -> StepError:
    message = f"The agent does not keep to the Agent Client Protocol: {what}."
    return StepError("environment", message, "Update the agent, or choose another")


def mcp_server(name: str, server: McpServer, capabilities: AgentCapabilities) -> Json | None:
    """Return a server as the protocol describes it, or None if the agent lacks its transport."""
    if server.command:
        return {"name": name, "command": server.command, "args": server.args, "env": _pairs(server.env)}
    transport = server.type or "http"
    if not (capabilities.mcp_capabilities or {}).get(transport):
        return None
    return {"name": name, "type": transport, "url": server.url, "headers": _pairs(server.headers)}


def _pairs(values: Mapping[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in values.items()]

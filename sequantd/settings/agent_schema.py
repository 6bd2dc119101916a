"""The sections of `run` that say how an agent is started. Each has its agent's name.

A section's `resolved` returns it as a run stores it.
"""

from typing import Annotated

from msgspec import Meta

from sequantd.model.options import AgentSettings, Price
from sequantd.model.value import Value
from sequantd.settings.schema_types import PATHS, Command, HostPath, Section, Text, VariablePattern

PROGRAM = "a program's name or path"
MODEL = "a model's name"
ARGUMENTS = "a list of arguments"

DollarsPerMillion = Annotated[float, Meta(ge=0, le=10**6)]


class PriceSettings(Value, rename="camel", forbid_unknown_fields=True):
    """One entry of `run.codex.prices`."""

    input: DollarsPerMillion
    output: DollarsPerMillion
    cached_input: DollarsPerMillion | None = None

    def resolved(self) -> Price:
        if self.cached_input is None:
            return Price(self.input, cached_input=self.input, output=self.output)
        return Price(self.input, self.cached_input, self.output)


class CodexSettings(Section):
    """`run.codex`: how Codex is started, and what its models cost."""

    command: Annotated[Command, Meta(title=PROGRAM, description="Codex's executable.")] = "codex"
    model: Annotated[Command | None, Meta(title=MODEL, description="Codex's model, for phases that set none.")] = None
    extra_args: Annotated[
        tuple[Text, ...], Meta(title=ARGUMENTS, description="Arguments to add to `codex app-server`, such as `-c`.")
    ] = ()
    prices: Annotated[
        dict[Command, PriceSettings] | None,
        Meta(
            title="for each model, `input`, `output` and perhaps `cachedInput`, such as "
            '{"MODEL": {"input": 2, "output": 8}}',
            description="US dollars for a million tokens. Without its model's price, an attempt's cost is unknown.",
        ),
    ] = None

    def resolved(self) -> AgentSettings:
        prices = {model.strip(): price.resolved() for model, price in (self.prices or {}).items()}
        return AgentSettings(self.command, extra_args=self.extra_args, prices=prices)


class OpencodeSettings(Section):
    """`run.opencode`: how opencode is started."""

    command: Annotated[Command, Meta(title=PROGRAM, description="opencode's executable.")] = "opencode"
    model: Annotated[
        Command | None, Meta(title='"provider/model"', description="opencode's model, for phases that set none.")
    ] = None

    def resolved(self) -> AgentSettings:
        return AgentSettings(self.command)


class GeminiSettings(Section):
    """`run.gemini`: how Gemini CLI is started."""

    command: Annotated[Command, Meta(title=PROGRAM, description="Gemini CLI's executable.")] = "gemini"
    model: Annotated[Command | None, Meta(title=MODEL, description="Gemini CLI's model, for phases that set none.")] = (
        None
    )

    def resolved(self) -> AgentSettings:
        return AgentSettings(self.command)


class AcpSettings(Section):
    """`run.acp`: how any other agent is started that speaks the Agent Client Protocol."""

    command: Annotated[
        tuple[Text, ...],
        Meta(title='a program and its arguments, such as ["qwen", "--acp"]', description="Starts the agent."),
    ] = ()
    model: Annotated[
        Command | None, Meta(title=MODEL, description="Its model, for phases that set none, if it offers a choice.")
    ] = None
    pass_env: Annotated[
        tuple[VariablePattern, ...],
        Meta(
            title='a list of variables\' names, such as ["OPENAI_*"]',
            description="The daemon's variables to pass to this agent alone, such as its key.",
        ),
    ] = ()
    read: Annotated[
        tuple[HostPath, ...], Meta(title=PATHS, description="Paths to show this agent alone, such as its settings.")
    ] = ()

    def resolved(self) -> AgentSettings:
        program, *arguments = self.command or ("",)
        return AgentSettings(program, extra_args=tuple(arguments), pass_env=self.pass_env, read=self.read)


class AiderSettings(Section):
    """`run.aider`: how aider is started."""

    command: Annotated[Command, Meta(title=PROGRAM, description="aider's executable.")] = "aider"
    model: Annotated[Command | None, Meta(title=MODEL, description="aider's model, for phases that set none.")] = None
    edit_format: Annotated[
        Command | None,
        Meta(
            title='one of aider\'s, such as "diff"', description="aider's edit format. Unset: its choice for the model."
        ),
    ] = None
    extra_args: Annotated[
        tuple[Text, ...], Meta(title=ARGUMENTS, description="Arguments to add to aider's command line.")
    ] = ()

    def resolved(self) -> AgentSettings:
        return AgentSettings(self.command, self.edit_format, self.extra_args)


AgentSection = CodexSettings | OpencodeSettings | GeminiSettings | AcpSettings | AiderSettings

"""The driver for Codex, which runs as `codex app-server`. The client imports this file, so it must stay light."""

from sequantd.model.capabilities import Capabilities

CAPABILITIES = Capabilities(
    title="Codex",
    provider="openai",
    sessions=True,
    shell=True,
    mcp=True,
    live_messages=True,
    structured_reports=True,
    cost=False,
    tokens=True,
    prices=True,
    usage_limits=True,
    effort=True,
    turn_limit=True,
    account="the OpenAI account",
)

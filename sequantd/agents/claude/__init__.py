"""The driver for Claude Code. The client imports this file, so it must stay light."""

from sequantd.model.capabilities import ANTHROPIC, Capabilities

CAPABILITIES = Capabilities(
    title="Claude Code",
    provider=ANTHROPIC,
    sessions=True,
    shell=True,
    mcp=True,
    live_messages=True,
    structured_reports=True,
    cost=True,
    tokens=True,
    usage_limits=True,
    effort=True,
    turn_limit=True,
    account="the Claude account",
)

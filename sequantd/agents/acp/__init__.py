"""The driver for agents that speak the Agent Client Protocol. The client imports this file, so it must stay light.

`driver.py` runs any such agent. A `Preset` knows how to start one of them: `opencode/`, `gemini/` or `other.py`.
"""

from sequantd.model.capabilities import Capabilities

OPENCODE = Capabilities(
    title="opencode",
    provider=None,
    sessions=True,
    shell=True,
    mcp=True,
    live_messages=False,
    structured_reports=False,
    cost=False,  # it comes when the work is over, which is too late for a budget
    tokens=True,
    effort=True,
    guard=False,
)

GEMINI = Capabilities(
    title="Gemini CLI",
    provider="google",
    sessions=True,
    shell=True,
    mcp=False,  # it starts servers only in a folder that it trusts, and then obeys the folder's settings too
    live_messages=False,
    structured_reports=False,
    cost=False,
    guard=False,
    account="the Google account",
)

ANY_OTHER = Capabilities(
    title="the ACP agent",
    provider=None,
    sessions=False,  # nothing tells its sessions from the settings that it could write beside them
    shell=True,
    mcp=True,
    live_messages=False,
    structured_reports=False,
    cost=False,
    effort=True,
    guard=False,
)

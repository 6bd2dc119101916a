"""Puts the tool calls that an agent asks about to the guard."""

import logging
import os

from sequantd.agents.acp.tool_call import EDITING, READING, ToolCall
from sequantd.agents.guard.tool_calls import Guard, ToolCallDenied

logger = logging.getLogger(__name__)


def tool_name(call: ToolCall) -> str:
    """Return the name that the guard and the log have for a call's tool."""
    if call.kind == "execute":
        return "Bash"
    if call.kind in EDITING:
        return "Edit"
    if call.kind in READING:
        return "Read"
    return call.kind


async def refusal(call: ToolCall, guard: Guard, *, may_edit: bool) -> ToolCallDenied | None:
    """Return why a call must not run, or None if it may."""
    if call.kind in EDITING and not may_edit:
        return ToolCallDenied("read-only", f"Edit {next(iter(call.paths), call.title)}")
    try:
        return await _ask_guard(call, guard)
    except Exception:  # a path with a null byte, say. One call that cannot be judged need not end the attempt
        logger.exception("the guard could not judge a call of %s", tool_name(call))
        return ToolCallDenied("fault", call.title)


async def _ask_guard(call: ToolCall, guard: Guard) -> ToolCallDenied | None:
    tool = tool_name(call)
    if tool == "Bash":
        return await guard.check(tool, {"command": call.command}, call.directory(guard.worktree))
    if tool not in ("Edit", "Read"):
        return None
    for path in call.paths:
        file_tool = tool
        if tool == "Edit" and not os.path.lexists(guard.worktree / path):
            file_tool = "Write"
        refused = await guard.check(file_tool, {"file_path": path}, guard.worktree)
        if refused:
            return refused
    return None

"""Puts the tool calls that an agent asks about to the guard."""

import os

from sequantd.agents.acp.tool_call import EDITING, READING, ToolCall
from sequantd.agents.guard.tool_calls import Guard, ToolCallDenied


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
    tool = tool_name(call)
    if tool == "Bash":
        return await guard.check_or_refuse(tool, {"command": call.command}, call.directory(guard.worktree))
    if tool not in ("Edit", "Read"):
        return None
    for path in call.paths:
        file_tool = tool
        if tool == "Edit" and not os.path.lexists(guard.worktree / path):
            file_tool = "Write"
        refused = await guard.check_or_refuse(file_tool, {"file_path": path}, guard.worktree)
        if refused:
            return refused
    return None

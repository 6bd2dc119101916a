"""Puts each command and each patch that Codex asks about to the guard."""

from pathlib import Path

from sequantd.agents.guard.tool_calls import Guard, ToolCallDenied
from sequantd.agents.json_rpc import Json


async def check_command(guard: Guard, request: Json) -> ToolCallDenied | None:
    """Return the refusal of a command, or None if it may run."""
    command = request.get("command")
    if not command:
        return ToolCallDenied("fault", "a command that Codex does not name")
    return await guard.check_or_refuse("Bash", {"command": command}, Path(request.get("cwd") or guard.worktree))


async def check_patch(guard: Guard, item: Json | None, *, may_write: bool) -> ToolCallDenied | None:
    """Return the refusal of a patch, or None if it may be applied. The request names no paths, but its item does."""
    if item is None:
        return ToolCallDenied("fault", "a patch that Codex does not describe")
    for change in item["changes"]:
        if not may_write:
            return ToolCallDenied("read-only", f"Edit {change['path']}")
        tool = "Write" if change["kind"]["type"] == "add" else "Edit"
        refused = await guard.check_or_refuse(tool, {"file_path": change["path"]}, guard.worktree)
        moved_to = change["kind"].get("move_path")
        if refused is None and moved_to:
            refused = await guard.check_or_refuse("Write", {"file_path": moved_to}, guard.worktree)
        if refused:
            return refused
    return None


def answer_to_elicitation(request: Json) -> Json:
    """Allow the call of an MCP tool. Anything else is a server's question to a person, and nobody is there."""
    if (request.get("_meta") or {}).get("codex_approval_kind") == "mcp_tool_call":
        return {"action": "accept"}
    return {"action": "decline"}

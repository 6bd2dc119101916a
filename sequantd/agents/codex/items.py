"""Describes Codex's tool calls, which it calls items, for the progress line and the transcript."""

import json
import shlex
from typing import NamedTuple

from sequantd.agents.json_rpc import Json


class ToolCall(NamedTuple):
    """A tool call, in words."""

    tool: str
    progress: str
    arguments: str


def tool_call(item: Json) -> ToolCall | None:
    """Describe an item, or return None if it is no tool call."""
    match item["type"]:
        case "commandExecution":
            script = _script_in(item["command"])
            return ToolCall("Bash", f"running {script}", script)
        case "fileChange":
            paths = ", ".join(change["path"] for change in item["changes"])
            patches = "\n".join(f"{change['path']}\n{change['diff']}" for change in item["changes"])
            return ToolCall("Edit", f"editing {paths}", patches)
        case "mcpToolCall":
            tool = f"mcp__{item['server']}__{item['tool']}"
            return ToolCall(tool, f"calling {tool}", json.dumps(item["arguments"]))
        case "imageView":
            return ToolCall("Read", f"reading {item['path']}", item["path"])
        case "webSearch":
            return ToolCall("WebSearch", f"searching for {item['query']}", item["query"])
        case "sleep":
            return ToolCall("Sleep", "waiting", f"{item['durationMs']} ms")
    return None


def result_of(item: Json) -> tuple[str, str]:
    """Return the heading and the text of a finished tool call's result."""
    heading = "result"
    if item.get("status") in ("failed", "declined"):
        heading = "error"
    if item.get("error"):
        return heading, item["error"]["message"]
    if item.get("result"):
        return heading, "\n".join(part.get("text") or f"[{part.get('type')}]" for part in item["result"]["content"])
    return heading, item.get("aggregatedOutput") or item.get("status", "")


def _script_in(command: str) -> str:
    """Return the script of `/bin/bash -c SCRIPT`. This is only for display: the guard reads the whole command."""
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    if len(words) == 3 and words[1] == "-c":
        return words[2]
    return command

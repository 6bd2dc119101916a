"""Decide which of Claude Code's tool calls may run, and report each one that may not."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk

from sequantd.agents.claude.messages import call_summary, result_text
from sequantd.agents.driver import Observer
from sequantd.agents.guard.tool_calls import Guard

OWN_DENIAL = "claude-code"  # the rule of a call that Claude Code, and not the guard, denied
# How the result of such a call begins. That of a command which ran and failed begins with its exit code.
DENIED = re.compile(
    r"Permission to use .* has been denied"
    r"|<tool_use_error>.*(No such tool available|denied by your permission settings|this tool does not read)",
    re.DOTALL,
)
NOBODY_TO_ASK = "Claude Code's settings want a person to approve this, and nobody is there. Try another way."


class Permissions:
    """Answers Claude Code's permission requests.

    The guard judges every call first. Claude Code may then still ask about it, or deny it outright.
    """

    def __init__(self, guard: Guard, observer: Observer) -> None:
        self._guard = guard
        self._observer = observer
        self._calls: dict[str, sdk.ToolUseBlock] = {}  # those that have no result yet, by id
        self._allowed: set[str | None] = set()
        self._reported: set[str | None] = set()

    async def before_tool(self, call: Any, call_id: str | None, _: object) -> sdk.HookJSONOutput:
        """Return the guard's decision on a call. This is the PreToolUse hook."""
        tool = str(call.get("tool_name"))
        cwd = Path(call.get("cwd") or self._guard.worktree)
        refused = await self._guard.check_or_refuse(tool, call.get("tool_input"), cwd)
        if refused is None:
            self._allowed.add(call_id)
            return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
        self._report(call_id, tool, refused.rule, refused.text)
        return {
            "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": "deny",
                "permissionDecisionReason": refused.reason,
            }
        }

    async def can_use_tool(
        self, tool: str, tool_input: dict[str, Any], context: sdk.ToolPermissionContext
    ) -> sdk.PermissionResult:
        """Answer where Claude Code would ask a person, as it does before a change to `.npmrc` or `.husky/`."""
        # Its built-in checks give a reason. An `ask` rule gives none, and is an administrator's, so not ours to waive.
        if context.tool_use_id in self._allowed and context.decision_reason:
            return sdk.PermissionResultAllow()
        self._report(context.tool_use_id, tool, OWN_DENIAL, call_summary(tool, tool_input))
        return sdk.PermissionResultDeny(message=NOBODY_TO_ASK)

    def on_message(self, message: sdk.Message) -> None:
        """Look for calls that Claude Code denied without asking."""
        if isinstance(message, sdk.AssistantMessage):
            for block in message.content:
                if isinstance(block, sdk.ToolUseBlock):
                    self._calls[block.id] = block
        elif isinstance(message, sdk.UserMessage):
            for result in message.content:
                if isinstance(result, sdk.ToolResultBlock):
                    self._on_result(result)
        elif isinstance(message, sdk.ResultMessage):
            # This list does not depend on wording. But it comes late, never after a crash, and leaves some out.
            for denial in message.permission_denials or ():
                tool = denial["tool_name"]
                self._report(denial["tool_use_id"], tool, OWN_DENIAL, call_summary(tool, denial["tool_input"]))

    def _on_result(self, result: sdk.ToolResultBlock) -> None:
        call = self._calls.pop(result.tool_use_id, None)
        if call is not None and result.is_error and DENIED.match(result_text(result)):
            self._report(call.id, call.name, OWN_DENIAL, call_summary(call.name, call.input))

    def _report(self, call_id: str | None, tool: str, rule: str, text: str) -> None:
        if call_id in self._reported:
            return
        self._reported.add(call_id)
        with suppress(Exception):  # the call has to be denied even if the log cannot be written
            self._observer.tool_refused(tool, rule, text)

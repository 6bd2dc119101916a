"""Codex in a scratch environment, and a scripted stand-in for OpenAI's Responses API."""

import json

from sequantctl.demo.model import Call
from tests.support.replies import ClaudeReplies
from tests.support.scripted_api import ScriptedApi
from tests.support.tools import NPM, require

CODEX = NPM.parent / "codex/codex_cli_bin/bin/codex"
KEY = "scripted-openai-key-0123456789"
MODEL = "scripted-gpt"
PRICE = {"input": 2, "cachedInput": 0.5, "output": 10}
CACHED_TOKENS = 400  # of each reply's input
REPLY_COST = (600 * 2 + 400 * 0.5 + 100 * 10) / 1e6


def script(source):
    """The call with which OpenAI's own models use tools: JavaScript, in which they are `tools.NAME`."""
    return Call("exec", {"source": source})


def window_headers(percent, resets_at, minutes=300):
    values = {"used-percent": percent, "window-minutes": minutes, "reset-at": int(resets_at)}
    return {f"x-codex-primary-{name}": str(value) for name, value in values.items()}


class ResponsesModel(ScriptedApi):
    def conversation(self, body):
        messages = []
        for item in body.get("input", []):
            is_reply = item.get("role") == "assistant" or item["type"] in ("function_call", "custom_tool_call")
            messages.append((is_reply, [part.get("text", "") for part in item.get("content") or []]))
        return messages

    def events(self, turn, body):
        number = next(self.ids)
        usage = self.usage | {
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "total_tokens": sum(self.usage.values()),
        }
        return [
            {"type": "response.created", "response": {"id": f"resp_{number}"}},
            {"type": "response.output_item.done", "item": _item(turn, number)},
            {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
        ]


def _item(turn, number):
    if isinstance(turn, Call) and turn.tool == "StructuredOutput":
        turn = json.dumps(turn.input)
    if isinstance(turn, str):
        content = [{"type": "output_text", "text": turn}]
        return {"type": "message", "role": "assistant", "id": f"msg_{number}", "content": content}
    if turn.tool == "exec":
        return {"type": "custom_tool_call", "call_id": f"call_{number}", "name": "exec", "input": turn.input["source"]}

    call = {"type": "function_call", "call_id": f"call_{number}", "name": "exec_command"}
    arguments = turn.input
    if turn.tool == "Bash":
        arguments = {"cmd": turn.input["command"], "yield_time_ms": 30_000}
    elif turn.tool == "Write":
        lines = "".join(f"+{line}\n" for line in turn.input["content"].splitlines())
        patch = f"*** Begin Patch\n*** Add File: {turn.input['file_path']}\n{lines}*** End Patch"
        arguments = {"cmd": f"apply_patch <<'PATCH'\n{patch}\nPATCH"}
    elif turn.tool.startswith("mcp__"):
        call["namespace"], _, call["name"] = turn.tool.rpartition("__")
    else:
        call["name"] = turn.tool
    return call | {"arguments": json.dumps(arguments)}


def lend_codex(root):
    require(CODEX.exists(), "Codex is not installed: `make test` does that")
    (root / "bin/codex").symlink_to(CODEX)
    (root / "home/.codex").mkdir()


class CodexReplies(ClaudeReplies):
    model = MODEL


class CodexKit:
    model_class = ResponsesModel
    replies = CodexReplies()

    def install(self, root, model):
        lend_codex(root)
        (root / "home/.codex/config.toml").write_text(f"""
            model_provider = "scripted"
            [model_providers.scripted]
            name = "scripted"
            base_url = "{model.url}/v1"
            env_key = "SCRIPTED_OPENAI_KEY"
            request_max_retries = 0
            stream_max_retries = 0
        """)
        return {"SCRIPTED_OPENAI_KEY": KEY}, {"model": MODEL, "prices": {MODEL: PRICE}}

"""The scripted models of the agents that speak ACP: one with Chat Completions, and one with Gemini's API."""

import json

from sequantctl.demo.model import Call
from tests.support.scripted_api import ScriptedApi


def as_text_or_call(turn):
    """These agents have no tool for the report, which is their last message."""
    if isinstance(turn, Call) and turn.tool == "StructuredOutput":
        return json.dumps(turn.input)
    return turn


class OpencodeModel(ScriptedApi):
    def conversation(self, body):
        return [(message["role"] == "assistant", self._texts(message)) for message in body["messages"]]

    def _texts(self, message):
        content = message.get("content") or ""
        if isinstance(content, str):
            return [content]
        return [part.get("text", "") for part in content]

    def error_body(self, error):
        return {"error": {"type": error.kind, "message": error.message}}

    def answer(self, path, headers, body):
        status, answer_headers, text = super().answer(path, headers, body)
        return status, {"retry-after-ms": "1", **answer_headers}, text  # or its retries take a minute

    def events(self, turn, body):
        turn = as_text_or_call(turn)
        number = next(self.ids)
        delta, reason = {"content": turn}, "stop"
        if isinstance(turn, Call):
            name, arguments = self._own_call(turn)
            function = {"name": name, "arguments": json.dumps(arguments)}
            delta = {"tool_calls": [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}]}
            reason = "tool_calls"
        chunk = {"id": f"reply-{number}", "model": body["model"]}
        usage = {"prompt_tokens": self.usage["input_tokens"], "completion_tokens": self.usage["output_tokens"]}
        return [
            chunk | {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
            "[DONE]",
        ]

    def _own_call(self, call):
        if call.tool == "Bash":
            return "bash", {"description": "A command", **call.input}
        if call.tool == "Write":
            return "write", {"filePath": call.input["file_path"], "content": call.input["content"]}
        if call.tool == "Read":
            return "read", {"filePath": call.input["file_path"]}
        return call.tool.removeprefix("mcp__").replace("__", "_"), call.input


class GeminiModel(ScriptedApi):
    TOOLS = (("Bash", "run_shell_command"), ("Write", "write_file"), ("Read", "read_file"))
    INTERRUPTED = "[The previous response was interrupted before it completed.]"  # which it adds as a reply

    def conversation(self, body):
        return [
            (content["role"] == "model", [part.get("text", "") for part in content["parts"]])
            for content in body.get("contents", [])
            if content["parts"] != [{"text": self.INTERRUPTED}]
        ]

    def error_body(self, error):
        return {"error": {"code": error.status, "message": error.message}}

    def answer(self, path, headers, body):
        body["model"] = path.rpartition("/")[2].partition(":")[0]  # where the other APIs have it
        if ":streamGenerateContent" in path:
            return super().answer(path, headers, body)
        self.other_requests.append((path, body))
        return 200, {"Content-Type": "application/json"}, json.dumps(self.events("{}", body)[0] | {"totalTokens": 1})

    def events(self, turn, body):
        turn = as_text_or_call(turn)
        part = {"text": turn}
        if isinstance(turn, Call):
            part = {"functionCall": {"name": dict(self.TOOLS).get(turn.tool, turn.tool), "args": turn.input}}
        usage = {"promptTokenCount": self.usage["input_tokens"], "candidatesTokenCount": self.usage["output_tokens"]}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return [{"candidates": [candidate], "usageMetadata": usage}]

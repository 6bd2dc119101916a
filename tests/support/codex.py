"""Codex in a scratch environment, and a scripted stand-in for OpenAI's Responses API."""

import base64
import json
import time
from datetime import UTC, datetime

from sequantctl.demo.model import Call
from tests.support.https import certificate_for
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


class ChatGpt(ResponsesModel):
    """The servers behind a ChatGPT login, over TLS, which Codex insists on. A refresh token works once."""

    def __init__(self, script, project):
        super().__init__(script)
        self.certificate, tls = certificate_for(project, ["localhost"], is_authority=False)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.file = project.root / "home/.codex/auth.json"
        self.issued = 0
        self.refuses_refresh = False
        self.refreshes = []

    @property
    def url(self):
        return f"https://localhost:{self.server_port}"

    def install(self, root):
        """Log the user in, and return the daemon's variables."""
        lend_codex(root)
        (root / "home/.codex/config.toml").write_text(f"""
            chatgpt_base_url = "{self.url}/backend-api/"
            openai_base_url = "{self.url}/backend-api/codex"
        """)
        login = {"tokens": self.issue() | {"account_id": "acct"}, "last_refresh": datetime.now(UTC).isoformat()}
        self.file.write_text(json.dumps(login))
        return {"CODEX_CA_CERTIFICATE": str(self.certificate), "CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{self.url}/token"}

    def issue(self):
        self.issued += 1
        account = {"chatgpt_account_id": "acct", "chatgpt_plan_type": "plus", "chatgpt_user_id": "user"}
        claims = {"exp": int(time.time()) + 3600, "email": "a@example.invalid", "https://api.openai.com/auth": account}
        payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
        self.access_token = f"e30.{payload}.access{self.issued}"
        self.refresh_token = f"made-up-refresh-token-{self.issued}"
        return {"id_token": f"e30.{payload}.id", "access_token": self.access_token, "refresh_token": self.refresh_token}

    def answer(self, path, headers, body):
        if path == "/token":
            self.refreshes.append(body["refresh_token"])
            if self.refuses_refresh or body["refresh_token"] != self.refresh_token:
                return _json(401, {"error": {"code": "refresh_token_reused", "message": "Used already."}})
            return _json(200, self.issue())
        if headers["Authorization"] != f"Bearer {self.access_token}":
            return _json(401, {"error": {"code": "token_expired", "message": "Expired."}})
        return super().answer(path, headers, body)

    def answer_get(self, path, headers):
        if headers["Upgrade"]:
            return 426, {}, ""  # so it falls back from WebSockets at once
        if headers["Authorization"] != f"Bearer {self.access_token}":
            return _json(401, {"error": {"code": "token_expired", "message": "Expired."}})
        if path.endswith("/accounts/check"):
            routing = {"workspace_backend_origin": self.url, "account_routing_override": "NO_CONSTRAINT"}
            return _json(200, {"accounts": [{"id": "acct", **routing}]})
        return 404, {}, ""


def _json(status, body):
    return status, {"Content-Type": "application/json"}, json.dumps(body)

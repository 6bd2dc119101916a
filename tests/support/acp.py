"""Installs the agents that speak ACP as a user would, each with a scripted model."""

import json

from tests.support.acp_models import GeminiModel, OpencodeModel
from tests.support.replies import ClaudeReplies
from tests.support.repos import write_files
from tests.support.tools import NPM, lend, require

KEY = "scripted-model-key-52b8e1"
GEMINI = NPM.parent / "gemini/node_modules/.bin/gemini"
MODEL = {"cost": {"input": 3, "output": 15}, "limit": {"context": 200_000, "output": 8000}, "reasoning": True}


def opencode_program():
    found = sorted(NPM.parent.glob("opencode/node_modules/opencode-linux-*/bin/opencode"))
    return require(found, "opencode is not installed: `make test` does that, if there is npm")[0]


def opencode_config(model):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1", "apiKey": "{env:SCRIPTED_API_KEY}"},
        "models": {"large": MODEL, "small": MODEL},
    }
    return {"model": "scripted/large", "provider": {"scripted": provider}}


class OpencodeReplies(ClaudeReplies):
    model = "scripted/small"


class GeminiReplies(ClaudeReplies):
    model = "gemini-2.5-pro"


class OpencodeKit:
    model_class = OpencodeModel
    replies = OpencodeReplies()

    def install(self, root, model):
        (root / "bin/opencode").symlink_to(opencode_program())
        write_files(root / "home", {".config/opencode/opencode.json": json.dumps(opencode_config(model))})
        return {"SCRIPTED_API_KEY": KEY}, {}


class GeminiKit:
    model_class = GeminiModel
    replies = GeminiReplies()

    def install(self, root, model):
        require(GEMINI.exists(), "Gemini CLI is not installed: `make soak` does that, if there is npm")
        if not (root / "bin/node").exists():
            lend(root, "node")
        (root / "bin/gemini").symlink_to(GEMINI)
        settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"name": "gemini-2.5-flash"}}
        write_files(root / "home", {".gemini/settings.json": json.dumps(settings)})
        return {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": model.url}, {}


class OtherAcpKit:
    """opencode again, but with no help from its preset."""

    model_class = OpencodeModel
    replies = OpencodeReplies()

    def install(self, root, model):
        config = opencode_config(model) | {"permission": {"*": "ask"}, "agent": {"title": {"disable": True}}}
        # It installs no packages into a directory that it cannot write.
        write_files(root / "home", {".config/opencode/.gitignore": "", "other-agent.json": json.dumps(config)})
        variables = {
            "SCRIPTED_API_KEY": KEY,
            "SCRIPTED_BASE_URL": model.url,
            "OPENCODE_CONFIG": str(root / "home/other-agent.json"),
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
        }
        settings = {
            "command": [str(opencode_program()), "acp"],
            "passEnv": ["SCRIPTED_*", "OPENCODE_*"],
            "read": ["~/other-agent.json", "~/.config/opencode"],
        }
        return variables, settings

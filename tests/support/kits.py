"""What it takes to run each real agent against a scripted model. A new driver needs a kit here."""

from sequantctl.demo.model import ScriptedModel
from tests.support.acp import GeminiKit, OpencodeKit, OtherAcpKit
from tests.support.codex import CodexKit
from tests.support.replies import AiderReplies, ClaudeReplies
from tests.support.tools import lend_aider


class ClaudeKit:
    """A kit has the class of the agent's scripted model, that model's replies, and `install`."""

    model_class = ScriptedModel
    replies = ClaudeReplies()

    def install(self, root, model):
        """Put the agent into a scratch environment. Return the daemon's variables and the agent's section of `run`."""
        return model.environment, {}


class AiderKit:
    model_class = ScriptedModel
    replies = AiderReplies()

    def install(self, root, model):
        return model.environment, lend_aider(root)


KITS = {
    "claude-code": ClaudeKit(),
    "codex": CodexKit(),
    "aider": AiderKit(),
    "opencode": OpencodeKit(),
    "gemini": GeminiKit(),
    "acp": OtherAcpKit(),
}

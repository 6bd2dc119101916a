"""Which sign-in Claude Code will use, told from its environment without reading any credential."""

from collections.abc import Mapping
from pathlib import Path

from sequantd.protocol import SignIn

CLOUDS = {"BEDROCK": "Amazon Bedrock", "VERTEX": "Google Vertex AI", "FOUNDRY": "Microsoft Foundry"}


def sign_in(environ: Mapping[str, str]) -> SignIn:
    for name, cloud in CLOUDS.items():
        if environ.get(f"CLAUDE_CODE_USE_{name}", "").lower() in ("1", "true", "yes", "on"):
            return SignIn("cloud", cloud, cost_is_estimate=True)
    for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"):
        if environ.get(name):
            return SignIn("api_key", f"an API key ({name})", cost_is_estimate=False)
    if environ.get("CLAUDE_CODE_OAUTH_TOKEN"):
        return SignIn("subscription", "a Claude subscription (CLAUDE_CODE_OAUTH_TOKEN)", cost_is_estimate=True)
    directory = environ.get("CLAUDE_CONFIG_DIR") or Path(environ.get("HOME", "/"), ".claude")
    if Path(directory, ".credentials.json").exists():
        return SignIn("subscription", "a Claude subscription (the stored login)", cost_is_estimate=True)
    return SignIn("stored", "Claude Code's stored login, if there is one", cost_is_estimate=True)

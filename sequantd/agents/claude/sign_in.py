"""Which sign-in Claude Code will use, and whether it is good. No stored login is read here."""

from collections.abc import Mapping
from pathlib import Path

import httpx

from sequantd.agents.claude.uninterrupted import run_claude
from sequantd.errors import Outage
from sequantd.protocol import Diagnosis, SignIn
from sequantd.variables import AGENT_SIGN_IN, EVERY_CHILD, select

SIGN_IN = "Sign in with `claude`, or restart the daemon with ANTHROPIC_API_KEY set"
CLOUDS = {"BEDROCK": "Amazon Bedrock", "VERTEX": "Google Vertex AI", "FOUNDRY": "Microsoft Foundry"}


def config_directory(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CLAUDE_CONFIG_DIR") or Path(environ.get("HOME", "/"), ".claude"))


def has_sign_in_variable(environ: Mapping[str, str]) -> bool:
    """Whether a variable signs Claude Code in, so that it has no use for its stored login."""
    return _by_variable(environ) is not None


def sign_in(environ: Mapping[str, str]) -> SignIn:
    by_variable = _by_variable(environ)
    if by_variable is not None:
        return by_variable
    if (config_directory(environ) / ".credentials.json").exists():
        return SignIn("subscription", "a Claude subscription (the stored login)", cost_is_estimate=True)
    return SignIn("stored", "Claude Code's stored login, if there is one", cost_is_estimate=True)


def _by_variable(environ: Mapping[str, str]) -> SignIn | None:
    for name, cloud in CLOUDS.items():
        if environ.get(f"CLAUDE_CODE_USE_{name}", "").lower() in ("1", "true", "yes", "on"):
            return SignIn("cloud", cloud, cost_is_estimate=True)
    for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"):
        if environ.get(name):
            return SignIn("api_key", f"an API key ({name})", cost_is_estimate=False)
    if environ.get("CLAUDE_CODE_OAUTH_TOKEN"):
        return SignIn("subscription", "a Claude subscription (CLAUDE_CODE_OAUTH_TOKEN)", cost_is_estimate=True)
    return None


async def diagnose(environ: Mapping[str, str], name: str) -> Diagnosis:
    how, env = sign_in(environ), select(environ, EVERY_CHILD, AGENT_SIGN_IN) | {"DISABLE_AUTOUPDATER": "1"}
    if (await run_claude(["auth", "status"], env)).returncode:  # which refreshes a login that has expired
        return Diagnosis(name, "failed", "Claude Code is not signed in", SIGN_IN)
    status = await _status_of_listing_models(environ) if how.kind == "api_key" else None
    if status == 401:
        return Diagnosis(name, "failed", f"the API refuses {how.description}", "Restart the daemon with a valid one")
    proof = "the API accepts it" if status == 200 else "only a run can show that it is still good"
    return Diagnosis(name, "ok", f"Claude Code has {how.description}; {proof}")


async def _status_of_listing_models(environ: Mapping[str, str]) -> int:
    """That is free. A gateway may not offer it."""
    api = (environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com").rstrip("/")
    token, key = (environ.get(name, "").strip() for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"))
    if not ((token or key).isascii() and (token or key).isprintable()):
        return 401
    headers = {"anthropic-version": "2023-06-01"} | (
        {"Authorization": f"Bearer {token}"} if token else {"x-api-key": key}
    )
    try:
        async with httpx.AsyncClient(timeout=20) as http:
            return (await http.get(f"{api}/v1/models", headers=headers)).status_code
    except (httpx.RequestError, httpx.InvalidURL) as error:
        raise Outage(f"the model's API cannot be reached: {str(error) or type(error).__name__}") from error

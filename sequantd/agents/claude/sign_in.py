"""Find out how Claude Code will sign in, and whether that works. The stored login is not read here."""

from collections.abc import Mapping
from pathlib import Path

import httpx

from sequantd.agents.claude.binary import run_uninterrupted
from sequantd.errors import Outage
from sequantd.protocol import Diagnosis, SignIn
from sequantd.variables import AGENT_SIGN_IN, EVERY_CHILD, select

SIGN_IN_REMEDY = "Sign in with `claude`, or restart the daemon with ANTHROPIC_API_KEY set"
CLOUDS = {"BEDROCK": "Amazon Bedrock", "VERTEX": "Google Vertex AI", "FOUNDRY": "Microsoft Foundry"}


def config_directory(environ: Mapping[str, str]) -> Path:
    """Return the directory in which Claude Code keeps its login and sessions."""
    configured = environ.get("CLAUDE_CONFIG_DIR")
    if configured:
        return Path(configured)
    return Path(environ.get("HOME", "/"), ".claude")


def has_sign_in_variable(environ: Mapping[str, str]) -> bool:
    """Tell whether a variable signs Claude Code in, so that it has no use for its stored login."""
    return _by_variable(environ) is not None


def sign_in(environ: Mapping[str, str]) -> SignIn:
    """Return the kind of sign-in that Claude Code will use."""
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
    """Report whether Claude Code is signed in. An API key is also tried against the API."""
    method = sign_in(environ)
    env = select(environ, EVERY_CHILD, AGENT_SIGN_IN) | {"DISABLE_AUTOUPDATER": "1"}
    auth_status = await run_uninterrupted(["auth", "status"], env)  # this refreshes a login that has expired
    if auth_status.returncode:
        return Diagnosis(name, "failed", "Claude Code is not signed in", SIGN_IN_REMEDY)
    if method.kind == "api_key":
        status = await _try_api_key(environ)
        if status == 401:
            remedy = "Restart the daemon with a valid one"
            return Diagnosis(name, "failed", f"the API refuses {method.description}", remedy)
        if status == 200:
            return Diagnosis(name, "ok", f"Claude Code has {method.description}; the API accepts it")
    return Diagnosis(name, "ok", f"Claude Code has {method.description}; only a run can show that it is still good")


async def _try_api_key(environ: Mapping[str, str]) -> int:
    """Return the HTTP status of listing the models, which is free. A gateway may not offer that."""
    api = environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
    token = environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()
    key = environ.get("ANTHROPIC_API_KEY", "").strip()
    secret = token or key
    if not (secret.isascii() and secret.isprintable()):
        return 401  # it could not even be sent in a header
    headers = {"anthropic-version": "2023-06-01"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    else:
        headers["x-api-key"] = key
    try:
        async with httpx.AsyncClient(timeout=20) as http:
            response = await http.get(f"{api.rstrip('/')}/v1/models", headers=headers)
    except (httpx.RequestError, httpx.InvalidURL) as error:
        raise Outage(f"the model's API cannot be reached: {str(error) or type(error).__name__}") from error
    return response.status_code

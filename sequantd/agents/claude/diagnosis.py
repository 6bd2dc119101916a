"""Tell `doctor` whether Claude Code is signed in, and whether a gateway's address looks right."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from urllib.parse import urlsplit

from sequantd.agents import probe
from sequantd.agents.claude.settings import MANAGED_DIRECTORY, has_managed_mcp
from sequantd.agents.claude.sign_in import Account
from sequantd.agents.claude.stored_login import PROBE_VARIABLES
from sequantd.agents.driver import Answer, Job, Observer
from sequantd.errors import StepError
from sequantd.protocol import Diagnosis

AUTH_RETRIES = 10  # more than Claude Code makes with `PROBE_VARIABLES`


async def diagnose(
    name: str, job: Job, account: Account, run: Callable[[Job, Observer], Awaitable[Answer]]
) -> Diagnosis:
    """Run the probe with `run`, and say what a run would meet."""
    has = f"Claude Code has {account.way.sign_in.description}"
    answered = True
    try:
        await probe.ask_for_no_model(replace(job, environment=job.environment.plus(PROBE_VARIABLES)), run)
    except StepError as error:
        answered = False
        found = probe.judge(name, has, error.failure)
        if found:
            return found

    # A wrong path on the right server is answered with 404 too, so the probe cannot tell.
    path = urlsplit(account.variables.get("ANTHROPIC_BASE_URL", "")).path.rstrip("/")
    if path.endswith(("/v1", "/v1/messages")):
        detail = f"{has}, but it adds /v1/messages to ANTHROPIC_BASE_URL, which has /v1 already"
        return Diagnosis(name, "warning", detail, "Remove /v1 and what follows from ANTHROPIC_BASE_URL")
    if path and not answered:
        detail = f"{has}. The gateway knows no such model as doctor asks for, which a wrong path would look like too"
        return Diagnosis(name, "warning", detail, f"Check the path {path} in ANTHROPIC_BASE_URL, or try a run")
    if job.mcp and has_managed_mcp():
        return Diagnosis(name, "warning", f"{has}. {managed_mcp_note(job)}", "Set run.mcp to false")
    return Diagnosis(name, "ok", f"{has}; the API accepts it")


def managed_mcp_note(job: Job) -> str:
    return f"{MANAGED_DIRECTORY}/managed-mcp.json allows no other MCP servers, so it does not get {', '.join(job.mcp)}"

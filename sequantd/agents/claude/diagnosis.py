"""Tell `doctor` whether Claude Code is signed in.

It is started as for a phase, but asks for a model that does not exist. The API checks the credentials before it looks
for the model, and charges nothing for the refusal.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from urllib.parse import urlsplit

import msgspec
import trio

from sequantd.agents.claude.settings import MANAGED_DIRECTORY, has_managed_mcp
from sequantd.agents.claude.sign_in import Account
from sequantd.agents.claude.stored_login import PROBE_MODEL, PROBE_VARIABLES
from sequantd.agents.driver import Answer, Job, Message, Observer
from sequantd.errors import StepError
from sequantd.model.failures import Failure
from sequantd.model.results import RateLimit, Usage, UsageWindow
from sequantd.protocol import Diagnosis

AUTH_RETRIES = 10  # more than Claude Code makes with `PROBE_VARIABLES`


async def diagnose(
    name: str, job: Job, account: Account, run: Callable[[Job, Observer], Awaitable[Answer]]
) -> Diagnosis:
    """Run the probe with `run`, and say what a run would meet."""
    has = f"Claude Code has {account.way.sign_in.description}"
    answered = True
    try:
        await _probe(job, run)
    except StepError as error:
        answered = False
        found = _judge(name, has, error.failure)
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


def _judge(name: str, has: str, failure: Failure) -> Diagnosis | None:
    """Return what the probe's failure means, or None if it is only that the model does not exist."""
    names_the_model = PROBE_MODEL in failure.message
    if failure.category == "api_error" and names_the_model:
        return None
    if failure.category == "auth" and names_the_model:
        detail = f"{has}, which may use only some models; only a run can show whether yours is among them"
        return Diagnosis(name, "warning", detail, "Try a run")
    if failure.category == "rate_limit":
        return Diagnosis(name, "warning", f"{has}, which is at a limit: {failure.message}", "Runs will wait for it")
    if failure.remedy:
        return Diagnosis(name, "failed", failure.message, failure.remedy)
    if failure.category == "api_error":
        return Diagnosis(name, "failed", failure.message, "Check the network, any proxy, and any gateway's address")
    return Diagnosis(name, "failed", failure.message, 'Check "wrapper", "env" and "sandbox" in the settings')


def managed_mcp_note(job: Job) -> str:
    return f"{MANAGED_DIRECTORY}/managed-mcp.json allows no other MCP servers, so it does not get {', '.join(job.mcp)}"


async def _probe(job: Job, run: Callable[[Job, Observer], Awaitable[Answer]]) -> None:
    """Make the request. This returns only if a model answers after all, as a gateway's may for any name."""
    probe = replace(
        job,
        phase=msgspec.structs.replace(job.phase, tools=()),
        prompt=".",
        model=PROBE_MODEL,
        environment=job.environment.plus(PROBE_VARIABLES),
        mcp={},
    )
    with trio.CancelScope() as scope:
        await run(probe, _StopAtAnswer(scope))


class _StopAtAnswer:
    """The `Observer` of a probe. It keeps nothing, and ends the probe if a model answers."""

    def __init__(self, scope: trio.CancelScope) -> None:
        self._scope = scope

    def answered(self) -> None:
        self._scope.cancel()

    async def next_message(self) -> Message:
        await trio.sleep_forever()

    def alive(self) -> None: ...
    def ignores_effort(self) -> None: ...
    def rate_limited(self, rate_limit: RateLimit) -> None: ...
    def usage_windows(self, windows: tuple[UsageWindow, ...]) -> None: ...
    def progress(self, text: str) -> None: ...
    def model_text(self, text: str) -> None: ...
    def transcribe(self, heading: str, text: str) -> None: ...
    def delivered(self, message: Message) -> None: ...
    def tool_refused(self, tool: str, rule: str, text: str) -> None: ...
    def usage(self, total: Usage) -> None: ...

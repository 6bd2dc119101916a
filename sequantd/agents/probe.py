"""Finds out for `doctor` whether an agent is signed in.

It is started as for a phase, but asks for a model that does not exist. An API checks the credentials before it looks
for the model, and charges nothing for the refusal.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace

import msgspec
import trio

from sequantd.agents.driver import Answer, Job, Message, Observer
from sequantd.model.failures import Failure
from sequantd.model.results import RateLimit, Usage, UsageWindow
from sequantd.protocol import Diagnosis

PROBE_MODEL = "sequantd-login-check"


async def ask_for_no_model(job: Job, run: Callable[[Job, Observer], Awaitable[Answer]]) -> None:
    """Make the request. This returns only if a model answers after all, as a gateway's may for any name."""
    probe = replace(job, phase=msgspec.structs.replace(job.phase, tools=()), prompt=".", model=PROBE_MODEL, mcp={})
    with trio.CancelScope() as scope:
        await run(probe, _StopAtAnswer(scope))


def judge(name: str, has: str, failure: Failure) -> Diagnosis | None:
    """Return what the probe's failure means, or None if it is only that the model does not exist.

    `has` says which sign-in the agent has.
    """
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


class SilentObserver:
    """An `Observer` that keeps nothing, and has no messages."""

    async def next_message(self) -> Message:
        await trio.sleep_forever()

    def alive(self) -> None: ...
    def answered(self) -> None: ...
    def ignores_effort(self) -> None: ...
    def rate_limited(self, rate_limit: RateLimit) -> None: ...
    def usage_windows(self, windows: tuple[UsageWindow, ...]) -> None: ...
    def progress(self, text: str) -> None: ...
    def model_text(self, text: str) -> None: ...
    def transcribe(self, heading: str, text: str) -> None: ...
    def delivered(self, message: Message) -> None: ...
    def tool_refused(self, tool: str, rule: str, text: str) -> None: ...
    def usage(self, total: Usage) -> None: ...


class _StopAtAnswer(SilentObserver):
    """Ends the probe if a model answers."""

    def __init__(self, scope: trio.CancelScope) -> None:
        self._scope = scope

    def answered(self) -> None:
        self._scope.cancel()

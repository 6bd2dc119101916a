"""The retry policy: what follows when an agent's attempt, a call to the forge or a service fails.

For a failed attempt at a phase, the first of these that applies decides:

1. The agent may have failed to start because of an MCP server: try again at once without MCP servers.
2. The budget ran out: record an interruption, and let the next step say whose budget it was.
3. A usage limit is reached: wait for its reset, as do all issues of the same provider. This is not counted as a
   failed attempt, but `MAX_LIMIT_WAITS` and `--auto-wait` limit it. The scheduler may end the wait at once, by
   giving the phase to the fallback.
4. Sign-in or billing failed: stop, and hold the provider's other issues until `sequantctl resume`.
5. The error is transient: back off and try again, up to `MAX_ATTEMPTS` in all.
6. Otherwise the phase has failed.

`--no-retry` turns off 1 and 5, and the waiting in 3.
"""

from datetime import datetime, timedelta
from typing import Literal

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.capabilities import Capabilities
from sequantd.model.failures import Failure
from sequantd.model.options import Service
from sequantd.model.results import RateLimit
from sequantd.model.value import Value
from sequantd.workflow.phase_result import failed, interrupted
from sequantd.workflow.state import State

MAX_ATTEMPTS = 3  # at one phase in one iteration
MAX_LIMIT_WAITS = 2  # for a usage limit, with no phase completed in between
MAX_SERVICE_RESTARTS = 2
MAX_OUTAGES = 700  # about a week, at the longest backoff
MAX_BACKOFF = timedelta(minutes=15)
SHORT_RATE_LIMIT = timedelta(minutes=5)  # one that resets sooner is retried, unless it is a subscription's window
SUBSCRIPTION_WINDOWS = ("five_hour", "seven_day")  # how their names begin
FIX_THE_SERVICE = 'Fix it or the "services" setting, and try that with `sequantctl check`'


class Timing(Value):
    """The present time, and the settings that say how long to wait."""

    now: datetime
    retry_base: float  # the first backoff, in seconds
    wake_buffer: float  # seconds to wait beyond a usage limit's reset

    def backoff(self, failures: int) -> datetime:
        """Return when to try again. The delay doubles with each earlier failure."""
        seconds = min(self.retry_base * 2**failures, MAX_BACKOFF.total_seconds())
        return self.now + timedelta(seconds=seconds)


class FailedAttempt(Value, kw_only=True):
    """What is known about an attempt that ended in an error."""

    end: ev.PhaseEnded
    failure: Failure
    transient: bool  # the driver thinks that another attempt may succeed
    model_answered: bool  # at least once
    crashed: bool = False  # so the failure's category is a guess
    rate_limit: RateLimit | None = None  # if the API refused the last request; that also explains a timeout after it


class EventsToAppend(Value):
    """Events for the issue's stream and for the daemon's, to be appended together."""

    own: tuple[ev.Event, ...]
    shared: tuple[ev.Event, ...] = ()


def after_failed_attempt(state: State, attempt: FailedAttempt, agent: Capabilities, timing: Timing) -> EventsToAppend:
    """Decide what follows a failed attempt, by the rules at the top of this file."""
    end = attempt.end
    failure = attempt.failure
    rate_limit = attempt.rate_limit

    if agent.mcp and _mcp_may_be_the_cause(state, attempt):
        return EventsToAppend((interrupted(end, "mcp"), ev.McpDropped(failure.message)))

    if failure.category == "budget" and end.usage and end.usage.cost_usd:
        return EventsToAppend((interrupted(end, "budget"),))

    if rate_limit and _needs_payment(failure, rate_limit, timing.now):
        failure = Failure("billing", failure.message, f"Add credit to {agent.account}")
    elif rate_limit and _is_usage_limit(rate_limit, timing.now):
        return _after_usage_limit(state, end, rate_limit, agent.provider, timing)

    if failure.category in ("auth", "billing"):
        if agent.provider is None:
            return EventsToAppend((failed(end, failure),))
        return EventsToAppend((failed(end, failure),), (ev.QueueHeld(failure, agent.provider),))

    if attempt.transient and state.run.options.retry:
        return _retry_with_backoff(state, attempt, timing)
    return EventsToAppend((replace(failed(end, failure), crashed=attempt.crashed),))


def after_outage(
    state: State, step: str, reason: Literal["forge", "disk"], detail: str, retry_after: float, timing: Timing
) -> ev.Event:
    """Back off while the forge is down or the disk is full. `retry_after` is the least wait that a server asked for."""
    outages = state.scheduling.outages
    if outages >= MAX_OUTAGES:
        return ev.StepFailed(step, _lasting_outage(state, reason, detail))
    until = max(timing.backoff(outages), timing.now + timedelta(seconds=retry_after))
    return ev.WaitStarted(reason, until, detail)


def _lasting_outage(state: State, reason: Literal["forge", "disk"], detail: str) -> Failure:
    if reason == "disk":
        message = f"The disk was full for {MAX_OUTAGES} attempts: {detail}."
        return Failure("environment", message, "Free some space, for example with `sequantctl clean`")
    message = f"{state.run.target.forge.name} or git was unavailable for {MAX_OUTAGES} attempts: {detail}."
    return Failure("environment", message, "Check the network and your credentials with `sequantctl doctor`")


def after_service_loss(state: State, service: Service, output: str) -> tuple[ev.Event, ...]:
    """Have a service that has stopped started again, or fail if that has happened too often."""
    lost = ev.ServiceLost(service.name)
    if state.services.losses < MAX_SERVICE_RESTARTS:
        return (lost,)
    message = f"The service `{service.up}` has stopped {MAX_SERVICE_RESTARTS + 1} times."
    return lost, ev.StepFailed("service", Failure("environment", message, FIX_THE_SERVICE, output))


def _mcp_may_be_the_cause(state: State, attempt: FailedAttempt) -> bool:
    """Tell whether an agent with MCP servers failed before the model answered, with no explanation from the API."""
    if not (state.run.mcp and state.run.options.retry):
        return False
    if attempt.model_answered or attempt.rate_limit:
        return False
    if attempt.failure.category == "api_error":
        return not attempt.transient  # the API may have refused a server's tool definitions
    return attempt.failure.category not in ("auth", "billing", "budget", "rate_limit")


def _needs_payment(failure: Failure, rate_limit: RateLimit, now: datetime) -> bool:
    """Tell whether only adding credit will help, and waiting will not."""
    if rate_limit.credits_required:
        return True
    if rate_limit.out_of_credits:
        # A subscription at its limit reports this too, because it has no credits to go over the limit with.
        return not _is_subscription_window(rate_limit, now)
    return failure.category == "billing"


def _is_usage_limit(rate_limit: RateLimit, now: datetime) -> bool:
    """Tell whether a rate limit is one to wait out, as opposed to a brief one that is simply retried."""
    if rate_limit.resets_at is None:
        return False
    return _is_subscription_window(rate_limit, now) or rate_limit.resets_at - now > SHORT_RATE_LIMIT


def _is_subscription_window(rate_limit: RateLimit, now: datetime) -> bool:
    """Tell whether a rate limit is a subscription's usage window that had yet to reset when it was reported."""
    if rate_limit.window is None or rate_limit.resets_at is None:
        return False
    reported_at = rate_limit.reported_at or now  # the reset may have passed while the agent hung afterwards
    return rate_limit.window.startswith(SUBSCRIPTION_WINDOWS) and rate_limit.resets_at > reported_at


def _after_usage_limit(
    state: State, end: ev.PhaseEnded, rate_limit: RateLimit, provider: str | None, timing: Timing
) -> EventsToAppend:
    resets_at = rate_limit.resets_at
    assert resets_at is not None
    wake_at = resets_at + timedelta(seconds=timing.wake_buffer)
    seconds = round(max((wake_at - timing.now).total_seconds(), 0), 3)
    if _fallback_may_take_over(state, end):
        seconds = 0

    own: list[ev.Event] = [interrupted(end, "limit")]
    failure = _why_not_to_wait(state, resets_at, seconds)
    if failure:
        own += [ev.LimitHit(resets_at, 0), ev.StepFailed("run_phase", failure)]
    else:
        own += [ev.LimitHit(resets_at, seconds), ev.WaitStarted("rate_limit", wake_at, "usage limit")]
    if provider is None:
        return EventsToAppend(tuple(own))
    return EventsToAppend(tuple(own), (ev.UsageLimitReached(rate_limit.window, resets_at, wake_at, provider),))


def _fallback_may_take_over(state: State, end: ev.PhaseEnded) -> bool:
    """Tell whether the phase has another agent, and no work in its session that would keep it from going there."""
    last = state.attempts.unfinished
    has_work = end.answered or (last is not None and last.answered)
    return not has_work and state.run.options.config_of(end.phase).fallback is not None


def _why_not_to_wait(state: State, resets_at: datetime, seconds: float) -> Failure | None:
    """Return the failure of an issue that may not wait this much longer for a usage limit, or None if it may."""
    reached = f"The usage limit is reached, and resets at {resets_at:%Y-%m-%d %H:%M} UTC."
    if state.attempts.limit_hits >= MAX_LIMIT_WAITS:
        message = f"{reached} It was hit again after each of {MAX_LIMIT_WAITS} waits, with no phase completed."
        return Failure("rate_limit", message, "Split the issue, or raise your plan's usage limit")

    allowed_minutes = state.run.options.auto_wait_minutes
    if not state.run.options.retry:
        allowed_minutes = 0
    if allowed_minutes is not None and state.attempts.limit_waited + seconds > allowed_minutes * 60:
        message = f"{reached} That is more waiting than this issue is allowed ({allowed_minutes:g} minutes)."
        return Failure("rate_limit", message, "Wait for the reset", resume_at=resets_at)
    return None


def _retry_with_backoff(state: State, attempt: FailedAttempt, timing: Timing) -> EventsToAppend:
    earlier_failures = 0
    if state.attempts.unfinished:
        earlier_failures = state.attempts.unfinished.failures
    next_attempt = earlier_failures + 2  # this one has failed too
    if next_attempt > MAX_ATTEMPTS:
        return EventsToAppend((failed(attempt.end, attempt.failure),))

    until = timing.backoff(earlier_failures)
    if attempt.rate_limit and attempt.rate_limit.resets_at:
        until = max(until, attempt.rate_limit.resets_at)
    detail = (
        f"{attempt.end.phase} failed ({attempt.failure.category}); attempt {next_attempt} of {MAX_ATTEMPTS} is next"
    )
    will_retry = failed(attempt.end, attempt.failure, will_retry=True)
    return EventsToAppend((will_retry, ev.WaitStarted("retry", until, detail)))

"""What follows when an attempt or a call fails: a retry, a wait, a hold on the queue, or the end of the run."""

from datetime import datetime, timedelta
from typing import Literal

from sequantd.model import events as ev
from sequantd.model.failures import Failure
from sequantd.model.options import CLAUDE, Service
from sequantd.model.results import RateLimit
from sequantd.model.value import Value
from sequantd.workflow.phase_result import failed, interrupted
from sequantd.workflow.state import Run, State

MAX_ATTEMPTS = 3
MAX_WAKES = 2
MAX_LOSSES = 2  # of a service
MAX_OUTAGES = 700  # about a week, at the longest pause
LONGEST_PAUSE = timedelta(minutes=15)
SOON = timedelta(minutes=5)
WINDOWS = ("five_hour", "seven_day")
FIX_THE_SERVICE = 'Fix it or the "services" setting, and try that with `sequantctl check`'


class Timing(Value):
    now: datetime
    retry_base: float
    wake_buffer: float

    def backoff(self, tries: int) -> datetime:
        return self.now + timedelta(seconds=min(self.retry_base * 2**tries, LONGEST_PAUSE.total_seconds()))


class EventsToAppend(Value):
    """Events for the issue's stream and for the daemon's, to be appended together."""

    own: tuple[ev.Event, ...]
    shared: tuple[ev.Event, ...] = ()


def after_failure(
    state: State, end: ev.PhaseEnded, failure: Failure, transient: bool, rejection: RateLimit | None, at: Timing
) -> EventsToAppend:
    """`rejection` is the API's last refusal, which explains any failure that follows it, a timeout too."""
    if failure.category == "budget" and end.usage and end.usage.cost_usd:
        return EventsToAppend(
            (interrupted(end, "budget"),)
        )  # the checks before the next attempt say whose budget it was
    if rejection:
        if _is_billing(failure, rejection, at.now):
            failure = Failure("billing", failure.message, "Add credit to the Claude account")
        elif rejection.resets_at and (_waitable(rejection, at.now) or rejection.resets_at - at.now > SOON):
            return _after_limit(state, end, rejection.window, rejection.resets_at, at)
    if failure.category in ("auth", "billing"):
        return EventsToAppend(
            (failed(end, failure),), (ev.QueueHeld(failure),) if state.run.options.agent == CLAUDE else ()
        )

    tries = state.attempts.unfinished.failures if state.attempts.unfinished else 0
    if not (transient and state.run.options.retry) or tries + 1 >= MAX_ATTEMPTS:
        return EventsToAppend((failed(end, failure),))
    until = max(at.backoff(tries), rejection.resets_at if rejection and rejection.resets_at else at.now)
    detail = f"{end.phase} failed ({failure.category}); attempt {tries + 2} of {MAX_ATTEMPTS} is next"
    return EventsToAppend((failed(end, failure, will_retry=True), ev.WaitStarted("retry", until, detail)))


def without_mcp(run: Run, end: ev.PhaseEnded, failure: Failure, transient: bool) -> EventsToAppend | None:
    """For an agent that failed before the model had answered, unless the API or the account has said why."""
    explained = failure.category in ("auth", "billing", "budget", "rate_limit")
    if not (run.mcp and run.options.retry) or explained or (transient and failure.category == "api_error"):
        return None
    return EventsToAppend((interrupted(end, "mcp"), ev.McpDropped(failure.message)))


def after_outage(
    state: State, step: str, reason: Literal["forge", "disk"], detail: str, retry_after: float, at: Timing
) -> ev.Event:
    if state.scheduling.outages >= MAX_OUTAGES:
        message = f"Gave up after {MAX_OUTAGES} tries: {detail}."
        return ev.StepFailed(step, Failure("environment", message, "Fix that"))
    return ev.WaitStarted(
        reason, max(at.backoff(state.scheduling.outages), at.now + timedelta(seconds=retry_after)), detail
    )


def _waitable(rejection: RateLimit, now: datetime) -> bool:
    now = rejection.heard_at or now  # the reset may have passed during the hang that followed
    return (rejection.window or "").startswith(WINDOWS) and bool(rejection.resets_at and rejection.resets_at > now)


def _is_billing(failure: Failure, rejection: RateLimit, now: datetime) -> bool:
    # A subscription at its cap also says that it is out of credits: it has none to go over the cap with.
    if rejection.out_of_credits and not rejection.credits_required:
        return not _waitable(rejection, now)
    return rejection.credits_required or failure.category == "billing"


def _after_limit(
    state: State, end: ev.PhaseEnded, window: str | None, resets_at: datetime, at: Timing
) -> EventsToAppend:
    options = state.run.options
    wake_at = resets_at + timedelta(seconds=at.wake_buffer)
    seconds = round(max((wake_at - at.now).total_seconds(), 0), 3)
    allowed = options.auto_wait_minutes if options.retry else 0
    reached = f"The usage limit is reached, and resets at {resets_at:%Y-%m-%d %H:%M} UTC."

    then: ev.Event = ev.WaitStarted("rate_limit", wake_at, "usage limit")
    if state.attempts.limit_hits >= MAX_WAKES:
        message = f"{reached} It was hit again after each of {MAX_WAKES} waits, with no phase completed."
        then = ev.StepFailed("run_phase", Failure("rate_limit", message, "Split the issue or raise the allowance"))
    elif allowed is not None and state.attempts.limit_waited + seconds > allowed * 60:
        message = f"{reached} That is more waiting than this issue is allowed ({allowed:g} minutes)."
        then = ev.StepFailed("run_phase", Failure("rate_limit", message, "Wait for the reset", resume_at=resets_at))
    hit = ev.LimitHit(resets_at, seconds if isinstance(then, ev.WaitStarted) else 0)
    return EventsToAppend((interrupted(end, "limit"), hit, then), (ev.UsageLimitReached(window, resets_at, wake_at),))


def after_service_loss(state: State, service: Service, output: str) -> tuple[ev.Event, ...]:
    if state.services.losses < MAX_LOSSES:
        return (ev.ServiceLost(service.name),)
    message = f"The service `{service.up}` has stopped {MAX_LOSSES + 1} times."
    return ev.ServiceLost(service.name), ev.StepFailed(
        "service", Failure("environment", message, FIX_THE_SERVICE, output)
    )

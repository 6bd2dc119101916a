"""The part of the fold that follows an agent's attempts, and what they cost."""

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.results import Usage
from sequantd.workflow.state import Attempt, State, Work

LOSES_SESSION = ("session_lost", "mcp")


def attempt_after(last: Attempt | None, event: ev.Event) -> Attempt | None:
    if isinstance(event, ev.PhaseStarted):
        attempt = Attempt(event.phase, event.iteration, event.attempt, event.session, (event.driver, event.directory))
        if last is None or (last.phase, last.iteration) != (event.phase, event.iteration):
            return attempt
        return replace(attempt, failures=last.failures, spent=last.spent if event.resumed else Usage())
    if last is None or isinstance(event, ev.PhaseCompleted):
        return None
    if isinstance(event, ev.PhaseEnded):
        return replace(
            last,
            running=False,
            session=None if isinstance(event, ev.PhaseInterrupted) and event.cause in LOSES_SESSION else last.session,
            failures=last.failures + (isinstance(event, ev.PhaseFailed) and event.will_retry),
            # An attempt that got no answer may report nothing at all, though the session remembers its total.
            spent=event.session_usage if event.session_usage and event.session_usage.cost_usd else last.spent,
        )
    return replace(last, running=False) if isinstance(event, ev.RunInterrupted | ev.RunCompleted) else last


def spending_after(before: State, work: Work, event: ev.Event) -> Work:
    match event:
        case ev.LimitHit():
            return replace(work, limit_hits=work.limit_hits + 1, limit_waited=work.limit_waited + event.wait)
        case ev.PhaseEnded():
            return replace(
                work,
                cost_usd=round(work.cost_usd + (event.usage.cost_usd if event.usage else 0), 8),
                unreported=work.unreported + (event.usage is None),
                limit_hits=work.limit_hits if isinstance(event, ev.PhaseInterrupted) else 0,
            )
        case ev.RunInterrupted() | ev.RunCompleted() if before.agent_running:
            return replace(work, unreported=work.unreported + 1)
    return work

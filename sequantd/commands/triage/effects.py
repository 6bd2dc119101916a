"""Acts on triage's recommendations: it logs them, and posts and queues them if the user has asked for that."""

from collections.abc import Sequence

from msgspec.structs import replace

from sequantd.admission.pipeline import Admission
from sequantd.commands.context import Daemon
from sequantd.commands.triage.session import Triage
from sequantd.engine.context import Context
from sequantd.engine.public_text import public
from sequantd.errors import HttpError, Outage, StepError, UserError
from sequantd.forge.render.triage import COMMENT_KIND, triage_comment
from sequantd.model import events as ev
from sequantd.model.options import Flags, Grouping
from sequantd.model.refs import IssueRef
from sequantd.model.triage import Action, Enqueue, Recommendation
from sequantd.protocol import PROTOCOL, EnqueueRequest
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.text import one_line
from sequantd.workflow import command_rules


def log_recommendations(triage: Triage, recommendations: Sequence[Recommendation], *, post: bool) -> None:
    events = [
        ev.IssueTriaged(each.ref, each.action, one_line(each.reason), post=post and not each.ref.is_task)
        for each in recommendations
        if each.action
    ]
    triage.runtime.log.append_all({DAEMON: events})


async def post_comments(
    triage: Triage, recommendations: Sequence[Recommendation], errors: list[str]
) -> dict[IssueRef, str]:
    """Put each recommendation on its issue, and return the comments' URLs. What fails is added to `errors`."""
    log = triage.runtime.log
    posted = _posted_actions(triage)
    urls = {}
    for each in recommendations:
        tracker = triage.tracker(each.ref)
        if each.action is None or not tracker.has_comments:
            continue
        await triage.progress(f"posting on {each.ref.short_name}")
        try:
            urls[each.ref] = await tracker.put_comment(
                each.ref, COMMENT_KIND, _comment(triage, each, posted.get(each.ref))
            )
        except (HttpError, Outage, StepError) as error:
            log.append(DAEMON, ev.TriagePosted(each.ref, each.action, error=str(error)))
            errors.append(f"nothing was posted on {each.ref.short_name}: {error}")
        else:
            log.append(DAEMON, ev.TriagePosted(each.ref, each.action, urls[each.ref]))
    return urls


def _posted_actions(triage: Triage) -> dict[IssueRef, Action]:
    """Return the action that each issue's comment had when this command began."""
    posted = {}
    for record in triage.runtime.log.records_of_type(DAEMON, ev.TriagePosted):
        assert isinstance(record.event, ev.TriagePosted)
        if record.event.url and record.time < triage.started:
            posted[record.event.subject] = record.event.action
    return posted


def _comment(triage: Triage, recommendation: Recommendation, earlier: Action | None) -> str:
    log = triage.runtime.log
    if recommendation.run is None:
        return log.secrets.mask(triage_comment(recommendation, earlier), recommendation.ref)
    state = log.known(recommendation.run)
    body = triage_comment(log.secrets.masked(recommendation, state.ref), earlier)
    return public(Context(triage.runtime, state), body)


async def enqueue_all(
    triage: Triage, daemon: Daemon, commands: Sequence[Enqueue], flags: Flags, errors: list[str]
) -> set[IssueRef]:
    """Run the commands, and return the issues that were queued. What is refused is added to `errors`."""
    queued: set[IssueRef] = set()
    for command in commands:
        try:
            queued |= await _enqueue(triage, daemon, command, flags)
        except (UserError, StepError, Outage) as error:
            if len(command.issues) > 1 and command.link is None:  # one of them must not hold the others back
                one_by_one = [replace(command, issues=(ref,)) for ref in command.issues]
                queued |= await enqueue_all(triage, daemon, one_by_one, flags, errors)
            else:
                errors.append(f"{', '.join(ref.short_name for ref in command.issues)} could not be queued: {error}")
    return queued


async def _enqueue(triage: Triage, daemon: Daemon, command: Enqueue, flags: Flags) -> set[IssueRef]:
    """Do as `sequantctl enqueue` does, and return the issues that got a run."""
    request = EnqueueRequest(
        issues=tuple(ref.full_name for ref in command.arguments),
        cwd=str(triage.project.checkout.root),
        flags=replace(flags, phases=command.phases or flags.phases),
        group=Grouping(stacked=command.link == "stacked", chain=command.link == "chain"),
        protocol=PROTOCOL,
    )
    needless_notes = set()
    if command.on:
        below = daemon.log.state(command.on)
        answer = command_rules.check("enqueue", below) if below else None
        if not isinstance(answer, command_rules.Skip):  # it would get a new run, which nobody has asked for
            raise UserError(f"it is to be built on {command.on.short_name}, which is not under way", "")
        needless_notes.add(answer.note)
    with daemon.runtime.cleanups.postponed():
        admitted = await Admission(daemon.runtime, daemon.projects).enqueue(request)
    for note in admitted.notes:
        if note not in needless_notes:
            await triage.note(note)
    return set(admitted.runs)

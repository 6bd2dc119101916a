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
        return log.secrets.mask(triage_comment(recommendation, triage.base.commit, earlier), recommendation.ref)
    state = log.known(recommendation.run)
    body = triage_comment(log.secrets.masked(recommendation, state.ref), state.tip.head, earlier)
    return public(Context(triage.runtime, state), body)


async def enqueue_all(
    triage: Triage, daemon: Daemon, commands: Sequence[Enqueue], flags: Flags, errors: list[str]
) -> set[IssueRef]:
    """Run the commands, and return the issues that are queued. What is refused is added to `errors`."""
    refused: set[IssueRef] = set()
    for command in commands:
        try:
            if command.on in refused:
                raise UserError("the issue that it is to be built on was not queued", "")
            for note in await _enqueue(triage, daemon, command, flags):
                await triage.note(note)
        except (UserError, StepError, Outage) as error:
            refused.update(command.issues)
            errors.append(f"{', '.join(ref.short_name for ref in command.issues)} could not be queued: {error}")
    states = [daemon.log.state(ref) for command in commands for ref in command.issues]
    return {state.ref for state in states if state and state.run.opened and state.run.opened >= triage.started}


async def _enqueue(triage: Triage, daemon: Daemon, command: Enqueue, flags: Flags) -> list[str]:
    """Do as `sequantctl enqueue` does, and return its notes."""
    request = EnqueueRequest(
        issues=tuple(ref.full_name for ref in command.arguments),
        cwd=str(triage.project.checkout.root),
        flags=replace(flags, phases=command.phases or flags.phases),
        group=Grouping(stacked=command.link == "stacked", chain=command.link == "chain"),
        protocol=PROTOCOL,
    )
    left_alone = None
    if command.on:
        left_alone = command_rules.check("enqueue", daemon.log.known(command.on))
        if not isinstance(left_alone, command_rules.Skip):  # it would get a new run, which nobody has asked for
            raise UserError(f"it is to be built on {command.on.short_name}, which has stopped", "")
    with daemon.runtime.cleanups.postponed():
        admitted = await Admission(daemon.runtime, daemon.projects).enqueue(request)
    if command.on and left_alone:
        now = command_rules.check("enqueue", daemon.log.known(command.on))
        return [note for note in admitted.notes if command_rules.Skip(note) not in (left_alone, now)]
    return admitted.notes

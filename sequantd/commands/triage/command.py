"""The entry point of `triage`."""

from msgspec.structs import replace

from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send
from sequantd.commands.triage import effects
from sequantd.commands.triage.issues import choose_issues, read_facts
from sequantd.commands.triage.other_work import read_other_work
from sequantd.commands.triage.related import other_issues, read_related
from sequantd.commands.triage.runs import Questions, ask_agents, cost_of
from sequantd.commands.triage.session import Triage
from sequantd.errors import HttpError, UserError
from sequantd.model.options import Flags
from sequantd.model.phases import TRIAGE
from sequantd.model.refs import IssueRef
from sequantd.protocol import TriageReply, TriageRequest, TriageResult
from sequantd.triage.actions import settled
from sequantd.triage.facts import Answer, IssueFacts
from sequantd.triage.options import flags_for_issues
from sequantd.triage.recommend import Advice, Surroundings, recommend


async def triage(request: TriageRequest, daemon: Daemon, send: Send) -> None:
    """Answer a `triage` request: a reply for each thing that it starts, and then one with the result."""

    async def progress(doing: str) -> None:
        await send(TriageReply(doing))

    runtime = daemon.runtime
    started = request.started or runtime.clock()
    started = started.replace(microsecond=started.microsecond // 1000 * 1000)  # as precise as the log's times
    try:
        project, repo, refs = await choose_issues(request, daemon, progress)
        flags = request.flags
        if TRIAGE not in (project.layers.settings.run.phases or {}):
            flags = flags_for_issues(flags)

        lock = runtime.lock(f"triage of {repo or project.checkout.common_dir}")  # its clones share the streams
        if lock.locked():
            await progress("waiting for another triage of this repository")
        async with lock:
            this = await Triage.open(runtime, project, repo, flags, started, progress)
            advice = await _advise(this, request, refs, flags)
            result = await _act(this, daemon, request, advice, flags)
            cost_usd, unknown_costs = cost_of(this, [ref.for_triage() for ref in refs])
    except HttpError as error:
        raise UserError(f"the forge refused a request: {error}", "Run `sequantctl doctor`.", "failed") from error
    await send(TriageReply(result=replace(result, cost_usd=cost_usd, unknown_costs=unknown_costs)))


async def _advise(this: Triage, request: TriageRequest, refs: dict[IssueRef, bool], flags: Flags) -> Advice:
    issues = await read_facts(this, refs, flags)
    unsettled = [facts for facts in issues if settled(facts) is None]
    if not unsettled:
        return recommend(issues, Surroundings())

    others = await other_issues(this)
    related = await read_related(this, unsettled, issues, others)
    open_issues = [*(facts.ref for facts in issues), *(ref for ref in others if others[ref].state == "open")]
    answers = await ask_agents(this, Questions(unsettled, related, open_issues, request.flags, request.refresh))

    # The agents may have taken hours. Meanwhile an issue may have been closed, edited, or taken up by someone.
    read_again = {facts.ref: facts for facts in await read_facts(this, {ref: refs[ref] for ref in answers}, flags)}
    current = []
    for before in issues:
        if before.ref not in answers:
            current.append(before)
        elif before.ref in read_again:
            current.append(_with_answer(read_again[before.ref], before, answers[before.ref]))

    target = this.target
    around = Surroundings(
        limits=this.project.layers.settings.scope_assessment.resolved(),
        open_issues=open_issues,
        other_work=await read_other_work(this),
        link="stacked" if target.push_remote in (None, target.remote) else "chain",  # no base can be in a fork
    )
    return recommend(current, around)


def _with_answer(now: IssueFacts, before: IssueFacts, answer: Answer) -> IssueFacts:
    if not now.issue.asks_the_same_as(before.issue):
        answer = Answer(run=answer.run, error="It was changed while it was being triaged. Run triage again.")
    return replace(now, answer=answer)


async def _act(this: Triage, daemon: Daemon, request: TriageRequest, advice: Advice, flags: Flags) -> TriageResult:
    effects.log_recommendations(this, advice.issues, post=request.post)
    errors: list[str] = []
    comments = {}
    if request.post:
        comments = await effects.post_comments(this, advice.issues, errors)
    queued = set()
    if request.enqueue:
        queued = await effects.enqueue_all(this, daemon, advice.commands, flags, errors)

    return TriageResult(
        issues=tuple(
            replace(each, comment=comments.get(each.ref), queued=each.ref in queued) for each in advice.issues
        ),
        commands=tuple(advice.commands),
        flags=flags,
        forge=this.target.forge,
        base=this.base.branch,
        commit=this.base.commit,
        errors=tuple(errors),
    )

"""The entry point of `triage`."""

from msgspec.structs import replace

from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send
from sequantd.commands.triage import effects
from sequantd.commands.triage.issues import choose_issues, read_facts
from sequantd.commands.triage.other_work import read_other_work
from sequantd.commands.triage.related import other_issues, read_related
from sequantd.commands.triage.runs import ask_agents, cost_of
from sequantd.commands.triage.session import Triage
from sequantd.errors import HttpError, UserError
from sequantd.model.options import Flags
from sequantd.model.phases import TRIAGE
from sequantd.model.refs import IssueRef
from sequantd.protocol import TriageReply, TriageRequest, TriageResult
from sequantd.triage.actions import settled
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

        lock = runtime.lock(f"triage in {project.checkout.common_dir}")
        if lock.locked():
            await progress("waiting for another triage of this repository")
        async with lock:
            this = await Triage.open(runtime, project, repo, flags, started, progress)
            advice = await _advise(this, request, refs, flags)
            result = await _act(this, daemon, request, advice, flags)
    except HttpError as error:
        raise UserError(f"the forge refused a request: {error}", "Run `sequantctl doctor`.", "failed") from error
    await send(TriageReply(result=result))


async def _advise(this: Triage, request: TriageRequest, refs: dict[IssueRef, bool], flags: Flags) -> Advice:
    issues = await read_facts(this, refs, flags)
    unsettled = [facts for facts in issues if settled(facts) is None]
    if not unsettled:
        return recommend(issues, Surroundings())

    others = await other_issues(this)
    related = await read_related(this, unsettled, issues, others)
    answers = await ask_agents(this, unsettled, related, request.flags, refresh=request.refresh)

    target = this.target
    around = Surroundings(
        limits=this.project.layers.settings.scope_assessment.resolved(),
        open_issues=[*(facts.ref for facts in issues), *(ref for ref in others if others[ref].state == "open")],
        other_work=await read_other_work(this),
        link="stacked" if target.push_remote in (None, target.remote) else "chain",  # no base can be in a fork
    )
    return recommend([replace(facts, answer=answers.get(facts.ref)) for facts in issues], around)


async def _act(this: Triage, daemon: Daemon, request: TriageRequest, advice: Advice, flags: Flags) -> TriageResult:
    effects.log_recommendations(this, advice.issues, post=request.post)
    errors: list[str] = []
    comments = {}
    if request.post:
        comments = await effects.post_comments(this, advice.issues, errors)
    queued = set()
    if request.enqueue:
        queued = await effects.enqueue_all(this, daemon, advice.commands, flags, errors)

    cost_usd, unknown_costs = cost_of(this, [each.run for each in advice.issues if each.run])
    return TriageResult(
        issues=tuple(
            replace(each, comment=comments.get(each.ref), queued=each.ref in queued) for each in advice.issues
        ),
        commands=tuple(advice.commands),
        flags=flags,
        forge=this.target.forge,
        base=this.base.branch,
        commit=this.base.commit,
        cost_usd=cost_usd,
        unknown_costs=unknown_costs,
        errors=tuple(errors),
    )

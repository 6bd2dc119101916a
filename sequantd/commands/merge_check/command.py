"""`merge-check`: choosing the branches, waiting for their CI, and posting the result. It merges nothing for real."""

from contextlib import suppress
from pathlib import Path

import trio

from sequantd import protocol as p
from sequantd.admission.projects import Project, Projects
from sequantd.admission.refresh import catch_up
from sequantd.commands.check import try_on
from sequantd.commands.merge_check.combination import Candidate, Combination
from sequantd.commands.reply import Send
from sequantd.engine.context import Context
from sequantd.engine.runtime import Runtime
from sequantd.engine.trial import Tell
from sequantd.errors import HttpError, Outage, StepError, UserError
from sequantd.forge.render.merge_report import merge_comment
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.workflow.reactions import PUBLISHED, ci_outcome
from sequantd.workflow.state import State


async def merge_check(request: p.MergeCheckRequest, runtime: Runtime, projects: Projects, send: Send) -> None:
    async def tell(doing: str) -> None:
        await send(p.MergeCheckReply(doing))

    project, states = await _chosen(request, runtime, projects, tell)
    try:
        candidates = [await _candidate(runtime, state) for state in states]
        if request.watch:
            await _await_ci(request, runtime, candidates, tell)
        for each in candidates:
            ci = each.state.feedback.ci
            if request.watch and (await _candidate(runtime, each.state)).commit != each.commit:
                each.failures.append("it was pushed to while its CI was watched")
            elif not request.watch and ci and (ci.commit, ci.outcome) == (each.commit, "failed"):
                each.warnings.append("CI was red at the last poll")
    except (Outage, StepError, HttpError) as error:
        raise UserError(str(error).rstrip("."), "Nothing was checked.", "failed") from error
    combination = Combination(runtime, candidates, tell)
    base = states[0].base.branch or states[0].run.options.base
    report = combination.report(await try_on(base, runtime, project, tell, combination.merge_into))
    for state in states if request.post else ():
        await _post(runtime, state, report, tell)
    await send(p.MergeCheckReply(report=report))


async def _chosen(
    request: p.MergeCheckRequest, runtime: Runtime, projects: Projects, tell: Tell
) -> tuple[Project, list[State]]:
    log, cwd = runtime.log, Path(request.cwd)
    refs = await projects.known(request.issues, cwd) or [view.ref for view in log.views() if view.status in PUBLISHED]
    states = [state for ref in refs if (state := await _caught_up(runtime, ref))]
    project = await projects.open(Path(states[0].run.target.checkout) if request.issues else cwd)
    here = [state for state in states if state.run.target.git_dir == str(project.checkout.common_dir)]
    if request.issues and len(here) < len(states):
        raise UserError("these issues are not all from one clone", "Check each repository's apart.")
    for state in (state for state in here if state.status == "merged"):
        await tell(f"note: {state.ref.short_name} is merged already, and is left out")
    if not (here := [state for state in here if state.status != "merged"]):
        raise UserError("there is no finished branch to check", "Name some issues that are not merged yet.")
    if len(bases := sorted({state.base.branch for state in here if state.base.branch})) > 1:
        raise UserError(f"these issues are for different bases, {' and '.join(bases)}", "Name those of one base.")
    return project, sorted(here, key=lambda state: state.base.branch is None)


async def _caught_up(runtime: Runtime, ref: IssueRef) -> State | None:
    with suppress(Outage):  # the fetch that follows will say so, if it matters
        await catch_up(runtime, ref)
    return runtime.log.state(ref)


async def _candidate(runtime: Runtime, state: State) -> Candidate:
    found = Candidate(state, await Context(runtime, state).bare_branch.as_it_would_be_merged())
    if found.commit is None:
        found.failures.append("it has no branch")
    elif state.status not in ("ready_for_merge", "waiting_for_human_merge"):
        found.warnings.append(f"its status is {state.status}")
    elif found.commit != state.tip.head:
        found.warnings.append("it has commits that qa has not seen")
    return found


async def _await_ci(request: p.MergeCheckRequest, runtime: Runtime, candidates: list[Candidate], tell: Tell) -> None:
    for each in (each for each in candidates if not each.state.publication.pr):
        each.failures.append("it has no pull request, whose CI could be watched")
    waiting = [each for each in candidates if each.state.publication.pr and each.commit]
    with trio.move_on_after(request.timeout):
        told, shows_up = "", min(request.interval, request.timeout / 2)
        while waiting := [each for each in waiting if not await _has_ci_result(runtime, each, shows_up)]:
            if (names := ", ".join(each.state.ref.short_name for each in waiting)) != told:
                await tell(f"waiting for the CI of {(told := names)}")
            await trio.sleep(request.interval)
        return
    names = ", ".join(each.state.ref.short_name for each in waiting)
    remedy = next((f"It could not be read: {each.unread}." for each in waiting if each.unread), "Raise --timeout.")
    raise UserError(f"the CI of {names} has not finished in {request.timeout} seconds", remedy, "timeout")


async def _has_ci_result(runtime: Runtime, each: Candidate, shows_up: float) -> bool:
    """A commit that has no CI may still get some, if we pushed it less than `shows_up` seconds ago."""
    repo, ended = each.state.run.target.repo, each.state.scheduling.ended
    assert repo and each.commit
    each.unread = ""
    try:
        forge = runtime.hosts.forge(repo)
        jobs = await forge.ci_jobs(each.commit)
        early = ended and (runtime.clock() - ended).total_seconds() < shows_up
        if ci_outcome(jobs) == "pending" or (early and not jobs):
            return False
        jobs = await forge.explain_jobs(each.commit, jobs)
        each.ci = ci_outcome(jobs)
        if names := ", ".join(job.name for job in jobs if job.outcome == each.ci != "passed"):
            each.failures.append(f"CI is red: {names}" if each.ci == "failed" else f"CI did not run: {names}")
    except Outage as outage:
        each.unread = str(outage)
    return not each.unread


async def _post(runtime: Runtime, state: State, report: p.MergeReport, tell: Tell) -> None:
    repo, pr = state.run.target.repo, state.publication.pr
    if not (repo and pr):
        return await tell(f"note: {state.ref.short_name} has no pull request to post on")
    body = merge_comment(report)
    for each in report.issues:
        body = runtime.log.secrets.mask(body, each.ref)
    runtime.log.append(state.ref, ev.CommentRequested("merge-check"))
    try:
        url = await runtime.hosts.forge(repo).put_comment(pr.number, "merge-check", body)
    except (Outage, StepError) as error:
        runtime.log.append(state.ref, ev.CommentFailed("merge-check", str(error)))
        return await tell(f"note: nothing was posted on PR #{pr.number}: {error}")
    runtime.log.append(state.ref, ev.CommentPosted("merge-check", url))
    return await tell(f"posted {url}")

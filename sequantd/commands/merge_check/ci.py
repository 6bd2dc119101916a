"""Adds the result of each branch's own CI to what `merge-check` finds."""

import trio

from sequantd.commands.merge_check.candidates import Candidate
from sequantd.engine.context import Context
from sequantd.engine.remote_branch import head_to_merge
from sequantd.engine.runtime import Runtime
from sequantd.engine.trial import SendProgress
from sequantd.errors import Outage, UserError
from sequantd.protocol import MergeCheckRequest
from sequantd.workflow.reactions import PARTIAL_CI, ci_outcome, jobs_that_count

WARNINGS = {"failed": "CI was red at the last poll", "not_run": "CI had not run at the last poll"}


def note_last_poll(candidates: list[Candidate]) -> None:
    """Warn of the candidates whose CI had failed or not run when the poller last looked."""
    for candidate in candidates:
        ci = candidate.state.feedback.ci
        if ci and ci.commit == candidate.commit and ci.outcome in WARNINGS:
            candidate.warnings.append(WARNINGS[ci.outcome])
        if ci and ci.commit == candidate.commit and ci.partial:
            candidate.warnings.append(PARTIAL_CI)


async def watch(
    request: MergeCheckRequest, runtime: Runtime, candidates: list[Candidate], progress: SendProgress
) -> None:
    """Wait for each candidate's CI to finish, and fail those whose CI did not pass on the commit to be merged."""
    watched = []
    for candidate in candidates:
        if not candidate.state.publication.pr:
            pull = candidate.state.run.target.forge.pull
            candidate.failures.append(f"it has no {pull}, whose CI could be watched")
        elif candidate.commit:
            watched.append(candidate)
    await _wait_for_results(request, runtime, watched, progress)
    for candidate in candidates:
        if await head_to_merge(Context(runtime, candidate.state)) != candidate.commit:
            candidate.failures.append("it was pushed to while its CI was watched")


async def _wait_for_results(
    request: MergeCheckRequest, runtime: Runtime, waiting: list[Candidate], progress: SendProgress
) -> None:
    start_seconds = min(request.interval, request.timeout / 2)
    announced = ""
    with trio.move_on_after(request.timeout):
        while True:
            waiting = [each for each in waiting if not await _read_result(runtime, each, start_seconds)]
            if not waiting:
                return
            if _names(waiting) != announced:
                announced = _names(waiting)
                await progress(f"waiting for the CI of {announced}")
            await trio.sleep(request.interval)

    remedy = "Raise --timeout."
    errors = [candidate.ci_error for candidate in waiting if candidate.ci_error]
    if errors:
        remedy = f"Check the network and the token. The last error was: {errors[0]}."
    raise UserError(f"the CI of {_names(waiting)} has not finished in {request.timeout} seconds", remedy, "timeout")


async def _read_result(runtime: Runtime, candidate: Candidate, start_seconds: float) -> bool:
    """Note the result of a candidate's CI, and return whether there was one.

    A commit that has no CI may still get some, if we pushed it less than `start_seconds` ago.
    """
    repo = candidate.state.run.target.repo
    ended = candidate.state.scheduling.ended
    assert repo and candidate.commit
    candidate.ci_error = ""
    try:
        forge = runtime.hosts.forge(repo)
        ignored = candidate.state.run.options.pull_request.ignore_checks
        jobs = jobs_that_count(await forge.ci_jobs(candidate.commit), ignored)
        just_pushed = ended is not None and (runtime.clock() - ended).total_seconds() < start_seconds
        if ci_outcome(jobs) == "pending" or (just_pushed and all(job.unseen for job in jobs)):
            return False
        jobs = await forge.explain_jobs(candidate.commit, jobs)
    except Outage as outage:
        candidate.ci_error = str(outage)
        return False

    candidate.ci = ci_outcome(jobs)
    if any(job.unseen for job in jobs) and PARTIAL_CI not in candidate.warnings:
        candidate.warnings.append(PARTIAL_CI)
    names = ", ".join(job.name for job in jobs if job.outcome == candidate.ci)
    if names and candidate.ci == "failed":
        candidate.failures.append(f"CI is red: {names}")
    elif names and candidate.ci != "passed":
        candidate.failures.append(f"CI did not run: {names}")
    return True


def _names(candidates: list[Candidate]) -> str:
    return ", ".join(candidate.name for candidate in candidates)

"""The entry point of `merge-check`."""

from sequantd.commands.check import project_trial
from sequantd.commands.context import Daemon
from sequantd.commands.merge_check import ci
from sequantd.commands.merge_check.candidates import candidate_for, choose_issues
from sequantd.commands.merge_check.combination import Combination
from sequantd.commands.merge_check.report import build_report, post_report
from sequantd.commands.reply import Send
from sequantd.errors import HttpError, Outage, StepError, UserError
from sequantd.protocol import MergeCheckReply, MergeCheckRequest


async def merge_check(request: MergeCheckRequest, daemon: Daemon, send: Send) -> None:
    """Answer a `merge_check` request: a reply for each thing that it starts, and then one with the report."""

    async def progress(doing: str) -> None:
        await send(MergeCheckReply(doing))

    runtime = daemon.runtime
    project, states = await choose_issues(request, runtime, daemon.projects, progress)
    try:
        candidates = [await candidate_for(runtime, state) for state in states]
        if request.watch:
            await ci.watch(request, runtime, candidates, progress)
        else:
            ci.note_last_poll(candidates)
    except (Outage, StepError, HttpError) as error:
        raise UserError(str(error).rstrip("."), "Nothing was checked. Fix that, and try again.", "failed") from error

    base = states[0].base.branch or states[0].run.options.base
    async with project_trial(runtime, project, base, progress) as trial:
        overlaps = await Combination(runtime, trial, progress).merge(candidates)
        if any(candidate.merged for candidate in candidates):
            checked = await trial.run_commands()
            await trial.fail_checks_with_new_edits(checked.edits)

    report = build_report(candidates, overlaps, trial)
    if request.post:
        for state in states:
            await post_report(runtime, state, report, progress)
    await send(MergeCheckReply(report=report))

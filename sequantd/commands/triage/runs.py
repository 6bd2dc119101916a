"""Asks an agent about each issue, in a side run that is logged, scheduled and recovered like any other."""

import posixpath
from collections.abc import Mapping, Sequence

import trio
from msgspec.structs import replace

from sequantd.admission.preflight import preflight
from sequantd.commands.side_runs import cancelled_on_leaving, wait_until_ended
from sequantd.commands.triage.session import Triage
from sequantd.git import file_types
from sequantd.model import events as ev
from sequantd.model.options import Flags
from sequantd.model.refs import IssueRef
from sequantd.model.relations import Relations
from sequantd.model.triage import RelatedIssue, TriageBrief
from sequantd.settings.run_files import RunFiles, save_run_files
from sequantd.text import one_line
from sequantd.triage.facts import Answer, IssueFacts
from sequantd.triage.options import flags_for_triage, options_for_triage
from sequantd.triage.reuse import what_to_do
from sequantd.workflow.evidence.wording import counted
from sequantd.workflow.fold import fold
from sequantd.workflow.state import State

Related = Mapping[IssueRef, tuple[RelatedIssue, ...]]


async def ask_agents(
    triage: Triage, issues: Sequence[IssueFacts], related: Related, flags: Flags, *, refresh: bool
) -> dict[IssueRef, Answer]:
    """Return the answer for each issue. A run whose client leaves is cancelled, and the next triage resumes it."""
    runtime = triage.runtime
    log = runtime.log
    refs = [facts.ref.for_triage() for facts in issues]
    try:
        with cancelled_on_leaving(log, refs):
            await _open_runs(triage, issues, related, flags, refresh=refresh)
            live = [ref for ref in refs if log.known(ref).live]
            if len(live) < len(refs):
                kept = counted(len(refs) - len(live), "issue")
                await triage.note(f"using the last report on {kept}; --refresh asks again")
            for number, ref in enumerate(live, start=1):
                title = one_line(log.known(ref).run.issue.title, 60)
                await triage.progress(f"triaging {ref.short_name} ({number} of {len(live)}): {title}")
                await wait_until_ended(log, ref, triage.progress)
    finally:
        for ref in refs:
            state = log.state(ref)
            if state is None or not state.attempts.running:
                save_run_files(runtime.paths, ref, RunFiles())  # which removes the file, and the secrets in it
    return {ref.subject: _answer(triage, log.known(ref)) for ref in refs}


def cost_of(triage: Triage, refs: Sequence[IssueRef]) -> tuple[float, int]:
    """Return the dollars that these runs have cost since the command began, and how many attempts reported none."""
    log = triage.runtime.log
    dollars = 0.0
    unknown = 0
    for ref in refs:
        now = log.known(ref).attempts
        dollars += now.cost_usd
        unknown += now.unknown_costs
        before = fold(record for record in log.history(ref) if record.time < triage.started)
        if before:
            dollars -= before.attempts.cost_usd
            unknown -= before.attempts.unknown_costs
    return round(dollars, 8), unknown


async def _open_runs(
    triage: Triage, issues: Sequence[IssueFacts], related: Related, flags: Flags, *, refresh: bool
) -> None:
    """Open a run for each issue that needs one. All are logged at once, so that the checkout stays between them."""
    log = triage.runtime.log
    runs = {}
    for facts in issues:
        await trio.lowlevel.checkpoint()
        ref = facts.ref.for_triage()
        last = log.state(ref)
        if last and last.live and last.scheduling.cancelled:
            last = await wait_until_ended(log, ref, triage.progress)
        run, run_files, run_notes = await _new_run(triage, facts, related[facts.ref], flags_for_triage(flags), last)
        for note in run_notes:
            await triage.note(note)
        choice = what_to_do(last, log.secrets.masked(run, ref), triage.started, refresh=refresh)
        if choice == "resume":
            assert last
            run = replace(run, cause="resume", triage=last.run.triage)
        if choice != "keep":
            save_run_files(triage.runtime.paths, ref, run_files)
            runs[ref] = [run]
    log.append_all(runs)


async def _new_run(
    triage: Triage, facts: IssueFacts, related: tuple[RelatedIssue, ...], flags: Flags, last: State | None
) -> tuple[ev.RunEnqueued, RunFiles, list[str]]:
    """Return the event that opens a run, with its files and what the user should know."""
    project = triage.project
    resolved = await preflight(triage.runtime, facts.ref.for_triage(), project, flags, (), has_forge=False)
    run = ev.RunEnqueued(
        cause="triage",
        issue=facts.issue,
        target=replace(triage.target, worktree=str(triage.checkout)),
        flags=flags,
        options=options_for_triage(resolved.options, spent=last.attempts.cost_usd if last else 0),
        relations=Relations(group=f"triage in {triage.target.git_dir}", limit=1),
        triage=TriageBrief(triage.base.commit, related, project.layers.settings.scope_assessment.resolved()),
    )
    return run, RunFiles(resolved.run_files.env), resolved.notes


def _answer(triage: Triage, state: State) -> Answer:
    report = state.run.triage_report
    if report is None:
        why = state.error.message if state.error else "It was cancelled."
        return Answer(run=state.ref, error=why)
    files = triage.base.predicted(report.files, triage.checkout)
    not_code = file_types.matching(files, (*file_types.DOCUMENTS, *triage.options.test_paths))
    directories = {posixpath.dirname(path) for path in files if path not in not_code}
    return Answer(
        run=state.ref, report=report, files=files, directories=len(directories), unheeded=_unheeded(triage, state.ref)
    )


def _unheeded(triage: Triage, ref: IssueRef) -> int:
    """Count the reports before the present one that were made since the issue's last run, if it has had one."""
    log = triage.runtime.log
    own = log.state(ref.subject)
    last_run = own.run.position if own else 0
    earlier_reports = list(log.records_of_type(ref, ev.PhaseCompleted))[:-1]
    return sum(record.seq > last_run for record in earlier_reports)

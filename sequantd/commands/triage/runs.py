"""Asks an agent about each issue, in a side run that is logged, scheduled and recovered like any other."""

import dataclasses
import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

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
from sequantd.settings.files import Layer
from sequantd.settings.layers import Layers
from sequantd.settings.run_files import RunFiles, save_run_files
from sequantd.text import one_line
from sequantd.triage.facts import Answer, IssueFacts
from sequantd.triage.options import flags_for_triage, options_for_triage
from sequantd.triage.reuse import what_to_do
from sequantd.workflow.evidence.wording import counted
from sequantd.workflow.fold import apply, fold
from sequantd.workflow.state import State

# What an agent goes without if it reads a stranger's issue that the user has not named.
WITHHELD = Layer("triage", {"env": None, "passEnv": (), "wrapper": None, "sandbox.write": (), "sandbox.sockets": ()})
OPEN_NETWORK = "some of these issues are strangers', and their agents have an open network; see sandbox.network"


@dataclass(frozen=True)
class Questions:
    """What the agents are asked, and how."""

    issues: Sequence[IssueFacts]
    related: Mapping[IssueRef, tuple[RelatedIssue, ...]]
    open_issues: Collection[IssueRef]
    flags: Flags
    refresh: bool


async def ask_agents(triage: Triage, questions: Questions) -> dict[IssueRef, Answer]:
    """Return the answer for each issue. A run whose client leaves is cancelled, and the next triage resumes it."""
    runtime = triage.runtime
    log = runtime.log
    refs = [facts.ref.for_triage() for facts in questions.issues]
    try:
        with cancelled_on_leaving(runtime, refs):
            ended = await _open_runs(triage, questions)
            await _note_reuse(triage, ended.values())
            live = [ref for ref in refs if ref not in ended]
            for number, ref in enumerate(live, start=1):
                title = one_line(log.known(ref).run.issue.title, 60)
                await triage.progress(f"triaging {ref.short_name} ({number} of {len(live)}): {title}")
                ended[ref] = await wait_until_ended(log, ref, triage.progress)
    finally:
        for ref in refs:
            state = log.state(ref)
            if state is None or not state.attempts.running:
                save_run_files(runtime.paths, ref, RunFiles())  # which removes the file, and the secrets in it
    return {ref.subject: _answer(triage, ended[ref]) for ref in refs}


def cost_of(triage: Triage, refs: Sequence[IssueRef]) -> tuple[float, int]:
    """Return the dollars that these runs have cost since the command began, and how many attempts reported none."""
    log = triage.runtime.log
    dollars = 0.0
    unknown = 0
    for ref in log.statuses(refs):
        now = log.known(ref).attempts
        dollars += now.cost_usd
        unknown += now.unknown_costs
        before = fold(record for record in log.history(ref) if record.time < triage.started)
        if before:
            dollars -= before.attempts.cost_usd
            unknown -= before.attempts.unknown_costs
    return round(dollars, 8), unknown


async def _open_runs(triage: Triage, questions: Questions) -> dict[IssueRef, State]:
    """Open a run for each issue that needs one, and return the ended runs that serve for the others.

    All are logged at once, so that the checkout stays between them.
    """
    log = triage.runtime.log
    runs = {}
    kept = {}
    for facts in questions.issues:
        await trio.lowlevel.checkpoint()
        ref = facts.ref.for_triage()
        last = await _last_run(triage, ref)
        run, run_files = await _new_run(triage, facts, questions)
        masked = log.secrets.masked(run, ref)
        choice = what_to_do(last, masked, triage.started, questions.open_issues, refresh=questions.refresh)
        if last and choice == "keep":
            if not last.live:
                kept[ref] = last
            continue
        if last and choice == "resume":
            run = replace(run, cause="resume", triage=last.run.triage)
        save_run_files(triage.runtime.paths, ref, run_files)
        runs[ref] = [run]
    log.append_all(runs)
    return kept


async def _last_run(triage: Triage, ref: IssueRef) -> State | None:
    """Return the latest run. If that was cancelled before an agent began it, return the last with a report instead."""
    log = triage.runtime.log
    last = log.state(ref)
    if last and last.live and last.scheduling.cancelled:
        last = await wait_until_ended(log, ref, triage.progress)
    if last is None or last.status != "cancelled" or last.attempts.unfinished or last.run.triage_report:
        return last
    state = None
    for record in log.history(ref):
        state = apply(state, record)
        if state.run.triage_report and not state.live:
            last = state
    return last


async def _new_run(triage: Triage, facts: IssueFacts, questions: Questions) -> tuple[ev.RunEnqueued, RunFiles]:
    """Return the event that opens a run, with its files. The user is told what they should know of it."""
    ref = facts.ref.for_triage()
    flags = flags_for_triage(questions.flags)
    project = triage.project
    if facts.is_unvetted:
        layers = Layers([*project.layers.weakest_first, WITHHELD], project.layers.warnings)
        project = dataclasses.replace(project, layers=layers)
    resolved = await preflight(triage.runtime, ref, project, flags, labels=(), has_forge=False)
    for note in resolved.notes:
        await triage.note(note)
    if facts.is_unvetted and not resolved.options.sandbox.has_allow_list:
        await triage.note(OPEN_NETWORK)

    earlier = triage.runtime.log.state(ref)
    limits = project.layers.settings.scope_assessment.resolved()
    run = ev.RunEnqueued(
        cause="triage",
        issue=facts.issue,
        # As a project of its own, it has its own caches, and takes none of the repository's `slots`.
        target=replace(triage.target, worktree=str(triage.checkout), project=f"{triage.target.project}/triage"),
        flags=flags,
        options=options_for_triage(resolved.options, spent=earlier.attempts.cost_usd if earlier else 0),
        relations=Relations(group=f"triage in {triage.target.git_dir}", limit=1),
        triage=TriageBrief(triage.base.commit, questions.related[facts.ref], limits),
    )
    return run, RunFiles(resolved.run_files.env)


async def _note_reuse(triage: Triage, kept: Collection[State]) -> None:
    if kept:
        await triage.note(f"using the last report on {counted(len(kept), 'issue')}; --refresh asks again")
    older = [state.ref.short_name for state in kept if state.tip.head != triage.base.commit]
    if older:
        await triage.note(f"{triage.base.branch} has moved since the report on {', '.join(older)}")


def _answer(triage: Triage, state: State) -> Answer:
    report = state.run.triage_report
    if report is None:
        why = state.error.message if state.error else "It was cancelled."
        return Answer(run=state.ref, error=why)
    files = triage.base.predicted(report.files, triage.checkout)
    not_code = file_types.matching(files, (*file_types.DOCUMENTS, *triage.options.test_paths))
    directories = {posixpath.dirname(path) for path in files if path not in not_code}
    return Answer(
        run=state.ref,
        commit=state.tip.head,
        report=report,
        files=files,
        directories=len(directories),
        unheeded=_unheeded(triage, state.ref),
    )


def _unheeded(triage: Triage, ref: IssueRef) -> int:
    """Count the reports before the present one that were made since the issue's last run, if it has had one."""
    log = triage.runtime.log
    own = log.state(ref.subject)
    last_run = own.run.position if own else 0
    earlier_reports = list(log.records_of_type(ref, ev.PhaseCompleted))[:-1]
    return sum(record.seq > last_run for record in earlier_reports)

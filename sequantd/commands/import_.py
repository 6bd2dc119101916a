"""`import`: bring the issues of `sequant`'s `state.json` into the log, as runs that have ended."""

import os
from collections.abc import Mapping
from pathlib import Path

import trio
from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.admission.pipeline import BATCH_SIZE
from sequantd.admission.project import Project
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, issues_reply
from sequantd.engine.context import Context
from sequantd.engine.runtime import Runtime
from sequantd.errors import LogUnwritable, UserError
from sequantd.git.imported_worktree import adopt, local_tip
from sequantd.git.worktree_admin import is_worktree_of
from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.issue import Criterion, Issue
from sequantd.model.options import Flags
from sequantd.model.phases import EXEC
from sequantd.model.refs import IssueRef
from sequantd.model.statuses import SUCCESSFUL
from sequantd.settings.layers import resolve
from sequantd.settings.sequant_state import STATE_FILE, SequantIssue, read_state
from sequantd.workflow import command_rules
from sequantd.workflow.conventions import VALID_BRANCH, branch_name
from sequantd.workflow.fold import apply

SEQUANTS_OWN = (".sequant", ".claude/settings.local.json", ".env.local")  # what it puts into a worktree


async def import_(request: p.ImportRequest, daemon: Daemon, send: Send) -> None:
    """Make the log follow the file, except for the issues that have been worked on here."""
    log = daemon.log
    project = await daemon.projects.open(Path(request.cwd))
    path = project.checkout.root / STATE_FILE
    if request.file:
        path = Path(request.cwd, request.file)

    refs = []
    notes: list[str] = []
    streams = {}
    for tracked in await trio.to_thread.run_sync(read_state, path):
        await trio.lowlevel.checkpoint()  # the file may have thousands
        ref = IssueRef.of_issue(project.repo, tracked.number)
        refs.append(ref)
        state = log.state(ref)
        answer = command_rules.check("import", state) if state else None
        if isinstance(answer, command_rules.Skip):
            notes.append(answer.note)
            continue
        events = await _as_run(daemon.runtime, project, ref, tracked, notes)
        if state is None or _last_import(log, ref) != events[1:]:
            streams[ref] = events

    imported = await _append(log, streams)
    await send(issues_reply(daemon, log.views(refs), imported, notes))


async def _append(log: Log, streams: Mapping[IssueRef, list[ev.Event]]) -> list[IssueRef]:
    """Log the imported runs, a batch at a time. Return the issues that got one."""
    refs = list(streams)
    imported: list[IssueRef] = []
    for start in range(0, len(refs), BATCH_SIZE):
        await trio.lowlevel.checkpoint()
        # Another request may have opened a run meanwhile.
        batch = {ref: streams[ref] for ref in refs[start : start + BATCH_SIZE] if not _has_own_run(log, ref)}
        try:
            log.append_all(batch)
        except LogUnwritable as error:
            if not imported:
                raise
            message = f"only the first {len(imported)} issues were imported: {error}"
            raise UserError(message, "Free some disk space, and run the same command again.", "failed") from error
        imported += batch
    return imported


async def _as_run(
    runtime: Runtime, project: Project, ref: IssueRef, tracked: SequantIssue, notes: list[str]
) -> list[ev.Event]:
    """Return the events of a run that did what `sequant` has done, and adopt its worktree."""
    issue = _issue(tracked)
    name = tracked.branch or branch_name(ref, issue)
    if not VALID_BRANCH.fullmatch(name):
        raise UserError(f"the branch of {ref.short_name} cannot be {name!r}", "Fix the file. Nothing was imported.")

    worktree = None
    if tracked.worktree:
        path = Path(os.path.realpath(project.checkout.root / tracked.worktree))
        if await is_worktree_of(project.checkout, path, name):
            worktree = str(path)
        elif tracked.status not in ("merged", "abandoned"):
            notes.append(
                f"{ref.short_name} has no worktree at {path}; a run makes one, from its branch if that still exists"
            )

    target = replace(project.target(project.repo), branch=name, worktree=worktree)
    options = resolve(project.layers, Flags(), has_forge=True)
    enqueued = ev.RunEnqueued("import", issue, target, Flags(), options)
    state = apply(None, ev.Record(0, runtime.clock(), ref, enqueued))
    branch = Context(runtime, state).bare_branch

    phases = tracked.phase_statuses
    unfinished = False
    if worktree:
        unfinished = await adopt(branch, SEQUANTS_OWN + options.copy, mid_exec=phases.get(EXEC) != "completed")
    status, error = tracked.outcome
    tip = await local_tip(project.checkout, branch, target.remote, options.base)
    return [
        enqueued,
        ev.WorkImported(phases, tracked.pr, tip, unfinished),
        ev.RunCompleted(duration=0, success=status in SUCCESSFUL, status=status, error=error),
    ]


def _issue(tracked: SequantIssue) -> Issue:
    if not tracked.acceptance_criteria:
        return Issue(tracked.title, "")
    criteria = tuple(Criterion(item.id, item.description) for item in tracked.acceptance_criteria.items)
    return Issue(tracked.title, "", criteria)


def _last_import(log: Log, ref: IssueRef) -> list[ev.Event]:
    """Return the `work_imported` and `run_completed` of the issue's last import."""
    events = [record.event for record in log.records(ref)]
    return [event for event in events if type(event) in (ev.WorkImported, ev.RunCompleted)][-2:]


def _has_own_run(log: Log, ref: IssueRef) -> bool:
    state = log.state(ref)
    return state is not None and not state.implementation.imported

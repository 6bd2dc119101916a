"""Bringing the issues of `sequant`'s `state.json` into the log, as runs that have ended."""

import os
from pathlib import Path

from msgspec.structs import replace

from sequantd.admission.pending_runs import PendingRuns
from sequantd.admission.projects import Project, Projects
from sequantd.engine.context import Context
from sequantd.engine.runtime import Runtime
from sequantd.errors import UserError
from sequantd.git.adoption import adopt, local_tip
from sequantd.git.worktree_admin import holds
from sequantd.model import events as ev
from sequantd.model.issue import Criterion, Issue
from sequantd.model.options import Flags
from sequantd.model.phases import EXEC
from sequantd.model.refs import IssueRef
from sequantd.protocol import ImportRequest
from sequantd.settings.layers import resolve
from sequantd.settings.sequant_state import STATE_FILE, Tracked, read_state
from sequantd.workflow.conventions import VALID_BRANCH, branch_name
from sequantd.workflow.fold import apply

SEQUANTS_OWN = (".sequant", ".claude/settings.local.json", ".env.local")  # what it puts into a worktree


async def import_state(request: ImportRequest, runtime: Runtime, projects: Projects) -> PendingRuns:
    """An issue that has been worked on here is ours from then on. Any other follows the file."""
    project, log = await projects.open(Path(request.cwd)), runtime.log
    path = Path(request.cwd, request.file) if request.file else project.checkout.root / STATE_FILE
    batch, streams = PendingRuns(), {}
    for tracked in read_state(path):
        ref = IssueRef.of_issue(project.repo, tracked.number)
        batch.refs += (ref,)
        if (state := log.state(ref)) and (
            not state.implementation.imported or state.scheduling.taken or state.publication.closed
        ):
            batch.notes.append(f"{ref.short_name} has been worked on here, and was left alone")
            continue
        events = await _as_run(runtime, project, ref, tracked, batch.notes)
        if state is None or _latest(runtime, ref) != events[1:]:
            streams[ref] = events
    streams = {
        ref: events for ref, events in streams.items() if (now := log.state(ref)) is None or now.implementation.imported
    }
    log.append_all(streams)
    batch.changed = tuple(streams)
    return batch


async def _as_run(
    runtime: Runtime, project: Project, ref: IssueRef, tracked: Tracked, notes: list[str]
) -> list[ev.Event]:
    items = tracked.acceptance_criteria.items if tracked.acceptance_criteria else ()
    issue = Issue(tracked.title, "", tuple(Criterion(item.id, item.description) for item in items))
    name = tracked.branch or branch_name(ref, issue)
    if not VALID_BRANCH.fullmatch(name):
        raise UserError(f"the branch of {ref.short_name} cannot be {name!r}", "Fix the file. Nothing was imported.")
    there = Path(os.path.realpath(project.checkout.root / tracked.worktree)) if tracked.worktree else None
    kept = there is not None and await holds(project.checkout, there, name)
    if there and not kept and tracked.status not in ("merged", "abandoned"):
        notes.append(
            f"{ref.short_name} has no worktree at {there}; a run makes one, from its branch if that still exists"
        )

    target = replace(project.target(project.repo), branch=name, worktree=str(there) if kept else None)
    opening = ev.RunEnqueued("import", issue, target, Flags(), resolve(project.layers, Flags(), has_forge=True))
    branch = Context(runtime, apply(None, ev.Record(0, runtime.clock(), ref, opening))).bare_branch
    phases = tracked.phase_statuses
    unfinished = kept and await adopt(
        branch, SEQUANTS_OWN + opening.options.copy, mid_exec=phases.get(EXEC) != "completed"
    )
    status, error = tracked.outcome
    tip = await local_tip(project.checkout, branch, target.remote, opening.options.base)
    imported = ev.WorkImported(phases, tracked.pr, tip, unfinished)
    return [opening, imported, ev.RunCompleted(0, status in ev.SUCCESSFUL, status, error)]


def _latest(runtime: Runtime, ref: IssueRef) -> list[ev.Event]:
    events = [record.event for record in runtime.log.records(ref)]
    return [event for event in events if type(event) in (ev.WorkImported, ev.RunCompleted)][-2:]

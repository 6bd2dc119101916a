"""Adding, listing and removing intakes. The poll does the queueing."""

from pathlib import Path

from sequantd import protocol as p
from sequantd.admission.base_branch import checked_base
from sequantd.admission.preflight import preflight
from sequantd.admission.projects import Projects
from sequantd.engine.runtime import Runtime
from sequantd.errors import HttpError, UserError
from sequantd.forge.addresses import parse_repo
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.scheduler.daemon_state import DAEMON, intake_name
from sequantd.text import one_line


async def add(request: p.IntakeAddRequest, runtime: Runtime, projects: Projects) -> p.IntakesReply:
    """Whatever would have every issue refused is found now, while someone is there to hear of it."""
    project, label = await projects.open(Path(request.cwd)), request.label.strip()
    if not label or "," in label or label != one_line(label, 50):
        raise UserError(f"--label cannot be {request.label!r}", "Give one label's name, without a comma.")
    repo, tracker = project.repo, runtime.tracker(project.repo)
    settled = await preflight(runtime, IssueRef.of_issue(repo, 0), project, request.flags, (), has_forge=True)
    await checked_base(project.checkout, project.target(repo), settled.options)
    if not await tracker.may_write():
        message = f"the daemon's token has no write access to {repo}, so GitHub will not say who else has"
        raise UserError(message, "Enqueue its issues by hand.")
    try:
        count = sum(not each.is_pull for each in await tracker.activity.labelled(label))
    except HttpError as error:
        raise UserError(f"GitHub will not list the issues of {repo}: {error}", "Check the daemon's token.") from error
    intake = ev.IntakeAdded(repo, label, str(project.checkout.root), request.flags, request.concurrency)
    runtime.log.append(DAEMON, intake)
    carry = "1 open issue carries" if count == 1 else f"{count or 'no'} open issues carry"
    return listing(runtime, *settled.notes, f"{carry} the label {label!r} now")


async def remove(request: p.IntakeRemoveRequest, runtime: Runtime, projects: Projects) -> p.IntakesReply:
    named = request.repo
    if named and named.count("/") not in (1, 2):
        raise UserError(f"--repo cannot be {named!r}", "Give owner/repo.")
    repo = parse_repo(named) if named else (await projects.open(Path(request.cwd), strict=False)).repo
    removed = ev.IntakeRemoved(repo, request.label.strip())
    if intake_name(removed) not in map(intake_name, runtime.log.daemon_state.intakes):
        raise UserError(f"{repo} has no intake for the label {request.label!r}", "See `sequantctl intake list`.")
    runtime.log.append(DAEMON, removed)
    return listing(runtime, "the issues that it has queued go on")


def listing(runtime: Runtime, *notes: str) -> p.IntakesReply:
    views = (
        p.IntakeView(
            *(str(each.repo), each.label, each.checkout, each.flags, each.concurrency),
            passed_over=runtime.passed_over.get(intake_name(each), {}),
        )
        for each in runtime.log.daemon_state.intakes
    )
    faults = (fault for faults in runtime.poll_faults.values() for fault in faults)
    return p.IntakesReply(tuple(views), (*notes, *faults))

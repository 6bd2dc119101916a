"""`intake`: add, remove and list the labels whose issues are queued. The poller does the queueing."""

from pathlib import Path

from sequantd import protocol as p
from sequantd.admission.base_branch import checked_base
from sequantd.admission.preflight import preflight
from sequantd.admission.project import named_repo
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send
from sequantd.engine.confinement import OPEN_TO_STRANGERS, USE_ALLOW_LIST
from sequantd.engine.runtime import Runtime
from sequantd.errors import HttpError, UserError
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef
from sequantd.scheduler.daemon_state import DAEMON, intake_name
from sequantd.settings.layers import trust_options
from sequantd.text import one_line


async def intake_add(request: p.IntakeAddRequest, daemon: Daemon, send: Send) -> None:
    """Add an intake. Whatever would have every issue refused is found now, while someone is there to hear of it."""
    runtime = daemon.runtime
    project = await daemon.projects.open_with_forge(Path(request.cwd))
    label = request.label.strip()
    if not label or "," in label or label != one_line(label, 50):
        raise UserError(f"--label cannot be {request.label!r}", "Pass one label's name, without a comma.")

    repo = project.repo
    tracker = runtime.hosts.tracker_of(repo, trust_options(project.layers.settings))
    forge = runtime.hosts.words(repo).name
    any_issue = IssueRef.of_issue(repo, 0)
    resolved = await preflight(runtime, any_issue, project, request.flags, labels=(), has_forge=True)
    await checked_base(project.checkout, project.target(repo), resolved.options)
    if not await tracker.may_write():
        message = f"the daemon's token has no write access to {repo}, so {forge} will not say who else has"
        raise UserError(message, "Get write access, or queue its issues with `sequantctl enqueue`.")
    try:
        labelled = [each for each in await tracker.labelled(label) if not each.is_pull]
    except HttpError as error:
        raise UserError(f"{forge} will not list the issues of {repo}: {error}", "Check the daemon's token.") from error
    notes = [*resolved.notes, *await tracker.limitations()]
    if not resolved.options.sandbox.has_allow_list and await runtime.hosts.forge(repo).is_public():
        notes.append(f"{OPEN_TO_STRANGERS.format(repo=repo)}. {USE_ALLOW_LIST}")

    runtime.log.append(
        DAEMON, ev.IntakeAdded(repo, label, str(project.checkout.root), request.flags, request.concurrency)
    )
    await send(_listing(runtime, *notes, _count_note(len(labelled), label)))


async def intake_remove(request: p.IntakeRemoveRequest, daemon: Daemon, send: Send) -> None:
    if not request.repo:
        project = await daemon.projects.open(Path(request.cwd), strict=False)
        repo = project.repo
    elif "/" in request.repo:
        repo = named_repo(daemon.runtime.hosts, request.repo)
    else:
        raise UserError(f"--repo cannot be {request.repo!r}", "Pass it as owner/repo.")

    removed = ev.IntakeRemoved(repo, request.label.strip())
    if intake_name(removed) not in map(intake_name, daemon.log.daemon_state.intakes):
        raise UserError(f"{repo} has no intake for the label {request.label!r}", "See `sequantctl intake list`.")
    daemon.log.append(DAEMON, removed)
    await send(_listing(daemon.runtime, "the issues that it has queued will continue"))


async def intake_list(request: p.IntakeListRequest, daemon: Daemon, send: Send) -> None:
    await send(_listing(daemon.runtime))


def _count_note(count: int, label: str) -> str:
    if count == 0:
        return f"no open issues carry the label {label!r} now"
    if count == 1:
        return f"1 open issue carries the label {label!r} now"
    return f"{count} open issues carry the label {label!r} now"


def _listing(runtime: Runtime, *notes: str) -> p.IntakesReply:
    """Return all intakes, with these notes and what went wrong in the last polls."""
    views = tuple(
        p.IntakeView(
            repo=str(each.repo),
            label=each.label,
            checkout=each.checkout,
            flags=each.flags,
            concurrency=each.concurrency,
            passed_over=runtime.health.skipped_issues.get(intake_name(each), {}),
        )
        for each in runtime.log.daemon_state.intakes
    )
    poll_errors = [error for errors in runtime.health.poll_errors.values() for error in errors]
    return p.IntakesReply(views, (*notes, *poll_errors, *runtime.health.cleanup_errors.values()))

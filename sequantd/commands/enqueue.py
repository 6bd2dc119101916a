"""`enqueue`: queue issues, or with `--dry-run` show how they would be queued."""

from sequantd import protocol as p
from sequantd.admission.pipeline import Admission, Admitted
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send, admitted_reply, issues_reply
from sequantd.model import events as ev
from sequantd.workflow.fold import apply


async def enqueue(request: p.EnqueueRequest, daemon: Daemon, send: Send) -> None:
    admitted = await Admission(daemon.runtime, daemon.projects).enqueue(request)
    if request.dry_run:
        await send(issues_reply(daemon, _preview(daemon, admitted), admitted.runs, admitted.notes))
    else:
        await send(admitted_reply(daemon, admitted))


def _preview(daemon: Daemon, admitted: Admitted) -> list[p.IssueView]:
    """Return the issues as they would be if the runs were logged."""
    log = daemon.log
    views = []
    for ref in admitted.refs:
        if ref in admitted.runs:
            record = ev.Record(log.seq, daemon.runtime.clock(), ref, admitted.runs[ref])
            views.append(log.view_of(apply(log.state(ref), record)))
        else:
            views.append(log.view_of(log.known(ref)))
    return views

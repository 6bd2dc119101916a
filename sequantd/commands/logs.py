"""The runs that `logs` tells of."""

from sequantd.log.store import Log
from sequantd.model.refs import IssueRef
from sequantd.projections.timeline import story
from sequantd.protocol import LogsReply, LogsRequest


def logs(log: Log, refs: tuple[IssueRef, ...], request: LogsRequest) -> LogsReply:
    """Of the given issues, or else of any."""
    latest = [] if refs else log.latest_runs(request.last, request.run_id)
    streams = refs or tuple(dict.fromkeys(ref for ref, _ in latest))
    told = (run for ref in streams for run in story(log.records(ref)))
    chosen = (run for run in told if run.id.startswith(request.run_id) and (refs or (run.ref, run.run) in latest))
    runs = sorted(chosen, key=lambda run: run.opened)[-request.last :]
    return LogsReply(log.views(streams), tuple(runs))

"""`sequantctl repair`: make a sound log from a damaged one, with no daemon."""

import subprocess
import sys
from collections.abc import Iterator

import msgspec

from sequantctl import arguments
from sequantctl.render.console import counted, print_json, print_notes, print_stdout, short_path
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.model import codec
from sequantd.protocol.repair import IssueLoss, RepairedReply, RepairReport
from sequantd.text import one_line


def repair(as_json: arguments.Json = False) -> None:
    """Recover a damaged event log.

    Saves every readable event, keeps the old file, and says what was lost. Stop the daemon first.
    """
    report = _run_repair()
    if as_json:
        print_json(report)
        return
    print_stdout("\n".join(_lines(report)))
    print_notes(report.notes)


def _run_repair() -> RepairReport:
    """Have the daemon's program do the work, since the client loads no database."""
    result = subprocess.run([sys.executable, "-P", "-m", "sequantd", "--repair"], capture_output=True)
    if result.returncode:
        last_line = one_line(result.stderr.decode(errors="replace").strip().rpartition("\n")[2])
        remedy = "Report it with what `sequantd --repair` prints."
        raise UserError(f"the repair failed: {last_line or f'exit code {result.returncode}'}", remedy, "failed")
    reply = msgspec.json.decode(result.stdout, type=RepairedReply | p.ErrorReply, dec_hook=codec.from_text)
    if isinstance(reply, p.ErrorReply):
        raise UserError(reply.message, reply.remedy, reply.code)
    report: RepairReport = reply.report
    return report


def _lines(report: RepairReport) -> Iterator[str]:
    if report.kept is None and report.events == 0:
        yield "The log is empty or missing, so there is nothing to save."
        yield "If it held events, look beside it for a copy: events.db.saved-*, or events.db.format-*.bak."
        return
    if report.kept is None:
        yield f"The log is sound, with {counted(report.events, 'event')}. Nothing was changed."
        return
    yield f"The log was damaged: {report.damage}."
    yield f"Saved {counted(report.events, 'event')}, and rebuilt the tables."
    yield f"The old files are in {short_path(report.kept)}."
    if report.lost:
        yield f"Lost {counted(report.lost, 'event')}."
    elif report.end_is_known:
        yield "No event was lost."
    if report.lost_unattributed:
        yield f"For {report.lost_unattributed} of them, the issue is not known."
    if not report.end_is_known:
        yield "Whether there were newer events cannot be told."
    for issue in report.issues:
        yield from _issue_lines(issue)
    yield "Start the daemon with `sequantctl service start`."


def _issue_lines(issue: IssueLoss) -> Iterator[str]:
    loss = "may have lost events"
    if issue.lost:
        loss = f"lost {counted(issue.lost, 'event')}"
    yield f"  {issue.ref.full_name} {loss}, and is {issue.status or 'no longer in the log'}"
    if issue.worktree:
        yield f"    worktree: {short_path(issue.worktree)}"
    yield f"    next: {issue.next}"

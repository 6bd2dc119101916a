"""Finding the commands in a repository's comments, and answering them. `command_actions.py` carries them out.

A command is logged in the same transaction as its effect, and its acknowledgement afterwards. So a restart at any
point neither repeats a command nor leaves one without its reaction.
"""

import re
from datetime import datetime, timedelta

from msgspec.structs import replace

from sequantd.admission.pipeline import Admission
from sequantd.errors import HttpError, LogDamaged, StepError, UserError
from sequantd.forge.render.replies import command_reply
from sequantd.forge.tracker import FoundCommand
from sequantd.model import events as ev
from sequantd.model.comment_commands import CommandComment
from sequantd.model.refs import IssueRef
from sequantd.polling.command_actions import CommandActions
from sequantd.polling.poll import TIMESTAMP_MARGIN, Poll
from sequantd.polling.text_history import TextHistory
from sequantd.scheduler.daemon_state import DAEMON

LIST_LAG = timedelta(minutes=2)  # how long a comment may take to show up in the list
CLOCK_MARGIN = timedelta(hours=1)  # by which this machine's clock may differ from the forge's
LOCAL_PATH = re.compile(r"(?<![\w:/.~-])~?/[^\s`'\",;:]*/[^\s`'\",;:]*")


class CommandReader:
    """Reads one repository's commands. It remembers how far it has read, which only saves requests."""

    def __init__(self, admission: Admission, texts: TextHistory) -> None:
        self._admission = admission
        self._texts = texts
        self._read_up_to: datetime | None = None

    async def read(self, poll: Poll) -> None:
        """Carry out the new commands in the order that they were written, and acknowledge them."""
        since = self._since(poll)
        if since:
            listing = await poll.tracker.list_commands(since)
            if await self._deal_with_all(poll, listing.commands):
                self._read_up_to = listing.read_up_to or self._read_up_to
        for received in poll.runtime.log.daemon_state.commands.unacknowledged:
            if str(received.repo) == str(poll.repo):
                with poll.isolate_errors(f"the comment {received.comment.id} in {poll.repo} could not be answered"):
                    await _acknowledge(poll, received)

    def _since(self, poll: Poll) -> datetime | None:
        """Return from when on to read the comments, or None if no command could apply in this repository."""
        if self._read_up_to:
            return self._read_up_to - LIST_LAG
        daemon = poll.runtime.log.daemon_state
        starts = [watch.run_opened_at for watch in poll.watches if watch.run_opened_at]
        if str(poll.repo) in daemon.intakes_since:
            starts.append(daemon.intakes_since[str(poll.repo)])
        if not starts:
            return None
        return max(min(starts), daemon.commands.earliest(poll.began)) - CLOCK_MARGIN

    async def _deal_with_all(self, poll: Poll, commands: list[FoundCommand]) -> bool:
        """Return whether none is left for the next poll. One that is holds back the later ones on its issue."""
        held_back = set()
        for found in commands:
            ref = _issue_of(poll, found.comment)
            if ref is None or ref in held_back or not _is_new(poll, ref, found):
                continue
            held_back.add(ref)
            with poll.isolate_errors(f"the command of {found.comment.author} on {ref} could not be carried out"):
                await self._deal_with(poll, ref, found)
            if poll.runtime.log.daemon_state.commands.has(poll.repo, found.comment):
                held_back.remove(ref)
        return not held_back

    async def _deal_with(self, poll: Poll, ref: IssueRef, found: FoundCommand) -> None:
        log = poll.runtime.log
        received = ev.CommandReceived(poll.repo, found.comment, found.command.name)
        actions = CommandActions(poll, self._admission, self._texts, ref, found, received)
        if not await actions.is_by_trusted_person():
            log.append(DAEMON, replace(received, outcome="ignored"))
            return
        try:
            with poll.runtime.cleanups.postponed():
                await actions.carry_out()
        except LogDamaged:
            raise
        except UserError as error:
            # The note is posted, and an error in the settings may name a file of this machine.
            note = LOCAL_PATH.sub("(a local path)", f"{error.message.rstrip('.')}. {error.remedy}")
            log.append(DAEMON, replace(received, outcome="refused", note=note.strip()))


def _issue_of(poll: Poll, comment: CommandComment) -> IssueRef | None:
    """Return the issue that a comment is about. None for a pull request that is not ours."""
    if comment.issue:
        return comment.issue
    for watch in poll.runtime.log.watches():
        if watch.pull.number == comment.pull and str(watch.target.repo) == str(poll.repo):
            return watch.ref
    return None


def _is_new(poll: Poll, ref: IssueRef, found: FoundCommand) -> bool:
    """Return whether a command is still to be dealt with, and was written while the daemon had a say on the issue."""
    log = poll.runtime.log
    daemon = log.daemon_state
    if daemon.commands.has(poll.repo, found.comment) or found.local_time < daemon.commands.earliest(poll.began):
        return False
    starts = [log.first_logged(ref)]
    if found.comment.issue:  # an intake gives no say on a pull request, which may be adopted later
        starts.append(daemon.intakes_since.get(str(poll.repo)))
    return any(start and found.local_time > start - TIMESTAMP_MARGIN for start in starts)


async def _acknowledge(poll: Poll, received: ev.CommandReceived) -> None:
    comment = received.comment
    error = ""
    try:
        await poll.tracker.react(comment, accepted=received.outcome == "done")
        if received.note:
            reply = command_reply(received)
            if comment.pull:
                await poll.forge.put_comment(comment.pull, reply.kind, reply.body)
            elif comment.issue:
                await poll.tracker.put_comment(comment.issue, reply.kind, reply.body)
    except (HttpError, StepError) as refusal:
        error = str(refusal)
    poll.runtime.log.append(DAEMON, ev.CommandAcknowledged(poll.repo, comment.id, error))

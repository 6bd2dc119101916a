"""Carrying out a command from a comment, by the same rules as the client's command of that name."""

from dataclasses import dataclass
from itertools import takewhile

from msgspec.structs import replace

from sequantd.admission.directives import checked_message, new_directive, send_directive
from sequantd.admission.pipeline import Admission, open_runs
from sequantd.admission.refresh import catch_up
from sequantd.admission.refusals import raise_if_refused
from sequantd.errors import UserError
from sequantd.forge.tracker import FoundCommand, IssueSummary, Tracker
from sequantd.markdown.comment_commands import says_more
from sequantd.model import events as ev
from sequantd.model.options import Flags, TrustOptions
from sequantd.model.refs import IssueRef
from sequantd.model.statuses import Cause
from sequantd.polling.poll import Poll
from sequantd.polling.text_history import TextHistory
from sequantd.scheduler.admission_facts import RunRequest
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.workflow import command_rules, run_policy
from sequantd.workflow.comment_commands import NEWER_PLAN, check_approval, note_on_request
from sequantd.workflow.fold import fold
from sequantd.workflow.state import State

USAGE = "Write `/sequant run`, `retry`, `cancel` or `approve`, or `/sequant` and what you want, one to a comment."


@dataclass(frozen=True)
class CommandActions:
    """One command. Each action logs `received` together with its effect, or raises `UserError`.

    An action that loses a race with another request logs nothing, and the next poll looks at the command again.
    """

    poll: Poll
    admission: Admission
    texts: TextHistory
    ref: IssueRef
    found: FoundCommand
    received: ev.CommandReceived

    async def is_by_trusted_person(self) -> bool:
        return await (await self._tracker()).is_by_trusted_person(self.found.comment)

    async def carry_out(self) -> None:
        command = self.found.command
        if command.name == "unclear":
            raise UserError("the comment gives no command, or more than one", USAGE)
        state = await catch_up(self.poll.runtime, self.ref)
        if command.name == "run" and not (self.found.comment.pull and command.phases):
            await self._run(state)
        elif state is None:
            raise UserError(f"{self.ref.short_name} has not been queued", "Comment `/sequant run` to queue it.")
        elif command.name == "retry":
            _require_legal("retry", state)
            await self._open_next_run("retry", state, self._rest_of_comment(state))
        elif command.name == "cancel":
            _require_legal("cancel", state)
            self.poll.runtime.log.append_all({DAEMON: [self.received], self.ref: [ev.CancelRequested()]})
        elif command.name == "approve":
            await self._approve(state)
        else:
            await self._request(state)  # on a pull request, `run tests` is one too

    async def _run(self, state: State | None) -> None:
        name = self.ref.short_name
        if self.found.comment.pull:
            raise UserError("`run` is for an issue", "Comment `/sequant retry`, or `/sequant` and what you want.")
        tracker = await self._tracker()
        issue = await tracker.summary(self.ref)
        if issue is None:
            raise UserError(f"{self.poll.words.name} does not show {name}", "Check the daemon's token.")
        intake = self._intake(issue)
        if intake is None:
            raise UserError("the repository has no intake", "Use `sequantctl intake add`, or `/sequant retry`.")
        flags = run_policy.flags_for_run_command(state, intake.flags, self.found.command.phases)
        intake = replace(intake, flags=flags)
        if state and not run_policy.continues_plan(state, intake.flags):
            _require_legal("enqueue", state)
        is_older = self.texts.is_older_than(issue, self.found.comment.written)
        if not is_older and await tracker.outsider_can_edit(self.ref):
            raise UserError(f"the author of {name} may have edited it after your comment", "Read it, and ask again.")
        await self.admission.enqueue_from_intake(self.ref, intake, issue.digest, comment=self.received)

    async def _approve(self, state: State) -> None:
        _require_legal("approve", state)
        # The forge counts whole seconds, so the comment may be from the end of its second.
        written = self.found.local_time
        records = self.poll.runtime.log.records(self.ref)
        when_written = fold(takewhile(lambda record: (record.time - written).total_seconds() < 1, records))
        raise_if_refused(check_approval(when_written, state))
        tracker = await self._tracker()
        if state.next_approval == "plan" and await tracker.plan_was_edited(self.ref, self.found.comment.written):
            raise_if_refused(NEWER_PLAN)
        await self._open_next_run("approve", state)

    async def _request(self, state: State) -> None:
        received = replace(self.received, command="request", note=note_on_request(state))
        text = checked_message(self.found.command.text)
        await send_directive(self.poll.runtime, self.admission.gatherer, self.ref, text, received)

    def _rest_of_comment(self, state: State) -> ev.PromptSent | None:
        """Return what a comment says besides its command. On the issue, the next run reads the comment anyway."""
        command = self.found.command
        if self.found.comment.pull and says_more(command):
            return new_directive(state, checked_message(command.text), self.received)
        return None

    async def _open_next_run(self, cause: Cause, state: State, message: ev.PromptSent | None = None) -> None:
        gatherer = self.admission.gatherer(RunRequest(cause, message=message, comment=self.received))
        await gatherer.read_for_next_run(state, Flags())
        gathered = await gatherer.finish()
        if self.poll.runtime.log.known(self.ref).run.number == state.run.number:
            open_runs(self.poll.runtime, gathered)

    def _intake(self, issue: IssueSummary | None = None) -> ev.IntakeAdded | None:
        """Return the intake whose label the issue has, or else the repository's first."""
        intakes = [each for each in self.poll.runtime.log.daemon_state.intakes if str(each.repo) == str(self.poll.repo)]
        by_label = [each for each in intakes if issue and issue.has_label(each.label)]
        return next(iter(by_label or intakes), None)

    async def _tracker(self) -> Tracker:
        return self.poll.runtime.hosts.tracker(self.ref, await self._trust())

    async def _trust(self) -> TrustOptions:
        """Return whom the settings trust now. If they cannot be read, only write access counts."""
        state = self.poll.runtime.log.state(self.ref)
        intake = self._intake()
        try:
            if state:
                return await self.admission.trust_in(state.run.target.checkout)
            if intake:
                return await self.admission.trust_in(intake.checkout)
        except UserError as error:
            self.poll.report(f"trust.users could not be read for {self.poll.repo}: {error}")
        return TrustOptions()


def _require_legal(command: command_rules.Command, state: State) -> None:
    answer = command_rules.check(command, state)
    if isinstance(answer, command_rules.Skip):
        raise UserError(answer.note, "")
    raise_if_refused(answer)

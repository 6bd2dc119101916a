"""Listening to one attempt of an agent, and handing it the user's messages."""

import trio
from msgspec.structs import replace

from sequantd.agents import prompt
from sequantd.agents.driver import Message
from sequantd.engine.context import Context
from sequantd.engine.transcript import Transcript
from sequantd.model import events as ev
from sequantd.model.options import CLAUDE
from sequantd.model.phases import named
from sequantd.model.results import RateLimit, Usage, UsageWindow
from sequantd.process.disk import require_room
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.text import excerpt, one_line
from sequantd.workflow.messages import for_the_agent
from sequantd.workflow.steps import RunPhase


class AttemptObserver:
    def __init__(self, ctx: Context, step: RunPhase, resumed: bool, transcript: Transcript) -> None:
        attempt = ctx.state.attempts.unfinished
        self._ctx, self._step, self._log = ctx, step, ctx.runtime.log
        self._started = trio.current_time()
        self._spent_before = attempt.spent if attempt and resumed else Usage()
        self._total: Usage | None = None
        self._handed_over: set[str] = set()
        self.transcribe = transcript.add
        self.got_answer = self._effort_ignored = False
        self.rejection: RateLimit | None = None
        self.silence = trio.CancelScope()  # runs out when the agent has said nothing for too long

    def alive(self) -> None:
        self.silence.deadline = trio.current_time() + self._ctx.state.run.options.stall_timeout

    def answered(self) -> None:
        self.got_answer, self.rejection = True, None
        if self._ctx.state.run.options.agent != CLAUDE:
            return
        # Before the wake time, this would be the answer to a request that was sent ahead of the limit.
        if (wake_at := self._log.daemon_state.wake_at) and self._ctx.runtime.clock() >= wake_at:
            self._ctx.append_best_effort(ev.UsageLimitLifted(), DAEMON)

    def ignores_effort(self) -> None:
        self._effort_ignored = True
        self.progress("the agent cannot set this model's effort, and goes without")

    def rejected(self, rejection: RateLimit) -> None:
        self.rejection = replace(rejection, heard_at=self._ctx.runtime.clock())

    def windows(self, windows: tuple[UsageWindow, ...]) -> None:
        if not set(windows) <= set(self._log.daemon_state.windows):
            self._ctx.append_best_effort(ev.UsageReported(windows), DAEMON)

    def progress(self, text: str) -> None:
        require_room(self._ctx.worktree)  # or the agent would go on paying for edits that fail
        self._ctx.progress(text, self._step.phase, self._step.iteration)

    def said(self, text: str) -> None:
        self.transcribe("agent", text)
        for query in self._ctx.now.inbox.unanswered if text.strip() else ():
            self._ctx.append_best_effort(ev.PromptAnswered(query.id, excerpt(self._ctx.mask(text))))

    async def next_message(self) -> Message:
        while True:
            for sent in for_the_agent(self._ctx.now, writes=named(self._step.phase).writes):
                if sent.id not in self._handed_over:
                    self._handed_over.add(sent.id)
                    return Message(sent.id, prompt.message(sent), sent.kind == "query")
            await self._log.next_append(lambda record: isinstance(record.event, ev.PromptSent))

    def delivered(self, message: Message) -> None:
        self.transcribe("user", message.text)
        self._ctx.append_best_effort(ev.PromptDelivered(message.id, self._step.phase))

    def refused(self, tool: str, rule: str, text: str) -> None:
        text = one_line(self._ctx.mask(text))
        self._ctx.append_best_effort(ev.GuardRefused(self._step.phase, self._step.iteration, tool, rule, text))

    def usage(self, total: Usage) -> None:
        self._total = total

    def reading(self) -> ev.PhaseEnded:
        step, duration = self._step, round(trio.current_time() - self._started, 3)
        share = self._total and self._total.since(self._spent_before)
        return ev.PhaseEnded(
            step.phase, step.iteration, step.attempt, duration, share, self._total, self._effort_ignored
        )

"""Record what an agent reports during one attempt, and hand it the user's messages."""

import trio
from msgspec.structs import replace

from sequantd.agents import prompt
from sequantd.agents.capabilities import PROVIDERS
from sequantd.agents.driver import Message
from sequantd.engine.context import Context
from sequantd.engine.transcript import Transcript
from sequantd.model import events as ev
from sequantd.model.results import RateLimit, Usage, UsageWindow
from sequantd.process.disk import require_room
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.text import excerpt, one_line
from sequantd.workflow.messages import for_the_agent
from sequantd.workflow.steps import RunPhase


class AttemptObserver:
    """The daemon's `Observer`, which writes to the log and the transcript."""

    def __init__(self, ctx: Context, step: RunPhase, agent: str, resumed: bool, transcript: Transcript) -> None:
        self.agent = agent
        self.model_answered = False
        self.rate_limit: RateLimit | None = None  # unless the model has answered since
        self.stall_scope = trio.CancelScope()  # expires when the agent has been silent for too long

        self._ctx = ctx
        self._step = step
        self._transcript = transcript
        self._log = ctx.runtime.log
        self._provider = PROVIDERS[agent]
        self._started = trio.current_time()
        self._handed_over: set[str] = set()  # the ids of messages
        self._effort_ignored = False
        self._session_usage: Usage | None = None
        self._earlier_usage = Usage()  # of the same session
        if resumed and ctx.state.attempts.unfinished:
            self._earlier_usage = ctx.state.attempts.unfinished.spent

    def alive(self) -> None:
        self.stall_scope.deadline = trio.current_time() + self._ctx.state.run.options.stall_timeout

    def answered(self) -> None:
        self.model_answered = True
        self.rate_limit = None
        if self._provider is None:
            return
        wake_at = self._log.daemon_state.quota(self._provider).wake_at
        # Before the wake time, this would be the answer to a request that was sent ahead of the limit.
        if wake_at and self._ctx.runtime.clock() >= wake_at:
            self._ctx.append_best_effort(ev.UsageLimitLifted(self._provider), DAEMON)

    def ignores_effort(self) -> None:
        self._effort_ignored = True
        self.progress("the agent cannot set this model's effort, and goes without")

    def rate_limited(self, rate_limit: RateLimit) -> None:
        self.rate_limit = replace(rate_limit, reported_at=self._ctx.runtime.clock())

    def usage_windows(self, windows: tuple[UsageWindow, ...]) -> None:
        if self._provider is None:
            return
        known = self._log.daemon_state.quota(self._provider).windows
        if any(window not in known for window in windows):
            self._ctx.append_best_effort(ev.UsageReported(windows, self._provider), DAEMON)

    def progress(self, text: str) -> None:
        require_room(self._ctx.worktree)  # or the agent would go on paying for edits that fail
        self._ctx.progress(text, self._step.phase, self._step.iteration)

    def model_text(self, text: str) -> None:
        """Record the text, which also counts as the answer to any open question from the user."""
        self.transcribe("agent", text)
        if not text.strip():
            return
        for question in self._ctx.now.inbox.unanswered:
            self._ctx.append_best_effort(ev.PromptAnswered(question.id, excerpt(self._ctx.mask(text))))

    def transcribe(self, heading: str, text: str) -> None:
        self._transcript.add(heading, text)

    async def next_message(self) -> Message:
        while True:
            for sent in for_the_agent(self._ctx.now, writes=self._step.kind.writes):
                if sent.id not in self._handed_over:
                    self._handed_over.add(sent.id)
                    return Message(sent.id, prompt.user_message(sent), is_question=sent.kind == "query")
            await self._log.next_append(lambda record: isinstance(record.event, ev.PromptSent))

    def delivered(self, message: Message) -> None:
        self.transcribe("user", message.text)
        self._ctx.append_best_effort(ev.PromptDelivered(message.id, self._step.phase))

    def tool_refused(self, tool: str, rule: str, text: str) -> None:
        text = one_line(self._ctx.mask(text))
        self._ctx.append_best_effort(ev.GuardRefused(self._step.phase, self._step.iteration, tool, rule, text))

    def usage(self, total: Usage) -> None:
        self._session_usage = total

    def ended(self) -> ev.PhaseEnded:
        """Return the attempt's duration and usage, which the event that ends it carries."""
        usage = None
        if self._session_usage:
            usage = self._session_usage.since(self._earlier_usage)
        return ev.PhaseEnded(
            phase=self._step.phase,
            iteration=self._step.iteration,
            attempt=self._step.attempt,
            duration=round(trio.current_time() - self._started, 3),
            usage=usage,
            session_usage=self._session_usage,
            effort_ignored=self._effort_ignored,
            answered=self.model_answered,
        )

"""Takes each case with each set of flags to its score, within the total cost limit.

Each run sets its own limit aside while it works, so that runs side by side cannot pass the total together.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

import trio
from msgspec.structs import replace

from sequantd.admission.cancel import cancel
from sequantd.background import background_nursery
from sequantd.backtest import scoring
from sequantd.backtest.blindfold import Blindfold
from sequantd.backtest.budget import cost_limit
from sequantd.backtest.judge import Judge
from sequantd.backtest.ledger import Pairing
from sequantd.backtest.opening import open_run, own_limit
from sequantd.engine.runtime import Runtime
from sequantd.errors import Outage, StepError, UserError
from sequantd.model import events as ev
from sequantd.model.backtest import SCORED, CaseResult
from sequantd.model.refs import IssueRef
from sequantd.workflow.state import State

Follow = Callable[[IssueRef], Awaitable[State]]  # waits until a run has ended
Announce = Callable[[Pairing, CaseResult | None], Awaitable[None]]  # None when its run starts


@dataclass
class Replay:
    """One command's work on a backtest."""

    runtime: Runtime
    blind: Blindfold
    judge: Judge
    pairings: Sequence[Pairing]  # case by case, so that a budget which runs out leaves whole pairs
    total_limit: float
    follow: Follow
    announce: Announce
    opened: set[IssueRef]  # the caller cancels these if it is interrupted

    _results: dict[str, CaseResult] = field(default_factory=dict)  # by the pairing's name, as are the next
    _set_aside: dict[str, float] = field(default_factory=dict)  # for the pairings that are at work
    _one_ended: trio.Event = field(default_factory=trio.Event)

    async def run(self) -> dict[str, CaseResult]:
        """Return each pairing's result, by its name."""
        left_running = await self._take_over()
        async with background_nursery() as nursery:
            for pairing in self.pairings:
                if pairing.name in left_running:
                    nursery.start_soon(self._finish, pairing, None)
            for pairing in self.pairings:
                if pairing.name in left_running:
                    continue
                if self._results[pairing.name].score in SCORED:
                    await self._tidy(pairing)
                elif self._awaits_verdict(pairing):
                    self._set_aside[pairing.name] = 0
                    nursery.start_soon(self._finish, pairing, None)
                else:
                    limit = await self._wait_for_turn(pairing)
                    if limit is not None:
                        nursery.start_soon(self._finish, pairing, limit)
            while self._set_aside:
                await self._one_ended.wait()
        return self._results

    async def _take_over(self) -> set[str]:
        """Read the results so far, and return the names of the pairings whose runs have outlasted a killed daemon."""
        log = self.runtime.log
        live = {}
        for pairing in self.pairings:
            await trio.lowlevel.checkpoint()
            self._results[pairing.name] = pairing.result()
            state = self._resumable(pairing)
            if state and state.live:
                live[pairing.name] = state
                self.opened.add(state.ref)
                self._set_aside[pairing.name] = max(state.budget_left or 0, 0)

        # The total may be lower than when they were opened. And one that is being cancelled has to be opened again.
        total_is_too_low = self._free() < 0
        for pairing in self.pairings:
            state = live.get(pairing.name)
            if state and (total_is_too_low or state.scheduling.cancelled):
                await cancel(log, (state.ref,))
                self._results[pairing.name] = pairing.result()
                del self._set_aside[pairing.name]
        return set(self._set_aside)

    async def _wait_for_turn(self, pairing: Pairing) -> float | None:
        """Set money aside for a run, and return its limit. Return None if the total is spent."""
        previous = self._resumable(pairing)
        spent = previous.attempts.cost_usd if previous else 0.0
        own = own_limit(self.blind, pairing.flags)
        while True:
            at_work = len(self._set_aside)
            limit = cost_limit(own, spent, self._free(), others_at_work=at_work > 0)
            if limit is not None and at_work < self.runtime.settings.concurrency:
                self._set_aside[pairing.name] = max(limit - spent, 0)
                return limit
            if not at_work:
                return None
            await self._one_ended.wait()

    async def _finish(self, pairing: Pairing, limit: float | None) -> None:
        """Take a pairing to its result. With a limit, a run is opened first. A failure ends no other pairing."""
        failure = None
        try:
            await self._run_and_judge(pairing, limit)
        except StepError as error:
            failure = error.failure.message
        except (UserError, Outage, OSError) as error:
            failure = str(error)
        result = pairing.result()
        if failure:
            detail = self.runtime.log.secrets.mask(failure, self.judge.clone.name)
            result = replace(result, score="error", detail=detail)
        if result.score in SCORED:
            await self._tidy(pairing)
        await self.announce(pairing, result)

        self._results[pairing.name] = result
        del self._set_aside[pairing.name]
        self._one_ended.set()
        self._one_ended = trio.Event()

    async def _run_and_judge(self, pairing: Pairing, limit: float | None) -> None:
        previous = self._resumable(pairing)
        ref = previous.ref if previous else pairing.next_stream()
        if limit is not None:
            self.opened.add(ref)
            await self.announce(pairing, None)
            await open_run(self.runtime, self.blind, pairing, ref, previous, limit)
        state = await self.follow(ref)
        if pairing.needs_judge(state):
            verdict = await self._verdict(pairing, state)
            await self.runtime.log.append_with_retry({ref: [verdict]})

    async def _verdict(self, pairing: Pairing, state: State) -> ev.BacktestJudged:
        clone = pairing.clone(state.ref)
        if scoring.is_called_ready(state):
            return await self.judge.verdict(pairing.case, state, clone)
        try:
            await self.judge.require_working_machine(pairing.case)
        except StepError:
            await clone.discard()  # it has spent its iterations on the machine's fault, so it starts over
            raise
        return ev.BacktestJudged(state.tip.head, solved=False, called_ready=False)

    async def _tidy(self, pairing: Pairing) -> None:
        """Remove what a scored pairing no longer needs. One that is not scored keeps its clone, to be resumed."""
        for ref in pairing.streams():
            await pairing.clone(ref).discard()

    def _resumable(self, pairing: Pairing) -> State | None:
        """Return the state of the latest stream, unless it has ended and its clone is gone."""
        streams = pairing.streams()
        if not streams:
            return None
        state = self.runtime.log.known(streams[-1])
        if state.live or pairing.clone(state.ref).is_usable():
            return state
        return None

    def _awaits_verdict(self, pairing: Pairing) -> bool:
        state = self._resumable(pairing)
        return state is not None and pairing.needs_judge(state)

    def _free(self) -> float:
        spent = sum(result.cost_usd for result in self._results.values())
        return round(self.total_limit - spent - sum(self._set_aside.values()), 8)

"""`backtest`: replay the repository's past issues, and score the results."""

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle
from pathlib import Path

import msgspec
import trio

from sequantd import protocol as p
from sequantd.backtest import statistics
from sequantd.backtest.blindfold import Blindfold, blindfold
from sequantd.backtest.judge import Judge, open_judge
from sequantd.backtest.ledger import Pairing, last_started, pairings_of
from sequantd.backtest.leftovers import abandon
from sequantd.backtest.opening import check_flags
from sequantd.backtest.replay import Replay
from sequantd.backtest.reuse import reusable_runs
from sequantd.backtest.selection import select_cases
from sequantd.backtest.variants import variants_of
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send
from sequantd.commands.side_runs import cancelled_on_leaving, wait_until_ended
from sequantd.engine.runtime import Runtime
from sequantd.errors import Outage, UserError
from sequantd.model import codec
from sequantd.model import events as ev
from sequantd.model.backtest import BacktestReport, CaseResult, Variant
from sequantd.model.refs import IssueRef
from sequantd.scheduler.daemon_state import DAEMON

CAVEATS = (
    "A model may have seen public code, and so the real fixes, in training. A registry may have later releases too.",
    "The real tests may insist on names or wording that the issue leaves open, and so fail a sound change.",
)


async def backtest(request: p.BacktestRequest, daemon: Daemon, send: Send) -> None:
    """Answer with progress, then with the cases, then with each result, and last with the report."""
    runtime = daemon.runtime
    variants = variants_of(request.flags, request.compare)
    blind = await blindfold(runtime, await daemon.projects.open_with_forge(Path(request.cwd)))
    directory = runtime.paths.backtests(str(blind.project.checkout.root))
    command = _Command(runtime, request, variants, blind, directory, send)
    await command.check()

    lock = runtime.lock(str(directory))
    if lock.locked():
        await command.progress("waiting for another backtest of this checkout")
    async with lock, open_judge(runtime, blind, directory, request.flags.timeout) as judge:
        try:
            started = await command.choose_cases(judge)
        except Outage as outage:
            raise UserError(str(outage), "Nothing was spent. Check the network, and try again.", "failed") from outage
        report = None
        if started:
            report = await command.replay(judge, started)
    await send(p.BacktestReply(more=False, report=report))


@dataclass(frozen=True)
class _Command:
    """One request, with what it has been resolved to."""

    runtime: Runtime
    request: p.BacktestRequest
    variants: Sequence[Variant]
    blind: Blindfold
    directory: Path
    send: Send
    _sending: trio.Lock = field(default_factory=trio.Lock)  # several runs report at once

    async def reply(self, reply: p.BacktestReply) -> None:
        async with self._sending:
            await self.send(reply)

    async def progress(self, doing: str) -> None:
        await self.reply(p.BacktestReply(doing=doing))

    async def check(self) -> None:
        """Refuse flags that no run could work with, and pass on what the user should know."""
        notes = []
        for variant in self.variants:
            notes += await check_flags(self.runtime, self.blind, variant.flags)
        for note in dict.fromkeys(notes):
            await self.progress(f"note: {note}")
        for warning in self.blind.warnings:
            await self.progress(f"warning: {warning}")

    async def choose_cases(self, judge: Judge) -> ev.BacktestStarted | None:
        """Send the cases. Return the backtest to work on, or None if nothing is to be spent."""
        request = self.request
        project = self.blind.project
        words = self.runtime.hosts.words(project.repo)
        checkout = str(project.checkout.root)
        flags = tuple(variant.flags for variant in self.variants)
        key = _digest([checkout, request.last, flags])
        settings = _digest([layer.values for layer in project.layers.weakest_first])

        earlier = last_started(self.runtime.log, key)
        if earlier and request.fresh in (None, earlier.name):
            await self.progress(f"note: this command has run before, as backtest {earlier.name}; --fresh starts anew")
            if earlier.settings != settings:
                await self.progress("note: the settings have changed since, and its finished runs stay as they are")
            await self.reply(p.BacktestReply(selection=earlier.selection, forge=words))
            return earlier if request.max_total_cost else None

        selection = await select_cases(self.runtime, judge, request.last, self.progress)
        await self.reply(p.BacktestReply(selection=selection, forge=words))
        if not selection.cases:
            return None
        started = ev.BacktestStarted(request.fresh or uuid.uuid4().hex[:8], key, checkout, settings, selection, flags)
        if not request.fresh:
            started = await self._with_reused_runs(started)
        if not request.max_total_cost:
            return None
        if earlier:
            await abandon(self.runtime, self.directory, earlier.name)
        self.runtime.log.append(DAEMON, started)
        return started

    async def _with_reused_runs(self, started: ev.BacktestStarted) -> ev.BacktestStarted:
        """Add the runs that earlier backtests have paid for, and tell the user how many are left to pay for."""
        earlier = self.runtime.log.events_of_type(DAEMON, ev.BacktestStarted)
        if not any(each.checkout == started.checkout for each in earlier):
            return started
        reused = await reusable_runs(self.runtime, self.blind.project, self.directory, started)
        runs = len(started.selection.cases) * len(started.flags)
        await self.progress(
            f"note: this is a new backtest, with a total of its own. Runs that are reused from earlier ones:"
            f" {len(reused)} of {runs}"
        )
        return msgspec.structs.replace(started, reused=reused)

    async def replay(self, judge: Judge, started: ev.BacktestStarted) -> BacktestReport:
        """Score what is not scored yet, and return the report."""
        total_limit = self.request.max_total_cost
        assert total_limit
        pairings = pairings_of(self.runtime, self.directory, started)
        labels = {pairing.name: variant.label for pairing, variant in zip(pairings, cycle(self.variants))}
        own = [pairing for pairing in pairings if pairing.name not in started.reused]

        async def announce(pairing: Pairing, result: CaseResult | None) -> None:
            if result:
                await self.reply(p.BacktestReply(label=labels[pairing.name], result=result))
            else:
                await self.progress(f"{pairing.case.issue.short_name} {labels[pairing.name]}: running")

        log = self.runtime.log
        opened: set[IssueRef] = set()
        follow = partial(wait_until_ended, log, progress=self.progress)
        replay = Replay(self.runtime, self.blind, judge, own, total_limit, follow, announce, opened)
        with cancelled_on_leaving(self.runtime, opened):
            by_name = await replay.run()

        paid = statistics.total_cost(list(by_name.values()))
        for pairing in pairings:
            if pairing.name in started.reused:
                await trio.lowlevel.checkpoint()
                earlier = replace(pairing, name=started.reused[pairing.name])
                by_name[pairing.name] = msgspec.structs.replace(earlier.result(), reused=True)

        results = [by_name[pairing.name] for pairing in pairings]
        step = len(self.variants)
        reports = [statistics.summarise(each.label, results[index::step]) for index, each in enumerate(self.variants)]
        return BacktestReport(
            name=started.name,
            variants=tuple(reports),
            comparisons=tuple(statistics.compare(reports[0], other) for other in reports[1:]),
            cost_usd=paid,
            caveats=(*self.blind.warnings, *CAVEATS),
        )


def _digest(value: object) -> str:
    return hashlib.sha256(codec.encode(value)).hexdigest()[:16]

"""The poll's round: each repository that anything is expected of, and then what follows for the queue."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

import trio

from sequantd.admission.pipeline import Admission
from sequantd.engine.context import Context
from sequantd.engine.runtime import Runtime
from sequantd.engine.steps.worktree import tidy
from sequantd.errors import LogUnwritable
from sequantd.forge.forge import Pull
from sequantd.forge.tracker import IssueSummary
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef, PullNumber, Repo
from sequantd.polling import issues, pulls
from sequantd.polling.branches import BranchReader, RemoteProbes
from sequantd.polling.ci import CiReader
from sequantd.polling.intake import Intake
from sequantd.polling.list_cache import ListCache
from sequantd.polling.poll import Poll
from sequantd.polling.reactions import Reactor
from sequantd.scheduler.daemon_state import DAEMON, intake_name
from sequantd.workflow.watch import Watch

logger = logging.getLogger(__name__)

REOPENS_WITHIN = timedelta(days=14)


class Poller:
    def __init__(self, runtime: Runtime, admission: Admission, probes: RemoteProbes) -> None:
        self._runtime, self._admission, self._lookouts = runtime, admission, probes
        self._repositories: dict[str, Repository] = {}

    async def run(self) -> None:
        """With nothing to watch it sets no timer. A new intake is looked at at once."""
        log = self._runtime.log
        while True:
            intakes, seq = log.daemon_state.intakes, log.seq
            if not await self.poll() and log.seq == seq:
                await log.next_append(lambda record: isinstance(record.event, ev.RunEnqueued | ev.IntakeAdded))
            with trio.move_on_after(self._runtime.settings.poll_seconds):
                while log.daemon_state.intakes is intakes:
                    await log.next_append(lambda record: record.ref == DAEMON)

    async def poll(self) -> bool:
        """False if there was nothing to ask about."""
        runtime, log = self._runtime, self._runtime.log
        own: dict[str, list[Watch]] = defaultdict(list)
        dependents: dict[str, dict[IssueRef, list[Watch]]] = defaultdict(lambda: defaultdict(list))
        repos = {str(intake.repo): intake.repo for intake in log.daemon_state.intakes}
        for watch in log.watches():
            if repo := watch.target.repo:
                own[str(repo)].append(watch)
                repos |= {str(repo): repo} if watch.untidy or not watch.dormant or self._may_reopen(watch) else {}
            for ref in watch.depends_on:
                assert ref.repo
                repo = repos.setdefault(str(ref.repo), ref.repo)
                dependents[str(repo)][ref].append(watch)

        self._repositories = {name: self._repositories.get(name) or self._new(repo) for name, repo in repos.items()}
        polls = {name: Poll(runtime, repo, own[name], runtime.clock()) for name, repo in repos.items()}
        async with trio.open_nursery() as nursery:
            for name, poll in polls.items():
                nursery.start_soon(self._repositories[name].poll, poll, dependents[name])
        with suppress(LogUnwritable):
            issues.follow_merges(log)

        for name, poll in polls.items():
            for fault in (fault for fault in poll.faults if fault not in runtime.poll_faults.get(name, ())):
                logger.warning("%s", fault)
        runtime.poll_faults.clear()
        runtime.poll_faults.update({name: poll.faults for name, poll in polls.items()})
        runtime.polled.update({name: poll.began for name, poll in polls.items() if not poll.faults})
        return bool(repos)

    def _may_reopen(self, watch: Watch) -> bool:
        return bool(watch.closed and self._runtime.clock() - watch.closed.at < REOPENS_WITHIN)

    def _new(self, repo: Repo) -> "Repository":
        return Repository(self._runtime, repo, self._admission, self._lookouts)


class Repository:
    """What is remembered of one from poll to poll, only so that it need not be asked again."""

    def __init__(self, runtime: Runtime, repo: Repo, admission: Admission, probes: RemoteProbes) -> None:
        tracker, forge = runtime.hosts.tracker_of(repo), runtime.hosts.forge(repo)
        self._admission, self._log = admission, runtime.log
        self._issues: ListCache[IssueRef, IssueSummary] = ListCache(
            tracker.list_issues, tracker.summary, lambda issue: issue.ref
        )
        self._pulls: ListCache[PullNumber, Pull] = ListCache(forge.list_pulls, forge.pull, lambda pull: pull.number)
        self._ci, self._branches, self._reactor = CiReader(), BranchReader(probes), Reactor(admission)
        self._intakes: dict[str, Intake] = {}

    async def poll(self, poll: Poll, dependents: dict[IssueRef, list[Watch]]) -> None:
        with poll.isolate_errors(f"{poll.repo} could not be polled", outages_too=True):
            await self._read_lists(poll, dependents)
            await self._read_pulls(poll)
            issues.follow_merges(self._log)
            await self._react(poll)
            await self._take_in(poll)
        await self._tidy(poll)

    async def _read_lists(self, poll: Poll, dependents: dict[IssueRef, list[Watch]]) -> None:
        """The issues first: the merge that has closed one is then in the list of pull requests."""
        awake = [watch for watch in poll.watches if not watch.dormant]
        await self._issues.refresh({*(each.ref for each in awake), *dependents})
        if poll.watches:
            await self._pulls.refresh({watch.pr for watch in awake if watch.pr})
        await pulls.reconcile(poll, self._pulls)
        for watch in awake:
            with poll.isolate_errors(f"{watch.ref} could not be read"):
                await issues.withdraw(poll, watch, self._issues)
        for ref, watches in dependents.items():
            with poll.isolate_errors(f"{ref} could not be read"):
                await issues.release_dependents(poll, ref, watches, self._issues)

    async def _read_pulls(self, poll: Poll) -> None:
        """Only those that no run was open for when the lists were read, or its own push might look like news."""
        idle = [watch for watch in poll.watches if watch.pr and watch.ended and not (watch.closed or watch.withdrawn)]
        found = ((watch, self._pulls.items.get(watch.pr or PullNumber(0))) for watch in idle)
        pairs = [(watch, pull) for watch, pull in found if pull and not pull.closed]
        for watch, pull in pairs:
            with poll.isolate_errors(f"the reviews of {watch.ref} could not be read"):
                await pulls.read_reviews(poll, watch, pull)
        for watch in self._ci.due(poll, [watch for watch, pull in pairs if watch.published == pull.head]):
            with poll.isolate_errors(f"the CI of {poll.repo} could not be read"):
                await self._ci.read(poll, watch)
        await self._branches.read(poll, pairs)

    async def _react(self, poll: Poll) -> None:
        for watch in self._now(poll):
            if (watch.pending_reactions or "answers" in watch.enabled_reactions) and not (
                self._log.daemon_state.paused or self._log.daemon_state.hold
            ):
                issue = self._issues.items.get(watch.ref)
                await self._reactor.react(poll, watch, issue, self._pulls.items.get(watch.pr or PullNumber(0)))

    async def _take_in(self, poll: Poll) -> None:
        kept, self._intakes = self._intakes, {}
        for added in (each for each in self._log.daemon_state.intakes if str(each.repo) == str(poll.repo)):
            old = kept.get(intake_name(added))
            self._intakes[intake_name(added)] = old if old and old.added is added else Intake(added, self._admission)
        for intake in self._intakes.values():
            with poll.isolate_errors(f"the label {intake.added.label} of {poll.repo} could not be taken in"):
                await intake.take_in(poll, self._issues)

    async def _tidy(self, poll: Poll) -> None:
        runtime = poll.runtime
        for watch in self._now(poll):
            if watch.untidy and not (watch.busy or runtime.lock(watch.ref).locked()):
                with poll.isolate_errors(f"the worktree of {watch.ref} could not be removed", outages_too=True):
                    async with runtime.lock(watch.ref):
                        if (
                            (state := self._log.state(watch.ref))
                            and state.publication.cleanup
                            and not state.scheduling.taken
                        ):
                            await tidy(Context(runtime, state))

    def _now(self, poll: Poll) -> Sequence[Watch]:
        """Those that the poll began with, in the same run and state of it, and with what it has since logged."""
        runs = {(watch.ref, watch.run, watch.ended) for watch in poll.watches}
        return [watch for watch in self._log.watches() if (watch.ref, watch.run, watch.ended) in runs]

"""The loop that polls every repository from which news is expected."""

import logging
from contextlib import suppress
from datetime import timedelta

import trio

from sequantd.admission.pipeline import Admission
from sequantd.engine.runtime import Runtime
from sequantd.errors import LogUnwritable
from sequantd.model import events as ev
from sequantd.model.refs import IssueRef, Repo
from sequantd.polling.issues import follow_merges
from sequantd.polling.news.branches import RemoteProbes
from sequantd.polling.poll import Poll
from sequantd.polling.repository import RepositoryPoller
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.workflow.watch import Watch

logger = logging.getLogger(__name__)

REOPENS_WITHIN = timedelta(days=14)  # for how long a closed pull request alone keeps its repository polled


class Poller:
    """Polls all repositories at the same time. They are keyed by name, which ignores case."""

    def __init__(self, runtime: Runtime, admission: Admission, probes: RemoteProbes) -> None:
        self._runtime = runtime
        self._admission = admission
        self._probes = probes
        self._repositories: dict[str, RepositoryPoller] = {}

    async def run(self) -> None:
        """Poll for ever. It sets no timer while there is nothing to watch, and polls at once for a new intake."""
        log = self._runtime.log
        while True:
            intakes = log.daemon_state.intakes
            seq = log.seq
            if not await self.poll() and log.seq == seq:
                await log.next_append(lambda record: isinstance(record.event, ev.RunEnqueued | ev.IntakeAdded))
            with trio.move_on_after(self._runtime.settings.poll_seconds):
                while log.daemon_state.intakes is intakes:
                    await log.next_append(lambda record: record.ref == DAEMON)

    async def poll(self) -> bool:
        """Poll each repository once. Return False if there was none to poll."""
        unfollowed: set[IssueRef] = set()
        polls = self._begin_polls(unfollowed)
        self._repositories = {name: self._repository_poller(poll.repo) for name, poll in polls.items()}
        async with trio.open_nursery() as nursery:
            for name, poll in polls.items():
                nursery.start_soon(self._repositories[name].poll, poll)
        # Again, for issues that wait across repositories, or whose own could not be polled.
        with suppress(LogUnwritable):
            follow_merges(self._runtime.log, unfollowed)
        self._record_results(polls)
        return bool(polls)

    def _begin_polls(self, unfollowed: set[IssueRef]) -> dict[str, Poll]:
        """Return a poll for each repository that has an intake, an issue to watch, or an issue that is waited for.

        The polls share `unfollowed`. An issue with a pull request is in it until its own poll takes it out.
        """
        watches = self._runtime.log.watches()
        polls: dict[str, Poll] = {}

        def poll_of(repo: Repo) -> Poll:
            poll = Poll(self._runtime, repo, began=self._runtime.clock(), unfollowed=unfollowed)
            return polls.setdefault(str(repo), poll)

        for intake in self._runtime.log.daemon_state.intakes:
            poll_of(intake.repo)
        for watch in watches:
            if watch.target.repo and self._needs_poll(watch):
                poll_of(watch.target.repo)
            for ref in watch.depends_on:
                assert ref.repo
                poll_of(ref.repo).dependents.setdefault(ref, []).append(watch)
        for watch in watches:
            if watch.target.repo and str(watch.target.repo) in polls:
                poll_of(watch.target.repo).watches.append(watch)
                if watch.pull.number:
                    unfollowed.add(watch.ref)
        return polls

    def _needs_poll(self, watch: Watch) -> bool:
        if watch.pull.closed:
            return self._runtime.clock() - watch.pull.closed.at < REOPENS_WITHIN
        return not watch.dormant

    def _repository_poller(self, repo: Repo) -> RepositoryPoller:
        if str(repo) in self._repositories:
            return self._repositories[str(repo)]
        return RepositoryPoller(self._runtime, repo, self._admission, self._probes)

    def _record_results(self, polls: dict[str, Poll]) -> None:
        """Keep the results for `sequantctl status`, and write each new error to the journal."""
        runtime = self._runtime
        for name, poll in polls.items():
            for error in poll.errors:
                if error not in runtime.health.poll_errors.get(name, ()):
                    logger.warning("%s", error)
            if not poll.errors:
                runtime.health.last_good_polls[name] = poll.began
        runtime.health.poll_errors.clear()
        runtime.health.poll_errors.update({name: poll.errors for name, poll in polls.items()})

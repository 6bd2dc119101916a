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
from sequantd.polling.status_labels import keep_status_labels
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.workflow.watch import Watch

logger = logging.getLogger(__name__)

REOPENS_WITHIN = timedelta(days=14)  # for how long a closed pull request alone keeps its repository polled


class Poller:
    """Polls each repository by itself, so that a slow one delays no other. Their names ignore case."""

    def __init__(self, runtime: Runtime, admission: Admission, probes: RemoteProbes) -> None:
        self._runtime = runtime
        self._admission = admission
        self._probes = probes
        self._repositories: dict[str, RepositoryPoller] = {}
        self._under_way: set[str] = set()

    async def run(self) -> None:
        """Poll for ever. It sets no timer while there is nothing to watch, and polls at once for a new intake."""
        log = self._runtime.log
        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_status_labels, self._runtime)
            while True:
                intakes = log.daemon_state.intakes
                if not self._start_polls(nursery):
                    await log.next_append(lambda record: isinstance(record.event, ev.RunEnqueued | ev.IntakeAdded))
                with trio.move_on_after(self._runtime.settings.poll_seconds):
                    while log.daemon_state.intakes is intakes:
                        await log.next_append(lambda record: record.ref == DAEMON)

    async def poll(self) -> bool:
        """Poll each repository once. Return False if there was none to poll."""
        async with trio.open_nursery() as nursery:
            return self._start_polls(nursery)

    def _start_polls(self, nursery: trio.Nursery) -> bool:
        """Start a poll of each repository whose last one has ended. Return False if there is no repository to poll."""
        polls = self._begin_polls()
        self._repositories = {name: self._repository_poller(poll.repo) for name, poll in polls.items()}
        poll_errors = self._runtime.health.poll_errors
        for name in poll_errors.keys() - polls.keys():
            del poll_errors[name]

        for name, poll in polls.items():
            if name not in self._under_way:
                self._under_way.add(name)
                nursery.start_soon(self._poll_one, self._repositories[name], poll)
        if not polls:
            self._follow_merges(unfollowed=set())
        return bool(polls)

    async def _poll_one(self, repository: RepositoryPoller, poll: Poll) -> None:
        try:
            await repository.poll(poll)
        finally:
            self._under_way.remove(str(poll.repo))
        self._follow_merges(poll.unfollowed)  # even if the repository could not be polled
        self._record_result(poll)

    def _follow_merges(self, unfollowed: set[IssueRef]) -> None:
        with suppress(LogUnwritable):
            follow_merges(self._runtime.log, unfollowed)

    def _begin_polls(self) -> dict[str, Poll]:
        """Return a poll for each repository that has an intake, an issue to watch, or an issue that is waited for."""
        watches = self._runtime.log.watches()
        polls: dict[str, Poll] = {}

        def poll_of(repo: Repo) -> Poll:
            return polls.setdefault(str(repo), Poll(self._runtime, repo, began=self._runtime.clock()))

        for intake in self._runtime.log.daemon_state.intakes:
            poll_of(intake.repo)
        for watch in watches:
            if watch.target.repo and self._needs_poll(watch):
                poll_of(watch.target.repo)
            for ref in watch.depends_on:
                assert ref.repo
                poll_of(ref.repo).dependents.setdefault(ref, []).append(watch)

        with_pull = set()
        for watch in watches:
            if watch.target.repo and str(watch.target.repo) in polls:
                poll_of(watch.target.repo).watches.append(watch)
                if watch.pull.number:
                    with_pull.add(watch.ref)
        for poll in polls.values():
            poll.unfollowed.update(with_pull)
        return polls

    def _needs_poll(self, watch: Watch) -> bool:
        if watch.pull.closed:
            return self._runtime.clock() - watch.pull.closed.at < REOPENS_WITHIN
        return not watch.dormant

    def _repository_poller(self, repo: Repo) -> RepositoryPoller:
        if str(repo) in self._repositories:
            return self._repositories[str(repo)]
        return RepositoryPoller(self._runtime, repo, self._admission, self._probes)

    def _record_result(self, poll: Poll) -> None:
        """Keep the result for `sequantctl status`, and write each new error to the journal."""
        health = self._runtime.health
        name = str(poll.repo)
        for error in poll.errors:
            if error not in health.poll_errors.get(name, ()):
                logger.warning("%s", error)
        health.poll_errors[name] = poll.errors
        if not poll.errors:
            health.last_good_polls[name] = poll.began

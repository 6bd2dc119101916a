"""The CI reaction's news: how CI stands on the commits that we published."""

from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.names import digest
from sequantd.model.results import CiJob
from sequantd.polling.poll import Poll
from sequantd.workflow.reactions import ci_outcome, jobs_that_count
from sequantd.workflow.watch import Watch

EARLY_POLLS = 3  # a job takes a moment to show up after a push
WAIT_AFTER_A_FAILURE = timedelta(hours=2)  # for the other jobs
WAIT_FOR_A_RUNNER = timedelta(hours=24)  # by when a forge gives up on a queued job
MAX_LOGGED_JOBS = 20


class CiReader:
    """Logs the CI results of one repository's pull requests."""

    def __init__(self) -> None:
        self._last_rechecked = ""  # a ref

    def due(self, poll: Poll, watches: Sequence[Watch]) -> list[Watch]:
        """Return the issues whose CI to read in this poll: all that are unfinished, and one other.

        The others take turns, since no list shows that a job was run again.
        """
        unfinished = [watch for watch in watches if _may_be_unfinished(poll, watch)]
        finished = sorted((watch for watch in watches if watch not in unfinished), key=lambda watch: watch.ref)
        if not finished:
            return unfinished
        next_in_turn = next((watch for watch in finished if watch.ref > self._last_rechecked), finished[0])
        self._last_rechecked = next_in_turn.ref
        return [*unfinished, next_in_turn]

    async def read(self, poll: Poll, watch: Watch) -> None:
        """Log how CI stands on the published commit, if that has changed."""
        commit = watch.branch.published
        assert commit and watch.ended
        jobs = jobs_that_count(await poll.forge.ci_jobs(commit), watch.pull.ignored_checks)
        jobs = _give_up_on_late_jobs(jobs, waited=poll.began - watch.ended)
        if ci_outcome(jobs) == "pending":
            if watch.pull.ci_digest != "pending":
                poll.append(watch, ev.CiReported(commit, "pending", digest="pending"))
            return
        jobs_digest = digest(repr(sorted((job.id, job.outcome) for job in jobs)))
        if jobs_digest == watch.pull.ci_digest:
            return
        jobs = await poll.forge.explain_jobs(commit, jobs)
        not_passed = [job for job in jobs if job.outcome != "passed"]
        failed_first = sorted(not_passed, key=lambda job: job.outcome != "failed")
        logged = tuple(failed_first[:MAX_LOGGED_JOBS])
        partial = any(job.unseen for job in jobs)
        poll.append(watch, ev.CiReported(commit, ci_outcome(jobs), logged, jobs_digest, partial))


def _may_be_unfinished(poll: Poll, watch: Watch) -> bool:
    if watch.pull.ci in (None, "pending"):
        return True
    early = timedelta(seconds=EARLY_POLLS * poll.runtime.settings.poll_seconds)
    return watch.ended is not None and poll.began - watch.ended < early


def _give_up_on_late_jobs(jobs: list[CiJob], waited: timedelta) -> list[CiJob]:
    """Count pending jobs as `not_run` once they have been waited for long enough."""
    limit = WAIT_FOR_A_RUNNER
    if any(job.outcome == "failed" for job in jobs):
        limit = WAIT_AFTER_A_FAILURE
    if waited <= limit:
        return jobs
    return [replace(job, outcome="not_run") if job.outcome == "pending" else job for job in jobs]

"""News of CI on the commits that we published."""

from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from sequantd.model import events as ev
from sequantd.model.refs import digest
from sequantd.polling.poll import Poll
from sequantd.workflow.reactions import ci_outcome
from sequantd.workflow.watch import Watch

EARLY_POLLS = 3  # a job takes a moment to show up after a push
WAIT_FOR_THE_REST = timedelta(hours=2)  # once one has failed
NEVER_STARTS = timedelta(hours=24)  # by when Actions gives a queued job up
JOBS = 20


class CiReader:
    def __init__(self) -> None:
        self._last_turn = ""

    def due(self, poll: Poll, watches: Sequence[Watch]) -> list[Watch]:
        """Those whose CI is unfinished; and one other in turn, since no list says that a job was run again."""
        early = timedelta(seconds=EARLY_POLLS * poll.runtime.settings.poll_seconds)
        unfinished: list[Watch] = []
        others: list[Watch] = []
        for watch in watches:
            is_early = watch.ended and poll.began - watch.ended < early
            (unfinished if is_early or watch.ci in (None, "pending") else others).append(watch)
        if turn := min(others, key=lambda watch: (watch.ref <= self._last_turn, watch.ref), default=None):
            self._last_turn = turn.ref
        return [*unfinished, *filter(None, [turn])]

    async def read(self, poll: Poll, watch: Watch) -> None:
        assert watch.published and watch.ended
        jobs = await poll.forge.ci_jobs(watch.published)
        if poll.began - watch.ended > (WAIT_FOR_THE_REST if any(j.outcome == "failed" for j in jobs) else NEVER_STARTS):
            jobs = [replace(job, outcome="not_run") if job.outcome == "pending" else job for job in jobs]
        pending = ci_outcome(jobs) == "pending"
        now = "pending" if pending else digest(repr(sorted((job.id, job.outcome) for job in jobs)))
        if now != watch.ci_digest:
            jobs = jobs if pending else await poll.forge.explain_jobs(watch.published, jobs)
            short = [job for job in jobs if job.outcome != "passed" and not pending]
            short = sorted(short, key=lambda job: job.outcome != "failed")[:JOBS]
            poll.append(watch, ev.CiReported(watch.published, ci_outcome(jobs), tuple(short), now))

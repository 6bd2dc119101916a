"""A commit's CI, from both of GitHub's APIs: check runs and commit statuses."""

import re
from collections import Counter
from contextlib import suppress

from msgspec.structs import replace

from sequantd.errors import HttpError, ServerError
from sequantd.forge.github.replies import Annotation, CheckRunReply, CiReply, StatusReply
from sequantd.forge.github.rest import Rest
from sequantd.model.results import CiJob, CiOutcome
from sequantd.text import clip, excerpt, one_line, printable

CONCLUSIONS: dict[str | None, CiOutcome] = {
    **dict.fromkeys(("success", "neutral", "skipped"), "passed"),
    **dict.fromkeys(("failure", "timed_out", "error"), "failed"),
    "pending": "pending",
}
# Actions reports these as failures like any other, and only an annotation says what happened.
NO_RUNNER = re.compile(r"job was not (started|acquired)|runner.{0,100} lost communication with the server", re.I)
CANCELLED = re.compile(r"\bcancell?ed\b|\baborted\b", re.I)
TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", re.M)
WITH_LOGS = 3  # a matrix tends to fail in the same way everywhere
LOG_CHARACTERS = 4000
ANNOTATIONS = 20


class Ci:
    def __init__(self, rest: Rest, path: str) -> None:
        self._rest, self._path = rest, path

    async def jobs(self, commit: str) -> list[CiJob]:
        """The combined status is never read, since it is `pending` for a commit that has none."""
        jobs: list[CiJob] = []
        for api in ("check-runs", "status"):
            try:
                pages = await self._rest.get_pages(f"{self._path}/commits/{commit}/{api}", CiReply)
            except HttpError as error:
                pages, unread = [], one_line(f"{api}, which GitHub will not show: {error}")
                jobs.append(CiJob(f"status-{api}", unread, "not_run"))
            jobs += (job for page in pages for job in (*map(_of_run, page.check_runs), *map(_of_status, page.statuses)))
        return jobs

    async def explain(self, commit: str, jobs: list[CiJob]) -> list[CiJob]:
        told: list[CiJob] = []
        for job in await self._current(commit, jobs):
            kind, _, number = job.id.partition("-")
            earlier = sum(each.outcome == "failed" for each in told)
            if job.outcome == "failed" and kind != "status":
                notes = await self._annotations(number)
                job = replace(job, outcome="not_run") if NO_RUNNER.search(f"{job.output}\n{notes}") else job
                wants_log = kind == "actions" and earlier < WITH_LOGS and job.outcome == "failed"
                log = await self._log(number) if wants_log else ""
                job = replace(job, output="\n".join(filter(None, (clip(job.output, 1000), clip(notes, 1000), log))))
            told.append(
                job if earlier < WITH_LOGS and job.outcome == "failed" else replace(job, output=clip(job.output, 200))
            )
        return told

    async def _current(self, commit: str, jobs: list[CiJob]) -> list[CiJob]:
        """A workflow that runs again, as on an edit of the pull request, leaves its old jobs on the commit."""
        names = Counter(job.name for job in jobs)
        if any(job.outcome != "passed" and names[job.name] > 1 for job in jobs):
            with suppress(HttpError):
                pages = await self._rest.get_pages(f"{self._path}/actions/runs", CiReply, head_sha=commit)
                runs = sorted((run for page in pages for run in page.workflow_runs), key=lambda run: run.check_suite_id)
                latest = {(run.workflow_id, run.event): run.check_suite_id for run in runs}
                old = {run.check_suite_id for run in runs} - set(latest.values())
                return [job for job in jobs if job.suite not in old]
        return jobs

    async def _annotations(self, number: str) -> str:
        with suppress(HttpError):
            found, _ = await self._rest.get_page(f"{self._path}/check-runs/{number}/annotations", list[Annotation])
            errors = [each for each in found if each.annotation_level not in ("notice", "warning")][:ANNOTATIONS]
            return "\n".join(f"{each.path}:{each.start_line}: {each.message}" for each in errors)
        return ""

    async def _log(self, number: str) -> str:
        """Up to the last error, since what follows that is the runner tidying up."""
        try:
            log = TIMESTAMP.sub("", await self._rest.download_end(f"{self._path}/actions/jobs/{number}/logs"))
        except (HttpError, ServerError) as error:
            return f"Its log could not be read: {error}."
        before, error_mark, after = log.rpartition("##[error]")
        return printable(before + error_mark + after.partition("\n")[0] if error_mark else log)[-LOG_CHARACTERS:]


def _of_run(run: CheckRunReply) -> CiJob:
    outcome = CONCLUSIONS.get(run.conclusion, "not_run") if run.status == "completed" else "pending"
    said = (run.output.title, run.output.summary, run.output.text) if run.output else ()
    kind = "actions" if run.app and run.app.slug == "github-actions" else "check"
    output = excerpt("\n".join(filter(None, said)))
    return CiJob(
        f"{kind}-{run.id}",
        one_line(run.name),
        outcome,
        run.html_url or "",
        output,
        run.check_suite.id if run.check_suite else None,
    )


def _of_status(status: StatusReply) -> CiJob:
    outcome, said = CONCLUSIONS.get(status.state, "not_run"), one_line(status.description or "")
    outcome = "not_run" if outcome == "failed" and CANCELLED.search(said) else outcome
    return CiJob(f"status-{status.id}", one_line(status.context), outcome, status.target_url or "", said)

"""Reading a commit's CI from both of GitHub's APIs: check runs and commit statuses."""

import re
from collections import Counter

from msgspec.structs import replace

from sequantd.errors import HttpError, ServerError
from sequantd.forge.github.replies import Annotation, CheckRunReply, CiReply, StatusReply
from sequantd.forge.github.rest import Rest
from sequantd.model.results import CiJob, CiOutcome
from sequantd.text import clip, excerpt, one_line, printable

# Any other conclusion counts as `not_run`.
OUTCOMES: dict[str | None, CiOutcome] = {
    "success": "passed",
    "neutral": "passed",
    "skipped": "passed",
    "failure": "failed",
    "timed_out": "failed",
    "error": "failed",
    "pending": "pending",
}
# Actions reports these as failures like any other, and only an annotation says what happened.
NO_RUNNER = re.compile(r"job was not (started|acquired)|runner.{0,100} lost communication with the server", re.I)
CANCELLED = re.compile(r"\bcancell?ed\b|\baborted\b", re.I)
TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", re.M)
MAX_DETAILED_FAILURES = 3  # a matrix tends to fail in the same way everywhere
LOG_CHARACTERS = 4000
MAX_ANNOTATIONS = 20


class Ci:
    """The CI of one repository.

    A job's id is its source and GitHub's number for it: `actions-1`, `check-1` for another app's, or `status-1`.
    """

    def __init__(self, rest: Rest, repo_path: str) -> None:
        self._rest = rest
        self._path = repo_path

    async def jobs(self, commit: str) -> list[CiJob]:
        """Return every check run and status. The combined status is ignored: it is `pending` if there are none."""
        jobs: list[CiJob] = []
        for api in ("check-runs", "status"):
            try:
                pages = await self._rest.get_pages(f"{self._path}/commits/{commit}/{api}", CiReply)
            except HttpError as error:
                name = one_line(f"{api}, which GitHub will not show: {error}")
                jobs.append(CiJob(f"status-{api}", name, "not_run"))
                continue
            for page in pages:
                jobs += map(_job_of_check_run, page.check_runs)
                jobs += map(_job_of_status, page.statuses)
        return jobs

    async def explain(self, commit: str, jobs: list[CiJob]) -> list[CiJob]:
        """Return the jobs that still count. The first few that failed get their annotations and logs."""
        explained = []
        failures = 0
        for job in await self._without_superseded(commit, jobs):
            in_detail = failures < MAX_DETAILED_FAILURES
            if job.outcome == "failed":
                job = await self._explain_failure(job, with_log=in_detail)
            if job.outcome == "failed":
                failures += 1
            if job.outcome != "failed" or not in_detail:
                job = replace(job, output=clip(job.output, 200))
            explained.append(job)
        return explained

    async def _explain_failure(self, job: CiJob, *, with_log: bool) -> CiJob:
        source, _, number = job.id.partition("-")
        if source == "status":
            return job
        annotations = await self._annotations(number)
        parts = [clip(job.output, 1000), clip(annotations, 1000)]
        if NO_RUNNER.search(f"{job.output}\n{annotations}"):
            job = replace(job, outcome="not_run")
        elif with_log and source == "actions":
            parts.append(await self._log(number))
        return replace(job, output="\n".join(part for part in parts if part))

    async def _without_superseded(self, commit: str, jobs: list[CiJob]) -> list[CiJob]:
        """Drop the jobs that a workflow left on the commit before it ran again, as on an edit of the pull request."""
        names = Counter(job.name for job in jobs)
        if not any(job.outcome != "passed" and names[job.name] > 1 for job in jobs):
            return jobs
        try:
            pages = await self._rest.get_pages(f"{self._path}/actions/runs", CiReply, head_sha=commit)
        except HttpError:
            return jobs
        runs = sorted((run for page in pages for run in page.workflow_runs), key=lambda run: run.check_suite_id)
        latest = {(run.workflow_id, run.event): run.check_suite_id for run in runs}
        superseded = {run.check_suite_id for run in runs} - set(latest.values())
        return [job for job in jobs if job.suite not in superseded]

    async def _annotations(self, number: str) -> str:
        try:
            found, _ = await self._rest.get_page(f"{self._path}/check-runs/{number}/annotations", list[Annotation])
        except HttpError:
            return ""
        errors = [each for each in found if each.annotation_level not in ("notice", "warning")]
        return "\n".join(f"{each.path}:{each.start_line}: {each.message}" for each in errors[:MAX_ANNOTATIONS])

    async def _log(self, number: str) -> str:
        """Return the end of a job's log, up to its last error. What follows that is the runner's clean-up."""
        try:
            log = await self._rest.download_end(f"{self._path}/actions/jobs/{number}/logs")
        except (HttpError, ServerError) as error:
            return f"Its log could not be read: {error}."
        log = TIMESTAMP.sub("", log)
        before, error_mark, after = log.rpartition("##[error]")
        if error_mark:
            log = before + error_mark + after.partition("\n")[0]
        return printable(log)[-LOG_CHARACTERS:]


def _job_of_check_run(run: CheckRunReply) -> CiJob:
    source = "check"
    if run.app and run.app.slug == "github-actions":
        source = "actions"
    job = CiJob(f"{source}-{run.id}", one_line(run.name), "pending", url=run.html_url or "")
    if run.status == "completed":
        job = replace(job, outcome=OUTCOMES.get(run.conclusion, "not_run"))
    if run.output:
        texts = (run.output.title, run.output.summary, run.output.text)
        job = replace(job, output=excerpt("\n".join(text for text in texts if text)))
    if run.check_suite:
        job = replace(job, suite=run.check_suite.id)
    return job


def _job_of_status(status: StatusReply) -> CiJob:
    outcome = OUTCOMES.get(status.state, "not_run")
    description = one_line(status.description or "")
    if outcome == "failed" and CANCELLED.search(description):
        outcome = "not_run"
    name = one_line(status.context)
    return CiJob(f"status-{status.id}", name, outcome, url=status.target_url or "", output=description)

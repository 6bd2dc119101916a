"""Reading a commit's CI from GitHub's three APIs: check runs, commit statuses and workflow runs."""

import re

from msgspec.structs import replace

from sequantd.errors import HttpError, ServerError
from sequantd.forge.github.replies import Annotation, CheckRunReply, CiReply, StatusReply, WorkflowJob, WorkflowRun
from sequantd.forge.hosted.ci_log import LogExcerpt
from sequantd.forge.hosted.rest import Rest
from sequantd.forge.hosted.statuses import job_of_status
from sequantd.model.results import CiJob, CiOutcome
from sequantd.text import clip, excerpt, one_line

# Any other conclusion counts as `not_run`, except `skipped` beside a job that ran.
OUTCOMES: dict[str | None, CiOutcome] = {
    "success": "passed",
    "neutral": "passed",
    "failure": "failed",
    "timed_out": "failed",
}
# Actions reports these as failures like any other, and only an annotation says what happened.
NO_RUNNER = re.compile(r"job was not (started|acquired)|runner.{0,100} lost communication with the server", re.I)
SKIPPED = "skipped"  # a skipped job's output
UNSEEN = CiJob("status-check-runs", "other apps' checks, which the token may not read", "not_run", unseen=True)
MAX_DETAILED_FAILURES = 3  # a matrix tends to fail in the same way everywhere
MAX_ANNOTATIONS = 20


class Ci:
    """The CI of one repository.

    A job's id is its source and GitHub's number for it: `actions-1`, `check-1` for another app's, `status-1`, or
    `workflow-1` for a workflow run that its jobs do not account for.
    """

    def __init__(self, rest: Rest, repo_path: str) -> None:
        self._rest = rest
        self._path = repo_path

    async def jobs(self, commit: str) -> list[CiJob]:
        """Return every job that counts. What GitHub will not show is a job that did not run."""
        jobs = []
        runs: list[WorkflowRun] = []
        shows_runs = False
        try:
            # These come first, so that a run that has ended is not compared with jobs from before its end.
            pages = await self._rest.get_pages(f"{self._path}/actions/runs", CiReply, head_sha=commit)
            runs = [run for page in pages for run in page.workflow_runs]
            shows_runs = True
        except HttpError as error:
            if error.status != 404:  # an Enterprise server without Actions
                jobs.append(_hidden("workflow-runs", error))
        current = _latest_of_each_workflow(runs)
        superseded = {run.check_suite_id for run in runs} - {run.check_suite_id for run in current} - {None}

        try:
            checks = await self._check_runs(commit, current, may_use_runs=shows_runs)
            jobs += [job for job in checks if job.suite not in superseded]
        except HttpError as error:
            jobs.append(_hidden("check-runs", error))
        for run in current:
            whole = _job_of_workflow_run(run)
            if not _accounts_for(whole, [job for job in jobs if job.suite == run.check_suite_id]):
                jobs.append(whole)

        try:
            # The combined status is ignored: it is `pending` if there are none.
            for page in await self._rest.get_pages(f"{self._path}/commits/{commit}/status", CiReply):
                jobs += map(_job_of_status, page.statuses)
        except HttpError as error:
            jobs.append(_hidden("status", error))
        return _with_unseen_settled(_with_skipped_settled(jobs))

    async def _check_runs(self, commit: str, runs: list[WorkflowRun], *, may_use_runs: bool) -> list[CiJob]:
        """Return the check runs. A fine-grained token is refused those, and gets the jobs of the runs instead."""
        try:
            pages = await self._rest.get_pages(f"{self._path}/commits/{commit}/check-runs", CiReply)
            return [_job_of_check_run(check) for page in pages for check in page.check_runs]
        except HttpError as error:
            if error.status != 403 or not may_use_runs:
                raise
        jobs = [UNSEEN]
        for run in runs:
            if run.conclusion != "success":  # one that has passed speaks for its jobs
                for page in await self._rest.get_pages(f"{self._path}/actions/runs/{run.id}/jobs", CiReply):
                    jobs += [_job_of_workflow_job(job, run) for job in page.jobs]
        return jobs

    async def explain(self, jobs: list[CiJob]) -> list[CiJob]:
        """Return the jobs with their output. The first few that failed get their annotations and logs."""
        explained = []
        failures = 0
        for job in jobs:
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

    async def _annotations(self, number: str) -> str:
        try:
            found, _ = await self._rest.get_page(f"{self._path}/check-runs/{number}/annotations", list[Annotation])
        except HttpError:
            return ""
        errors = [each for each in found if each.annotation_level not in ("notice", "warning")]
        return "\n".join(f"{each.path}:{each.start_line}: {each.message}" for each in errors[:MAX_ANNOTATIONS])

    async def _log(self, number: str) -> str:
        """Return what a job's log says of its failures."""
        reader = LogExcerpt()
        try:
            await self._rest.stream_file(f"{self._path}/actions/jobs/{number}/logs", reader.read)
        except (HttpError, ServerError) as error:
            return f"Its log could not be read: {error}."
        return reader.finish()


def _hidden(api: str, error: HttpError) -> CiJob:
    return CiJob(f"status-{api}", one_line(f"{api}, which GitHub will not show: {error}"), "not_run")


def _latest_of_each_workflow(runs: list[WorkflowRun]) -> list[WorkflowRun]:
    """Drop the runs that a workflow left on the commit before it ran again, as on an edit of the pull request.

    A run that was skipped as a whole replaces none that was not.
    """
    weakest_first = sorted(runs, key=lambda run: (run.conclusion != "skipped", run.check_suite_id or 0))
    return list({(run.workflow_id, run.event): run for run in weakest_first}.values())


def _accounts_for(run: CiJob, its_jobs: list[CiJob]) -> bool:
    """Return whether a workflow run's jobs show how it stands. It may have none, or not yet all."""
    outcomes = {job.outcome for job in its_jobs if not _is_skipped(job)}
    if run.outcome == "pending":
        return "pending" in outcomes
    if run.outcome == "passed" or _is_skipped(run):
        return bool(its_jobs)
    return "failed" in outcomes or "not_run" in outcomes


def _is_skipped(job: CiJob) -> bool:
    return job.outcome == "not_run" and job.output == SKIPPED


def _with_skipped_settled(jobs: list[CiJob]) -> list[CiJob]:
    """Count the jobs that a condition has skipped as passed, as GitHub does, beside one that ran.

    For those of Actions, that has to be one of Actions too. Another app's green check says nothing of the tests.
    """
    ran = [job for job in jobs if not (_is_skipped(job) or job.unseen)]
    actions_ran = any(map(_is_of_actions, ran))
    settled = []
    for job in jobs:
        if _is_skipped(job) and ran and (actions_ran or not _is_of_actions(job)):
            job = replace(job, outcome="passed")
        settled.append(job)
    return settled


def _is_of_actions(job: CiJob) -> bool:
    return job.id.startswith(("actions-", "workflow-"))


def _with_unseen_settled(jobs: list[CiJob]) -> list[CiJob]:
    """Let the jobs that the token can see decide, if there are any. Otherwise all of CI may be hidden."""
    if jobs == [UNSEEN]:
        return jobs
    return [replace(job, outcome="passed") if job.unseen else job for job in jobs]


def _job_of_workflow_run(run: WorkflowRun) -> CiJob:
    """Return a run as one job. It never fails: without a job that has failed, there is nothing for an agent to fix."""
    name = one_line(run.name or run.path or "a workflow")
    job = CiJob(f"workflow-{run.id}", name, "not_run", url=run.html_url or "", suite=run.check_suite_id)
    if "action_required" in (run.status, run.conclusion):
        return replace(job, name=f"{name} (awaits approval)")
    if run.status != "completed":
        return replace(job, outcome="pending")
    if run.conclusion in ("success", "neutral"):
        return replace(job, outcome="passed")
    if run.conclusion == "skipped":
        return replace(job, output=SKIPPED)
    if run.conclusion in ("failure", "startup_failure"):
        return replace(job, name=f"{name} (could not start)")
    return job


def _job_of_workflow_job(reply: WorkflowJob, run: WorkflowRun) -> CiJob:
    url = reply.html_url or ""
    job = CiJob(f"actions-{reply.id}", one_line(reply.name), "pending", url=url, suite=run.check_suite_id)
    if reply.status != "completed":
        return job
    if reply.conclusion == "skipped":
        return replace(job, outcome="not_run", output=SKIPPED)
    outcome = OUTCOMES.get(reply.conclusion, "not_run")
    if outcome == "failed" and not reply.steps and (reply.runner_id == 0 or reply.runner_name == ""):
        return replace(job, outcome="not_run", output="It never got a runner.")
    failed_steps = [f"The step `{one_line(step.name)}` failed." for step in reply.steps if step.conclusion == "failure"]
    return replace(job, outcome=outcome, output="\n".join(failed_steps))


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
    if run.conclusion == "skipped":
        job = replace(job, output=SKIPPED)
    if run.check_suite:
        job = replace(job, suite=run.check_suite.id)
    return job


def _job_of_status(status: StatusReply) -> CiJob:
    description = status.description or ""
    return job_of_status(status.id, status.context, status.state, description=description, url=status.target_url or "")

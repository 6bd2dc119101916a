"""Reading a commit's CI from GitLab: its pipelines, their jobs and child pipelines, and other services' statuses."""

from msgspec.structs import replace

from sequantd.errors import HttpError, ServerError
from sequantd.forge.gitlab import records
from sequantd.forge.gitlab.api import GitLabApi
from sequantd.forge.gitlab.job_log import JobLog
from sequantd.forge.gitlab.replies import CommitReply, JobReply, MergeRequestReply, PipelineReply
from sequantd.forge.hosted.statuses import job_of_status
from sequantd.forge.hosted.trust import Trust
from sequantd.model.results import CiJob
from sequantd.text import one_line

UNFINISHED = (
    "created",
    "waiting_for_resource",
    "waiting_for_callback",
    "preparing",
    "pending",
    "running",
    "scheduled",
    "canceling",
)
# After any other failure, such as a runner's or a lack of minutes, there is nothing for an agent to fix.
FAILURES_OF_THE_CODE = (
    None,
    "unknown_failure",
    "script_failure",
    "job_execution_timeout",
    "job_execution_server_timeout",
    "server_timeout_running",
    "trace_size_exceeded",
)
# A pipeline that is started in one of these ways replaces the earlier ones of its branch or merge request.
USUAL_SOURCES = ("push", "web", "api", "trigger", "schedule", "merge_request_event")
MAX_DETAILED_FAILURES = 3  # a matrix tends to fail in the same way everywhere


class Ci:
    """The CI of one project.

    A job's id is `job-7-1` for the job 1 of the project 7. Those without a log are `trigger-1`, `status-1`, and
    `pipeline-1` for a pipeline that its jobs do not account for.
    """

    def __init__(self, api: GitLabApi, trust: Trust) -> None:
        self._api = api
        self._rest = api.rest
        self._trust = trust

    async def jobs(self, commit: str) -> list[CiJob]:
        """Return every job that counts. What GitLab will not show is a job that did not run."""
        try:
            pipelines = await self._pipelines(commit)
            statuses = []
            if pipelines:  # a status that finds no pipeline makes one
                path = f"{self._api.path}/repository/commits/{commit}/statuses"
                statuses = await self._rest.get_all(path, list[JobReply])
            return [job for pipeline in pipelines for job in await self._jobs_of(pipeline, statuses)]
        except HttpError as error:
            if await self._is_turned_off():
                return []
            return [CiJob("status-pipelines", one_line(f"pipelines, which GitLab will not show: {error}"), "not_run")]

    async def explain(self, jobs: list[CiJob]) -> list[CiJob]:
        """Return the jobs. The first few that failed get their logs."""
        failed = [job for job in jobs if job.outcome == "failed" and job.id.startswith("job-")]
        logs = {job.id: await self._log(job) for job in failed[:MAX_DETAILED_FAILURES]}
        return [replace(job, output=logs.get(job.id, job.output)) for job in jobs]

    async def _is_turned_off(self) -> bool:
        try:
            return (await self._api.project()).builds_access_level == "disabled"
        except HttpError:
            return False

    async def _log(self, job: CiJob) -> str:
        _, project, number = job.id.split("-")
        reader = JobLog()
        try:
            await self._rest.stream_file(f"/projects/{project}/jobs/{number}/trace", reader.read)
        except (HttpError, ServerError) as error:
            return f"Its log could not be read: {error}."
        return reader.finish()

    # Which pipelines count

    async def _pipelines(self, commit: str) -> list[PipelineReply]:
        """Return the latest pipeline of each branch and merge request that the commit is the head of."""
        listed = await self._rest.get_all(f"{self._api.path}/pipelines", list[PipelineReply], sha=commit)
        pipelines = [pipeline for pipeline in listed if pipeline.sha == commit]
        of_merge_request = await self._head_pipeline(commit)
        if of_merge_request:
            pipelines.append(of_merge_request)
        oldest_first = sorted(pipelines, key=lambda pipeline: pipeline.id)
        return list({_series(pipeline): pipeline for pipeline in oldest_first}.values())

    async def _head_pipeline(self, commit: str) -> PipelineReply | None:
        """Return the merge request's pipeline, which may be in a fork, or be for the result of merging the commit."""
        listed = await self._merge_request_at(commit)
        if listed is None:
            return None
        reply = await self._rest.get(f"{self._api.path}/merge_requests/{listed.iid}", MergeRequestReply)
        pipeline = reply.head_pipeline
        if pipeline is None or pipeline.sha == commit:
            return pipeline
        if not (pipeline.ref or "").endswith(("/merge", "/train")):
            return None  # after a push, the earlier pipeline stays until there is a new one
        path = f"/projects/{pipeline.project_id}/repository/commits/{pipeline.sha}"
        result = await self._rest.get_if_shown(path, CommitReply)
        if result is None or commit not in result.parent_ids:
            return None
        return pipeline

    async def _merge_request_at(self, commit: str) -> MergeRequestReply | None:
        """Return the open one with this head. A stranger can propose our commit too, with a pipeline of their own."""
        path = f"{self._api.path}/repository/commits/{commit}/merge_requests"
        replies = await self._rest.get_all(path, list[MergeRequestReply])
        candidates = [reply for reply in replies if reply.is_open and reply.sha == commit]
        candidates.sort(key=lambda reply: reply.iid)
        for reply in candidates:
            if not reply.is_from_fork or await self._trust.is_trusted(records.pull(reply, head_owner="")):
                return reply
        return next(iter(candidates), None)  # a stranger's, which was adopted

    # Their jobs

    async def _jobs_of(self, pipeline: PipelineReply, statuses: list[JobReply]) -> list[CiJob]:
        """GitLab lists a job that was retried only in its latest attempt. `statuses` holds the jobs too."""
        path = f"/projects/{pipeline.project_id}/pipelines/{pipeline.id}"
        builds = await self._rest.get_all(f"{path}/jobs", list[JobReply])
        triggers = await self._rest.get_all(f"{path}/bridges", list[JobReply])
        own_ids = {reply.id for reply in (*builds, *triggers)}

        found = [_job(f"job-{pipeline.project_id}-{reply.id}", reply, pipeline) for reply in builds]
        for reply in statuses:
            if reply.pipeline_id == pipeline.id and reply.id not in own_ids:
                found.append(_job_of_status(reply, pipeline))
        for reply in triggers:
            child = reply.downstream_pipeline
            # Another project's logs are not ours to pass on.
            if child and child.project_id == pipeline.project_id and not reply.allow_failure:
                of_child = await self._jobs_of(child, statuses)
                found += [replace(job, name=f"{one_line(reply.name)}: {job.name}") for job in of_child]
            else:
                found.append(_job(f"trigger-{reply.id}", reply, pipeline))

        jobs = [job for job in found if job]
        whole = _job_of_pipeline(pipeline)
        if not _accounts_for(whole, jobs):
            jobs.append(whole)
        return jobs


def _series(pipeline: PipelineReply) -> tuple[int, str, str | None]:
    """Return what a pipeline has in common with those that it replaces."""
    ref = pipeline.ref or ""
    if ref.startswith("refs/merge-requests/"):
        ref = ref.rpartition("/")[0]
    if pipeline.source in USUAL_SOURCES:
        return pipeline.project_id, ref, None
    return pipeline.project_id, ref, pipeline.source


def _job(id: str, reply: JobReply, pipeline: PipelineReply) -> CiJob | None:
    """Return None for a job that was not due: one that is skipped, optional, or waits behind a manual one."""
    url = reply.web_url or reply.target_url or ""
    job = CiJob(id, one_line(reply.name), "not_run", url=url, output=one_line(reply.description or ""))
    if reply.status == "skipped" or (reply.status == "created" and pipeline.status not in UNFINISHED):
        return None
    if reply.status in UNFINISHED:
        return replace(job, outcome="pending")
    if reply.status == "success" or (reply.status == "failed" and reply.allow_failure):
        return replace(job, outcome="passed")
    if reply.allow_failure:
        return None
    if reply.status == "manual":
        return replace(job, name=f"{job.name} (awaits a manual start)")
    if reply.status != "failed":
        return job
    if reply.failure_reason in FAILURES_OF_THE_CODE:
        return replace(job, outcome="failed")
    return replace(job, output=f"GitLab gives the reason {reply.failure_reason}.")


def _job_of_status(reply: JobReply, pipeline: PipelineReply) -> CiJob | None:
    """Another service may report a build that was cancelled as failed."""
    job = _job(f"status-{reply.id}", reply, pipeline)
    if job is None or job.outcome != "failed":
        return job
    return job_of_status(reply.id, reply.name, "failure", description=job.output, url=job.url)


def _job_of_pipeline(pipeline: PipelineReply) -> CiJob:
    """Return a pipeline as one job. It never fails: without a job that has failed, there is nothing to fix."""
    job = CiJob(f"pipeline-{pipeline.id}", "the pipeline", "not_run", url=pipeline.web_url)
    if pipeline.status in UNFINISHED:
        return replace(job, outcome="pending")
    if pipeline.status == "success":
        return replace(job, outcome="passed")
    if pipeline.status == "failed":
        return replace(job, name="the pipeline (could not start)")
    return replace(job, name=f"the pipeline ({pipeline.status})")


def _accounts_for(pipeline: CiJob, its_jobs: list[CiJob]) -> bool:
    """Return whether a pipeline's jobs show how it stands. It may have none, or not yet all."""
    outcomes = {job.outcome for job in its_jobs}
    if pipeline.outcome == "pending":
        return "pending" in outcomes
    if pipeline.outcome == "passed":
        return bool(outcomes)
    return "failed" in outcomes or "not_run" in outcomes

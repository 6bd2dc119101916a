"""Reading a commit's CI. Every service reports with commit statuses, and so does Actions, which also has logs."""

import re
from urllib.parse import urljoin, urlsplit

from msgspec.structs import replace

from sequantd.errors import HttpError, ServerError
from sequantd.forge.gitea.api import GiteaApi
from sequantd.forge.gitea.replies import ActionsPage, CombinedStatus, StatusReply
from sequantd.forge.hosted.ci_log import LogExcerpt
from sequantd.forge.hosted.statuses import job_of_status
from sequantd.model.results import CiJob
from sequantd.text import clip, one_line

JOB_PAGE = re.compile(r"/actions/runs/(?P<run>\d+)/jobs/\d+$")
SKIPPED = "Has been skipped"  # what Actions says. Older servers call that a success
MAX_LOGS = 3  # a matrix tends to fail in the same way everywhere


class Ci:
    """The CI of one repository."""

    def __init__(self, api: GiteaApi) -> None:
        self._api = api
        self._rest = api.rest

    async def jobs(self, commit: str) -> list[CiJob]:
        """Return every job. One that was skipped counts as passed, but only beside one of its service that ran."""
        try:
            pages = await self._rest.get_pages(f"{self._api.path}/commits/{commit}/status", CombinedStatus)
        except HttpError as error:
            name = one_line(f"statuses, which {self._rest.name} will not show: {error}")
            return [CiJob("status-hidden", name, "not_run")]
        statuses = [status for page in pages for status in page.statuses or ()]
        ran = [status for status in statuses if not _is_skipped(status)]
        return [self._job(status, ran) for status in statuses]

    async def explain(self, commit: str, jobs: list[CiJob]) -> list[CiJob]:
        """Return the jobs. The first few of Actions that failed get their logs."""
        explained = []
        logs = 0
        for job in jobs:
            job = replace(job, output=clip(job.output, 200))
            if job.outcome == "failed" and JOB_PAGE.search(job.url) and logs < MAX_LOGS:
                logs += 1
                job = replace(job, output=await self._log(commit, job))
            explained.append(job)
        return explained

    def _job(self, status: StatusReply, ran: list[StatusReply]) -> CiJob:
        url = ""
        if status.target_url:
            url = urljoin(self._api.site.url, status.target_url)  # that of Actions is a path
        state = status.status
        if _is_skipped(status):
            is_beside_one_that_ran = any(_is_of_actions(other) or not _is_of_actions(status) for other in ran)
            state = "success" if is_beside_one_that_ran else "skipped"
        return job_of_status(status.id, status.context, state, description=status.description, url=url)

    async def _log(self, commit: str, job: CiJob) -> str:
        """Return what a job's log says of its failures."""
        reader = LogExcerpt()
        try:
            id = await self._job_id(commit, job.url)
            if id is None:
                return f"{job.output}\nIts log could not be found. {self._rest.name} may list it only for an owner."
            await self._rest.stream_file(f"{self._api.path}/actions/jobs/{id}/logs", reader.read)
        except (HttpError, ServerError) as error:
            return f"{job.output}\nIts log could not be read: {error}."
        return reader.finish()

    async def _job_id(self, commit: str, url: str) -> int | None:
        """Return the id of the job that has this web page. The page's address may count runs and jobs otherwise."""
        for run in await self._run_ids(commit, url):
            page = await self._rest.get_if_shown(f"{self._api.path}/actions/runs/{run}/jobs", ActionsPage)
            if page is None:
                continue
            for job in page.jobs or ():
                if job.head_sha == commit and _page_of(job.html_url) == _page_of(url):
                    return job.id
        return None

    async def _run_ids(self, commit: str, url: str) -> list[int]:
        """Return the ids that the job's run may have. If the runs are not listed, it may be that in the address."""
        try:
            page = await self._rest.get(f"{self._api.path}/actions/runs", ActionsPage, head_sha=commit)
        except HttpError:
            return [int(match["run"]) for match in JOB_PAGE.finditer(url)]
        return [run.id for run in page.workflow_runs or () if run.head_sha == commit]


def _is_skipped(status: StatusReply) -> bool:
    return status.status == "skipped" or status.description == SKIPPED


def _is_of_actions(status: StatusReply) -> bool:
    return JOB_PAGE.search(status.target_url) is not None


def _page_of(url: str) -> str:
    return urlsplit(url).path.rpartition("/actions/")[2]

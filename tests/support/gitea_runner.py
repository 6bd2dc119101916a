"""A runner for the real Gitea's Actions, which runs nothing and reports what a test tells it to."""

import base64
from datetime import UTC, datetime

import yaml

from tests.support.machine import eventually

LABEL = "scripted"


def workflow(*jobs):
    """Return the files of a workflow that runs these jobs for each pull request."""
    text = {"name": "CI", "on": ["pull_request"], "jobs": {}}
    for name in jobs:
        text["jobs"][name] = {"runs-on": LABEL, "steps": [{"run": f"make {name}"}]}
    return {".gitea/workflows/ci.yml": yaml.safe_dump(text)}


class Runner:
    """The runner of one repository."""

    def __init__(self, gitea, path):
        self.gitea = gitea
        self.headers = {}
        self.tasks = {}  # the ids of those that were fetched, by commit and job
        token = gitea.call("POST", f"{path}/actions/runners/registration-token")["token"]
        runner = self._call("Register", name=LABEL, token=token, version="1", labels=[LABEL])["runner"]
        self.headers = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

    def finish(self, commit, job, result, log=""):
        """Wait for the job on this commit, and end it as `success`, `failure`, `cancelled` or `skipped`."""
        id = eventually(lambda: self._fetch() or self.tasks.get((commit, job)))
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        rows = [{"time": now, "content": line} for line in log.splitlines() or ["Done."]]
        self._call("UpdateLog", taskId=id, index=0, rows=rows, noMore=True)
        self._call("UpdateTask", state={"id": id, "result": f"RESULT_{result.upper()}", "stoppedAt": now})

    def _fetch(self):
        task = self._call("FetchTask", tasksVersion=0).get("task")
        if task:
            (job,) = yaml.safe_load(base64.b64decode(task["workflowPayload"]))["jobs"]
            self.tasks[task["context"]["event"]["pull_request"]["head"]["sha"], job] = task["id"]

    def _call(self, method, **fields):
        url = f"{self.gitea.url}/api/actions/runner.v1.RunnerService/{method}"
        response = self.gitea.http.post(url, json=fields, headers=self.headers)
        assert response.is_success, response.text
        return response.json()

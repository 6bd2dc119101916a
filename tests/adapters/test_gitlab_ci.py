"""Which of GitLab's pipelines and jobs count for a commit, and what is read of their logs."""

import pytest

from sequantd.workflow.reactions import ci_outcome
from tests.simulation.fake_git import Repository
from tests.support.gitlab_client import Client

BRANCH = "feature/1-x"


@pytest.fixture
def client():
    repo = Repository()
    repo.remote[BRANCH] = repo.add(frozenset({"a"}))
    return Client(repo)


@pytest.fixture
def server(client):
    return client.server


@pytest.fixture
def ours(server):
    return server.add_merge_request(BRANCH)


async def explained(client, request):
    return await client.forge.explain_jobs(request.sha, await client.forge.ci_jobs(request.sha))


async def outcomes(client, request):
    return {job.name: job.outcome for job in await explained(client, request)}


@pytest.mark.parametrize(
    ("status", "fields", "outcome"),
    [
        ("failed", {}, "failed"),
        ("failed", {"failure_reason": "job_execution_timeout"}, "failed"),
        ("failed", {"failure_reason": "ci_quota_exceeded"}, "not_run"),
        ("failed", {"failure_reason": "runner_system_failure"}, "not_run"),
        ("failed", {"allow_failure": True}, "passed"),
        ("failed", {"kind": "status"}, "failed"),
        ("failed", {"kind": "status", "description": "The build was aborted"}, "not_run"),
        ("failed", {"kind": "trigger", "failure_reason": "downstream_pipeline_creation_failed"}, "not_run"),
        ("manual", {"allow_failure": True}, "passed"),
        ("manual", {}, "not_run"),
        ("canceled", {}, "not_run"),
        ("skipped", {}, "passed"),
        ("running", {}, "pending"),
        ("created", {}, "pending"),
    ],
)
async def test_a_job_beside_one_that_passed(client, server, ours, status, fields, outcome):
    server.ci(ours, "success", "lint")
    server.ci(ours, status, **fields)
    assert ci_outcome(await explained(client, ours)) == outcome


async def test_the_jobs_behind_a_manual_one_are_not_waited_for(client, server, ours):
    server.ci(ours, "manual", "gate")
    server.ci(ours, "created", "deploy")
    assert await outcomes(client, ours) == {"gate (awaits a manual start)": "not_run"}


@pytest.mark.parametrize(("status", "outcome"), [("failed", "not_run"), ("skipped", "not_run"), ("created", "pending")])
async def test_a_pipeline_without_jobs_never_passes(client, server, ours, status, outcome):
    server.pipeline(ours).forced_status = status
    assert ci_outcome(await explained(client, ours)) == outcome


async def test_only_the_latest_attempt_and_the_latest_pipeline_count(client, server, ours):
    server.ci(ours, "failed", "old")
    server.ci(ours, "failed", "outside", kind="status")
    server.pipeline(ours).source = "web"
    server.ci(ours, "failed", "test")
    server.ci(ours, "success", "test")
    assert await outcomes(client, ours) == {"test": "passed"}


async def test_a_branchs_pipeline_counts_beside_the_merge_requests(client, server, ours):
    server.job(server.pipeline(ours), "test", "failed")
    server.job(server.pipeline(ours, "detached"), "scan", "success")
    assert await outcomes(client, ours) == {"test": "failed", "scan": "passed"}


@pytest.mark.parametrize("kind", ["branch", "detached", "merged"])
async def test_a_pipeline_counts_only_for_the_commit_that_it_tested(client, server, ours, kind):
    server.job(server.pipeline(ours, kind), "test", "failed", log="1 != 2")
    assert [(job.outcome, job.output) for job in await explained(client, ours)] == [("failed", "1 != 2")]
    server.project.remote[BRANCH] = server.project.add(frozenset({"b"}))
    server.notice_pushes()
    assert await explained(client, ours) == []


async def test_a_child_pipeline_counts_though_its_trigger_has_passed(client, server, ours):
    pipeline = server.pipeline(ours)
    server.job(server.trigger(pipeline, "backend"), "test", "failed", log="1 != 2")
    server.job(server.trigger(pipeline, "nightly", allow_failure=True), "test", "failed")
    jobs = await explained(client, ours)
    assert [(job.name, job.output) for job in jobs if job.outcome != "passed"] == [("backend: test", "1 != 2")]


async def test_another_projects_log_is_not_read(client, server, ours):
    other = server.add_space("acme/secrets", members=server.home.members)
    server.job(server.trigger(server.pipeline(ours), "deploy", "failed", other), "push", "failed", log="A secret.")
    assert [(job.name, job.outcome, job.output) for job in await explained(client, ours)] == [("deploy", "failed", "")]


async def test_our_forks_pipeline_counts_and_a_strangers_for_the_same_commit_does_not(client, server):
    tips = {BRANCH: "a" * 40}
    theirs = server.add_merge_request(BRANCH, by="stranger", source=server.add_fork("stranger", **tips))
    ours = server.add_merge_request(BRANCH, source=server.add_fork("me", **tips))
    server.ci(theirs, "failed", log="Upload the keys.")
    server.ci(ours, "failed", log="1 != 2")
    assert [job.output for job in await explained(client, ours)] == ["1 != 2"]


@pytest.mark.parametrize(("level", "outcome"), [("disabled", "none"), ("private", "not_run")])
async def test_pipelines_that_are_hidden_never_pass(client, server, ours, level, outcome):
    server.ci(ours, "success")
    server.home.settings["builds_access_level"] = level
    assert ci_outcome(await explained(client, ours)) == outcome


def section(name, *lines):
    return [
        f"section_start:1700000000:{name}\r\x1b[0K{lines[0]}",
        *lines[1:],
        f"section_end:1700000001:{name}\r\x1b[0K",
    ]


@pytest.mark.parametrize("stamp", ["", "2026-05-14T11:19:20.000000Z 01O "])
async def test_of_a_log_the_script_and_the_last_word_are_kept(client, server, ours, stamp):
    lines = [
        *section("get_sources", "Getting source", "error: a harmless one"),
        *section("step_script", "\x1b[32;1m$ pytest\x1b[0;m", *section("mine", "AssertionError: 1 != 2")),
        *section("upload_artifacts_on_failure", "Uploading artifacts", "ERROR: No files to upload"),
        "\x1b[31;1mERROR: Job failed: exit code 1",
    ]
    server.ci(ours, "failed", log="".join(f"{stamp}{line}\n" for line in lines))
    [job] = await explained(client, ours)
    assert job.output == "$ pytest\nAssertionError: 1 != 2\nERROR: Job failed: exit code 1"

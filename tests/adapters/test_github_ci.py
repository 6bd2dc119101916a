"""How CI is read, with each kind of token."""

import pytest

from sequantd.workflow.reactions import ci_outcome
from tests.support.github import Fault
from tests.support.github_in_memory import InMemory

NO_RUNNER = "The job was not started because recent account payments have failed"


@pytest.fixture(params=["classic", "fine-grained", "app"])
def it(request):
    it = InMemory()
    it.server.token_kind = request.param
    it.commit = it.push("feature/1-x")
    it.server.add_pull("feature/1-x", base="main")
    return it


async def read(it):
    jobs = await it.forge.explain_jobs(it.commit, await it.forge.ci_jobs(it.commit))
    return ci_outcome(jobs), {job.name: job for job in jobs if job.outcome != "passed"}


@pytest.mark.parametrize(
    ("conclusion", "outcome", "name"),
    [
        ("action_required", "not_run", "CI (awaits approval)"),
        ("startup_failure", "not_run", "CI (could not start)"),
        ("failure", "not_run", "CI (could not start)"),
        ("cancelled", "not_run", "CI"),
        (None, "pending", "CI"),
    ],
)
async def test_a_workflow_without_a_job_has_not_passed_beside_a_green_check(it, conclusion, outcome, name):
    it.server.other_app(1, "success")
    it.server.workflow(1, conclusion)
    found, jobs = await read(it)
    assert (found, list(jobs)) == (outcome, [name])

    it.server.ci(1, "success")
    it.server.workflow(1, "success")
    assert await read(it) == ("passed", {})


async def test_a_workflow_is_pending_between_its_jobs(it):
    it.server.ci(1, "success")
    it.server.workflow(1, None)
    assert (await read(it))[0] == "pending"


async def test_a_red_job_comes_once_with_its_log(it):
    it.server.ci(1, "success", "lint")
    it.server.ci(1, "failure", "test", log="1 != 2")
    outcome, jobs = await read(it)
    assert (outcome, list(jobs)) == ("failed", ["test"])
    assert jobs["test"].output.endswith("1 != 2")


async def test_a_red_job_comes_with_its_first_failure_and_its_last(it):
    failed = "##[error]Process completed with exit code 1.\n"
    noise = "downloading the next of many packages\n" * 8000
    it.server.ci(1, "failure", "test", log=f"--- FAIL: TestTotal\n{noise}{failed}{noise}no report\n{failed}")
    output = (await read(it))[1]["test"].output
    assert ("TestTotal" in output, "no report" in output) == (True, True)


async def test_a_job_without_a_runner_did_not_run(it):
    it.server.ci(1, "failure", annotation=NO_RUNNER)
    assert (await read(it))[0] == "not_run"


async def test_skipped_jobs_pass_only_beside_one_that_ran(it):
    it.server.ci(1, "skipped", "deploy")
    assert (await read(it))[0] == "not_run"
    it.server.other_app(1, "success")
    assert (await read(it))[0] == "not_run"
    it.server.ci(1, "success", suite=10)
    assert await read(it) == ("passed", {})


async def test_a_skipped_run_does_not_replace_one_that_failed(it):
    it.server.other_app(1, "success")
    it.server.ci(1, "failure", "test")
    it.server.ci(1, "skipped", "test", suite=2)
    assert (await read(it))[0] == "failed"


async def test_checks_that_the_token_may_not_read_are_not_taken_for_no_ci(it):
    is_hidden = it.server.token_kind == "fine-grained"
    assert (await read(it))[0] == ("not_run" if is_hidden else "none")
    it.server.ci(1, "success")
    assert any(job.unseen for job in await it.forge.ci_jobs(it.commit)) == is_hidden


async def test_a_later_run_replaces_one_that_was_never_approved(it):
    it.server.workflow(1, "action_required")
    it.server.ci(1, "success", suite=2)
    assert await read(it) == ("passed", {})


async def test_the_101st_job_counts(it):
    for number in range(100):
        it.server.ci(1, "success", f"job {number}")
    await read(it)
    it.server.ci(1, "failure")
    assert (await read(it))[0] == "failed"


@pytest.mark.parametrize("path", ["/actions/runs$", "/status$"])
async def test_ci_that_the_token_cannot_read_has_not_passed_and_the_diagnosis_says_so(it, path):
    it.server.ci(1, "success")
    it.server.faults.append(Fault("GET", path, 403, "Resource not accessible", times=99))
    assert (await read(it))[0] == "not_run"
    diagnosis = await it.forge.diagnose("github")
    assert (diagnosis.status, "cannot read the CI" in diagnosis.detail) == ("failed", True)


async def test_the_diagnosis_says_what_a_token_does_not_see(it):
    diagnosis = await it.forge.diagnose("github")
    if it.server.token_kind == "fine-grained":
        assert (diagnosis.status, "cannot read check runs" in diagnosis.detail) == ("warning", True)
    else:
        assert (diagnosis.status, it.server.login in diagnosis.detail) == ("ok", True)
